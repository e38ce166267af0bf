"""Processes that use one GPU at the same time."""

import ctypes
import time
import zlib

import pytest
from faults import Program
from running import calls, in_new_process

# The ledger's key depends on it, and another checkout's tests may be running.
MEMORY = (64 << 20) + zlib.crc32(__file__.encode()) % 4096
HOARD = 2 << 20


@pytest.fixture
def rank(build, lazy_kernels, layer):
    """On PoCL, which poses as a GPU."""
    layers = f"{build('gpu/gpu_layer.c', '-shared', '-fPIC', name='layer.so')}:{layer}"
    return lambda: Program(COALA_POLICY="prefer:clblast", OPENCL_LAYERS=layers, GPU_BYTES=MEMORY)


def hoard(ranks, rounds):
    for _ in range(rounds):
        for each in ranks:
            each.begin("hoard")
        for each in ranks:
            each.end()
        assert sum(each.plan.held for each in ranks) <= MEMORY * 7 / 8


def wait_for(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_ranks_leave_room_for_each_other(rank):
    """Each would take half of the memory."""
    *early, late = ranks = [rank() for _ in range(4)]
    hoard(early, 16)
    assert sum(each.plan.held for each in early) > MEMORY / 2

    def spare():
        return MEMORY * 7 / 8 - sum(each.plan.held for each in ranks)

    wait_for(lambda: all(each.plan.held <= 2 * spare() + 2**16 for each in early))
    hoard([late], 1)
    assert calls(late.rows(), operation="dgemv", device="opencl:0") == 1

    # What a rank had is free again, however it has ended.
    for each in early:
        each.begin("die")
        each.process.communicate()
    hoard([late], 16)
    assert late.plan.held > MEMORY / 2 - 2 * HOARD
    late.close()
    assert not any(calls(each.rows(), reason="in a row") for each in ranks)


def crowd_a_gpu():
    """Another program leaves 64 MiB beyond the eighth. The ranks would take three times that."""
    ranks = [Program(COALA_POLICY="prefer:cublas") for _ in range(3)]
    hoard(ranks, 1)
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0

    def spare():
        free, whole = ctypes.c_size_t(), ctypes.c_size_t()
        assert driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(whole)) == 0
        return free.value - whole.value // 8

    taken = ctypes.c_size_t(spare() - (64 << 20))
    assert driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), taken) == 0
    for _ in range(32):
        hoard(ranks, 1)
        assert spare() >= 0
    wait_for(lambda: spare() > 2 * HOARD)
    for each in ranks:
        assert calls(each.rows(), operation="dgemv", device="cuda:0") > 16
        each.close()


@pytest.mark.gpu
@pytest.mark.alone
def test_ranks_leave_an_eighth_of_a_gpu_free():
    in_new_process(crowd_a_gpu)
