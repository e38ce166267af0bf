"""Calls of LAPACK through the runtime's entry points, in any convention, and checks of results."""

import ctypes
from dataclasses import dataclass, field

import numpy as np
import pytest

from coala import _runtime
from coala.routines.conventions import ENTRIES, Convention, Passing, Role
from coala.routines.operation import Element, Matrix

DTYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
PADDING = -777
WAYS = [
    (Convention.FORTRAN, "F"),
    *((each, order) for each in (Convention.LAPACKE, Convention.LAPACKE_WORK) for order in "FC"),
]
LIBRARIES = ["openblas-serial", pytest.param("cusolver", marks=pytest.mark.gpu)]
_BY_VALUE = {Passing.FLOAT: ctypes.c_float, Passing.DOUBLE: ctypes.c_double}


def product(*matrices):
    """In double precision, by einsum, which calls no BLAS."""
    result = matrices[0].astype(np.result_type(*matrices, float), order="C")
    for matrix in matrices[1:]:
        result = np.einsum("...ij,...jk->...ik", result, matrix.astype(result.dtype, order="C"))
    return result


def adjoint(matrix):
    return matrix.conj().swapaxes(-1, -2)


def assert_near(actual, expected, dtype, scale=1):
    """To the rounding of a stable algorithm. TF32 would miss it."""
    bound = 30 * np.finfo(dtype).eps * max(np.shape(expected)) ** 0.5 * scale
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, equal_nan=False)


def assert_orthonormal(columns):
    identity = np.broadcast_to(
        np.eye(columns.shape[-1]), (*columns.shape[:-2], *columns.shape[-1:] * 2)
    )
    assert_near(product(adjoint(columns), columns), identity, columns.dtype, 4)


def random(dtype, *shape, seed=0):
    values = np.random.default_rng([seed, *shape]).uniform(-1, 1, (*shape, 2))
    is_complex = np.dtype(dtype).kind == "c"
    return (values[..., 0] + 1j * values[..., 1] if is_complex else values[..., 0]).astype(dtype)


def definite(dtype, *shape):
    """Hermitian, with eigenvalues between 1 and a few."""
    root = random(dtype, *shape, shape[-1])
    square = product(root, adjoint(root)) / shape[-1] + np.eye(shape[-1])
    square = (square + adjoint(square)) / 2
    return (square if np.dtype(dtype).kind == "c" else square.real).astype(dtype)


@dataclass
class Lapack:
    """`lapack("getrf", m=3, n=2, a=a)` gives every operand by name, as the call left it."""

    precision: str = "d"
    way: tuple = WAYS[0]
    padding: int = 0
    lengths: dict = field(default_factory=dict)
    """Of workspaces. By default they are what a query says."""

    @property
    def dtype(self):
        return np.dtype(DTYPES[self.precision])

    def _dtype_of(self, element):
        real = np.finfo(self.dtype).dtype
        return {Element.OWN: self.dtype, Element.REAL: real, Element.INTEGER: np.int32}[element]

    def _store(self, operand, rows, columns, given):
        dtype, by_rows = self._dtype_of(operand.element), self.way[1] == "C"
        if not isinstance(operand, Matrix):
            storage = np.full((1, rows + 1), PADDING, dtype)
            view = storage[0, :rows]
        else:
            lines, length = (rows, columns) if by_rows else (columns, rows)
            storage = np.full((lines + 1, max(length, 1) + self.padding), PADDING, dtype)
            view = storage[:lines, :length] if by_rows else storage[:lines, :length].T
        view[...] = np.nan if given is None and dtype != np.int32 else 0 if given is None else given
        return storage, view

    def _invoke(self, entry, values, storages, workspaces, lengths):
        info, words = np.full(1, 99, np.int32), []
        for parameter in entry.parameters:
            name = parameter.name
            value = {
                Role.LAYOUT: lambda: 101 if self.way[1] == "C" else 102,
                Role.OPTION: lambda name=name: ord(values[name]),
                Role.SIZE: lambda name=name: values[name],
                Role.SCALAR: lambda name=name: np.array([values[name]], np.finfo(self.dtype).dtype),
                Role.OPERAND: lambda name=name: storages[name],
                Role.LEADING: lambda name=name: storages[name].shape[1],
                Role.WORKSPACE: lambda name=name: workspaces[name],
                Role.LENGTH: lambda name=name: lengths[name],
                Role.INFO: lambda: info,
                Role.UNUSED: lambda: np.zeros(4096),
            }[parameter.role]()
            if parameter.passing is Passing.POINTER:
                value = np.array([value], np.int32) if isinstance(value, int) else value
                words.append(value.ctypes.data_as(ctypes.c_void_p))
            else:
                number = np.ravel(value)[0]
                words.append(
                    _BY_VALUE[parameter.passing](number)
                    if parameter.passing in _BY_VALUE
                    else int(number)
                )
        returned = getattr(_runtime.library(), entry.name)(*words)
        return returned if entry.returns else info[0]

    def _workspaces(self, entry, values, storages, evaluate):
        kinds = {each.name: each for each in entry.operation.workspaces}
        answers = {name: np.zeros(1, self._dtype_of(each.element)) for name, each in kinds.items()}
        if kinds and entry.convention is not Convention.LAPACKE:
            assert self._invoke(entry, values, storages, answers, dict.fromkeys(kinds, -1)) == 0
        best = {name: int(answer[0].real) for name, answer in answers.items()}
        lengths = {
            name: best[name] or evaluate(kinds[name].enough) for name in kinds
        } | self.lengths
        arrays = {name: np.zeros(lengths[name] + 1, answers[name].dtype) for name in kinds}
        return arrays, lengths, best

    def __call__(self, family, **values):
        ctypes.CDLL("liblapacke.so.3")  # the program's own library
        (entry,) = (
            entry
            for entry in ENTRIES
            if (entry.operation.family, entry.operation.precision.letter, entry.convention)
            == (family, self.precision, self.way[0])
        )
        operation = entry.operation
        sizes = [values[size.name] for size in operation.sizes]
        options = [
            option.letters.index(values[option.name].upper()) for option in operation.options
        ]

        def evaluate(expression):
            return int(operation.evaluate(expression, sizes, options))

        storages, views = {}, {}
        for each in operation.operands:
            extents = evaluate(each.rows), evaluate(each.columns)
            storages[each.name], views[each.name] = self._store(
                each, *extents, values.get(each.name)
            )
        arrays, lengths, best = self._workspaces(entry, values, storages, evaluate)
        info = self._invoke(entry, values, storages, arrays, lengths)
        for each in operation.operands:
            view, storage = views[each.name], storages[each.name]
            assert (storage != PADDING).sum() == (view != PADDING).sum(), "padding was overwritten"
            # After an illegal argument, LAPACKE copies back parts of its own row-major scratch
            # matrix that it never set. They may hold the padding of an array that was freed.
            assert info < 0 or PADDING not in view, "padding got into the result"
            if not each.written:
                np.testing.assert_array_equal(view, values[each.name])
        told = {name: int(array[0].real) for name, array in arrays.items()}
        return type("Result", (), views | {"info": info, "best": best, "told": told})
