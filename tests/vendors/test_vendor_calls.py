"""The calls that the runtime builds as lists of words, into libraries that are made from the
vendors' headers. These have only what the runtime imports, and every function has to be called."""

import ctypes
import os
from itertools import product
from pathlib import Path

import numpy as np
import test_lapack
from blas_calls import BLAS, Call
from imitated_blas import imitate_clblast
from imitated_cuda import imitate_cuda
from imitation import failures
from lapack_calls import DTYPES, Lapack, assert_near, random
from running import DEVICES, calls, in_new_process
from sources import CHECKOUT
from test_blas import check, every_option

import coala
from coala import _runtime

# Each size differs from the others, so that none can take another's place.
LAPACK_CHECKS = [
    (test_lapack.test_getrf, 7, 5),
    (test_lapack.test_solving_with_lu, 7, 3, "C"),
    *((test_lapack.test_cholesky, 7, 3, uplo) for uplo in "UL"),
    (test_lapack.test_trtrs, 7, 3, "L", "T", "U"),
    (test_lapack.test_qr, 7, 5, True),
    (test_lapack.test_symmetric_eigenvalues, 7, "L", "V", "syevd"),
    (test_lapack.test_symmetric_eigenvalues, 7, "U", "N", "syevr"),
    *((test_lapack.test_geev, 7, jobvr) for jobvr in "NV"),
    (test_lapack.test_singular_values, 7, 5, ("gesvd", "AS"), False),
    (test_lapack.test_singular_values, 5, 7, ("gesdd", "NN"), False),
    *((test_lapack.test_singular_values, 70, 65, ("gesdd", jobs), False) for jobs in ("SS", "AA")),
    (test_lapack.test_gelsd, 7, 5, 3, True),
]


def check_blas(relay, library):
    for name in BLAS:
        each_call = (
            Call(name, "fortran", x, (7, 5, 3), padding=(1, 2, 3)) for x in every_option(name)
        )
        check(relay, library, *each_call)
    for dtype in DTYPES.values():
        a, b = random(dtype, 2, 7, 3), random(dtype, 2, 3, 5)
        with coala.use(f"prefer:{library}") as run:
            c = a @ b
        assert calls(run.report().rows, device=DEVICES[library]) == 1
        assert_near(c, np.einsum("sik,skj->sij", a, b), dtype)


def check_library(library, relay):
    imitations = imitate_cuda() if library == "cublas" else imitate_clblast()
    ctypes.CDLL("libopenblas.so.0")
    coala.install("host")
    try:
        check_blas(ctypes.CDLL(relay), library)
        for letter, (test, *arguments) in product("sdcz", LAPACK_CHECKS * (library == "cublas")):
            test.hypothesis.inner_test("cusolver", Lapack(letter, padding=2), *arguments)
    finally:
        assert not failures, failures[0]
    # These only follow a failure, so test_vendor_faults.py checks them.
    after_faults = {"cublasDestroy_v2", "cusolverDnDestroy"} if library == "cublas" else set()
    assert set().union(*(each.uncalled for each in imitations)) == after_faults


def in_imitation(library, relay_to):
    variables = {"PYTHONPATH": Path(__file__).parent, "LAPACKE_NANCHECK": 0}
    in_new_process(check_library, library, os.fspath(relay_to("blas/libblas.so.3")), **variables)


def test_cublas_and_cusolver(relay_to):
    in_imitation("cublas", relay_to)


def test_clblast(relay_to):
    in_imitation("clblast", relay_to)


def test_no_library_is_left_out():
    """The others have the standard interface of BLAS, which the tests call in the real ones."""
    names = {path.stem for path in (CHECKOUT / "routines").glob("*.c")}
    names &= set(_runtime.library_names())
    assert names - {"openblas", "blis", "atlas", "mkl"} == {
        "cublas",
        "cusolver",
        "clblast",
        "cufft",
        "clfft",
        "fftw",
    }
