"""Random gemm calls through the runtime's CBLAS and Fortran entry points, and their reference."""

import ctypes
from dataclasses import dataclass

import numpy as np

from coala import _runtime

DTYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
PADDING = -777


@dataclass
class Gemm:
    precision: str = "d"
    convention: str = "fortran"  # or "row-major" or "column-major", which are CBLAS
    transa: str = "N"
    transb: str = "N"
    m: int = 40
    n: int = 50
    k: int = 60
    alpha: complex = 1
    beta: complex = 0
    padding: tuple = (0, 0, 0)

    def __post_init__(self):
        self.dtype = np.dtype(DTYPES[self.precision])
        self.generator = np.random.default_rng([self.m, self.n, self.k])
        if self.dtype.kind == "f":
            self.alpha, self.beta = self.alpha.real, self.beta.real
        self.storage = []
        self.a = self._matrix(self.m, self.k, self.transa, self.padding[0])
        self.b = self._matrix(self.k, self.n, self.transb, self.padding[1])
        self.c = self._matrix(self.m, self.n, "N", self.padding[2])

    def _matrix(self, rows, columns, trans, padding):
        """A view, shaped as it is stored, of memory whose leading dimension is padded."""
        shape = (rows, columns) if trans in "Nn" else (columns, rows)
        lines, length = shape if self.convention == "row-major" else shape[::-1]
        storage = np.full((lines, max(1, length) + padding), PADDING, self.dtype)
        view = storage[:, :length]
        view[...] = self.generator.uniform(-1, 1, view.shape)
        if self.dtype.kind == "c":
            view.imag = self.generator.uniform(-1, 1, view.shape)
        self.storage.append(storage)
        return view if self.convention == "row-major" else view.T

    def expected(self):
        """By einsum in double precision, which calls no BLAS."""

        def applied(matrix, trans):
            matrix = matrix.astype(np.result_type(matrix, np.float64))
            return {"N": matrix, "T": matrix.T, "C": matrix.conj().T}[trans.upper()]

        product = np.einsum("ik,kj", applied(self.a, self.transa), applied(self.b, self.transb))
        return self.alpha * product + (self.beta * applied(self.c, "N") if self.beta else 0)

    def call(self):
        ctypes.CDLL("libopenblas.so.0")  # the program's own library
        alpha, beta = (np.array([value], self.dtype) for value in (self.alpha, self.beta))
        a, b, c = (ctypes.c_void_p(storage.ctypes.data) for storage in self.storage)
        lda, ldb, ldc = (storage.shape[1] for storage in self.storage)
        if self.convention == "fortran":
            name, options = f"{self.precision}gemm_", [self.transa.encode(), self.transb.encode()]
        else:
            name = f"cblas_{self.precision}gemm"
            options = [111 + "NTC".index(trans.upper()) for trans in (self.transa, self.transb)]
            options.insert(0, 101 if self.convention == "row-major" else 102)

        def passed(value):
            if isinstance(value, int):
                return ctypes.byref(ctypes.c_int(value)) if self.convention == "fortran" else value
            if not isinstance(value, np.ndarray):
                return value
            if self.convention == "fortran" or self.dtype.kind == "c":
                return ctypes.c_void_p(value.ctypes.data)
            return np.ctypeslib.as_ctypes_type(self.dtype)(value[0])

        arguments = self.m, self.n, self.k, alpha, a, lda, b, ldb, beta, c, ldc
        getattr(_runtime.library(), name)(*options, *map(passed, arguments))

    def call_and_check(self):
        expected, before = self.expected(), [storage.copy() for storage in self.storage]
        self.call()
        # Tight enough that TF32, or single precision in place of double, would fail.
        tolerance = 16 * np.finfo(self.dtype).eps * (abs(self.alpha) * self.k + abs(self.beta))
        np.testing.assert_allclose(self.c, expected, rtol=0, atol=tolerance, equal_nan=False)
        length = self.n if self.convention == "row-major" else self.m
        np.testing.assert_array_equal(self.storage[2][:, length:], before[2][:, length:])
        for storage, copy in zip(self.storage[:2], before, strict=False):
            np.testing.assert_array_equal(storage, copy)
