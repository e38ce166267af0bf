"""Bad statuses from the imitations of CUDA's driver, cuBLAS and cuSOLVER. The host has to finish
the task, and the report has to say why."""

import ctypes
import os
from pathlib import Path

import pytest
from blas_calls import Call
from imitated_cuda import handles_without_a_stream, imitate_cuda, make_driver
from imitation import failures, faults
from lapack_calls import Lapack, random
from running import COALA, calls, in_new_process, run
from test_lapack import assert_solves

import coala

OPENING_A_DEVICE = [
    "cuInit",
    "cuDeviceGetCount",
    "cuDeviceGet",
    "cuDeviceGetName",
    "cuDeviceTotalMem_v2",
    "cuDevicePrimaryCtxRetain",
    "cuCtxPushCurrent_v2",
    "cuStreamCreate",
    "cuMemHostAlloc",
]
# A routine that could not be opened stays closed, so each of these has an operation of its own.
OPENING_A_LIBRARY = [
    ("sgemm", "cublasCreate_v2", "error 13 from cublasCreate"),
    ("cgemm", "cublasSetStream_v2", "error 13 from cublasSetStream"),
    ("sgesv", "cusolverDnCreate", "error 13 from cusolverDnCreate"),
    ("cgesv", "cusolverDnSetStream", "error 13 from cusolverDnSetStream"),
    ("zgesv", "cusolverDnCreateParams", "cuSOLVER error 13"),
]
COMPUTING = [
    ("dgemm", "cublasDgemm_v2", "cuBLAS error 13"),
    ("ddot", "cublasSetPointerMode_v2", "cuBLAS error 13"),
    ("ddot", "cublasDdot_v2", "cuBLAS error 13"),
    ("dgesv", "cublasDasum_v2", "cuBLAS error 13"),
    ("dgesv", "cublasGetVectorAsync", "cuBLAS error 13"),
    ("dgesv", "cusolverDnDgetrf_bufferSize", "cuSOLVER error 13"),
    ("dgesv", "cusolverDnDgetrf", "cuSOLVER error 13"),
    ("dgesv", "cusolverDnDgetrs", "cuSOLVER error 13"),
]


@pytest.mark.parametrize("symbol", OPENING_A_DEVICE)
def test_a_device_that_cannot_be_opened(build, symbol):
    driver = make_driver(f"-Wl,--defsym={symbol}=fail")
    program = build("products.c", "-lopenblas", compiler=(*COALA, "cc"))
    outcome = run(program, 40, 50, traced=True, COALA_POLICY="prefer:cublas", LD_PRELOAD=driver)
    assert (outcome.calls(device="host", reason="CUDA_ERROR_UNKNOWN"), outcome.err) == (2, "")


def rows_of_checked(name, relay):
    is_lapack = name.endswith("gesv")
    with coala.use("prefer:cusolver" if is_lapack else "prefer:cublas") as run:
        if is_lapack:
            lapack = Lapack(name[0])
            a, b = random(lapack.dtype, 7, 7), random(lapack.dtype, 7, 3, seed=1)
            assert_solves(a, lapack("gesv", n=7, nrhs=3, a=a, b=b).b, b)
        else:
            Call(name).call_and_check(ctypes.CDLL(relay))
    assert not failures, failures[0]
    return run.report().rows


def check_libraries(relay):
    imitate_cuda()
    ctypes.CDLL("libopenblas.so.0")
    coala.install("host")
    for case in OPENING_A_LIBRARY + COMPUTING:
        name, symbol, reason = case
        faults[symbol] = 13
        rows = rows_of_checked(name, relay)
        assert (calls(rows, device="host", reason=reason), faults) == (1, {}), (symbol, rows)
        assert not handles_without_a_stream(), symbol
        if case in COMPUTING:
            assert calls(rows_of_checked(name, relay), device="cuda:0") == 1, symbol


def test_a_library_that_returns_a_bad_status(relay_to):
    relay = os.fspath(relay_to("blas/libblas.so.3"))
    in_new_process(check_libraries, relay, PYTHONPATH=Path(__file__).parent)
