"""The pool of host memory, behind numpy's arrays and behind compiled programs' allocations."""

import ctypes
import json
import mmap
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import made_up
import numpy as np
import pytest
from running import coala as command
from running import in_new_process, script
from test_residency import integers, product

import coala
from coala import _runtime

MEBIBYTE = 1 << 17  # in doubles


def is_pooled(array):
    return _runtime.library().coala_pooled_bytes(ctypes.c_void_p(array.ctypes.data)) != 0


def resident_mebibytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE >> 20


def is_pinned(array):
    """As CUDA's driver has it."""
    driver, kind, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint(), ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    return (
        driver.cuPointerGetAttribute(ctypes.byref(kind), 2, ctypes.c_void_p(array.ctypes.data)) == 0
    )


def test_large_arrays_are_pooled_in_every_thread_and_outlive_the_shim():
    with coala.use("prefer:clblast"), ThreadPoolExecutor(1) as pool:
        small, large = np.ones(MEBIBYTE - 1), np.ones(MEBIBYTE)
        from_thread = pool.submit(np.zeros, MEBIBYTE).result()
    assert [is_pooled(each) for each in (small, large, from_thread)] == [False, True, True]
    assert not is_pooled(np.ones(MEBIBYTE))
    large.resize(3 * MEBIBYTE, refcheck=False)
    assert large.sum() == large[:MEBIBYTE].sum() == MEBIBYTE


def pools(policy):
    coala.install(policy)
    print(is_pooled(np.ones(MEBIBYTE)))
    maps = Path("/proc/self/maps").read_text()
    assert "libOpenCL" not in maps
    assert "libcuda" not in maps


def test_only_a_process_that_could_use_a_device_has_a_pool():
    """And having one opens no device, so nothing is pinned."""
    assert in_new_process(pools, "fastest").out == "False\n"
    made_up.with_device("clblast", host=1e9, device=1e8)
    assert in_new_process(pools, "fastest").out == "False\n"
    made_up.with_device("clblast")
    assert in_new_process(pools, "host").out == "False\n"
    assert in_new_process(pools, "fastest").out == "True\n"


def test_the_launcher_pools_numpys_arrays():
    path = script("""
        import ctypes, numpy
        array = numpy.ones(2**17)
        print(ctypes.CDLL(None).coala_pooled_bytes(ctypes.c_void_p(array.ctypes.data)))
    """)
    assert command("run", "--policy", "prefer:clblast", path).out == f"{2**20}\n"


def test_arrays_never_share_memory_and_zeros_are_zeros():
    def churn(seed):
        generator, live = random.Random(seed), {}
        for number in range(1, 300):
            size = generator.randrange(MEBIBYTE // 2, 3 * MEBIBYTE)
            if len(live) > 5:
                old, array = (
                    live.popitem()
                    if generator.random() < 0.3
                    else (oldest := min(live), live.pop(oldest))
                )
                assert (array == old).all()
                array.resize(size, refcheck=False)
                assert array[0] == old
            live[number] = np.zeros(size)
            assert not live[number].any()
            live[number] += number

    with coala.use("prefer:clblast"), ThreadPoolExecutor(3) as pool:
        list(pool.map(churn, range(3)))


def forking(library):
    policy = f"prefer:{library}"
    coala.install(policy)
    a, b = integers(600, 400), integers(400, 3)
    for _ in range(4):
        a += 1
        product(a, b, policy)
    assert is_pooled(a)
    assert library != "cublas" or is_pinned(a)
    np.ones(4 * MEBIBYTE)  # which leaves an idle block
    before, (source, sink) = a.tobytes(), os.pipe()
    if (child := os.fork()) == 0:
        os.read(source, 1)
        is_private = a.tobytes() == before
        a[...] = -1
        del a
        os._exit(0 if is_private and np.ones(4 * MEBIBYTE).sum() == 4 * MEBIBYTE else 1)
    assert library != "cublas" or not is_pinned(a)
    for _ in range(4):
        with coala.use(policy):
            np.matmul(integers(600, 2), integers(2, 400), out=a)
        product(a, b, policy)
    os.write(sink, b"x")
    assert os.waitpid(child, 0)[1] == 0
    assert a.min() > 0
    product(a, b, policy)


def test_memory_stays_private_across_fork(device_library):
    in_new_process(forking, device_library)


def idling(limit):
    coala.install("prefer:clblast")
    start = resident_mebibytes()
    arrays = [np.ones(size * MEBIBYTE) for size in range(10, 30)]
    address = arrays[-1].ctypes.data
    while arrays:
        arrays.pop(0)
    assert 29 <= resident_mebibytes() - start <= limit + 8
    assert np.empty(28 * MEBIBYTE).ctypes.data == address


def test_little_is_kept_without_a_device():
    in_new_process(idling, 64)


def pressure():
    coala.install("prefer:clblast")
    a = integers(5000, 5000)
    product(a)
    full = resident_mebibytes()
    del a
    time.sleep(1)
    assert resident_mebibytes() > full - 20
    Path("meminfo").write_text("MemAvailable: 1000 kB\n")
    deadline = time.monotonic() + 8  # before it would have gone anyway
    while resident_mebibytes() > full - 2 * 190 + 20:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert "too little of its memory is free" in product(integers(300, 400))["reason"]


def test_the_pool_and_the_buffers_give_way_to_others(build):
    """PoCL's memory is the host's, so both are short."""
    in_new_process(pressure, LD_PRELOAD=build("short_of_memory.c", "-shared", "-fPIC"))


@pytest.mark.gpu
def test_the_gpu_is_left_to_others():
    in_new_process(crowding)


def crowding():
    """Another user of the GPU takes all but a sixteenth of its memory."""
    product(a := integers(8000, 8000), policy="prefer:cublas")
    driver, free, whole = ctypes.CDLL("libcuda.so.1"), ctypes.c_size_t(), ctypes.c_size_t()

    def free_bytes():
        assert driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(whole)) == 0
        return free.value

    is_pinned(a)  # which enters the context
    taken = ctypes.c_size_t(free_bytes() - whole.value // 16)
    assert driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), taken) == 0
    time.sleep(2)
    assert free_bytes() > whole.value // 16 + 0.9 * a.nbytes
    assert "too little of its memory is free" in product(a, policy="prefer:cublas")["reason"]


def foreign_memory(library, pieces):
    a = np.frombuffer(mmap.mmap(-1, 8 * 1000 * 1000, mmap.MAP_PRIVATE)).reshape(1000, 1000)
    for _ in range(pieces):
        a[...] = integers(1000, 1000)
        assert product(a, policy=f"prefer:{library}")["is_sent"]
        assert library != "cublas" or not is_pinned(a)


def test_foreign_memory_is_pinned_for_the_call_if_the_profile_says_so(device_library, layer):
    """The ring sends it in pieces, and pinned memory goes in one for each panel."""
    uploads = []
    for pinning in (1e6, 1e12):
        made_up.with_device(device_library, bytes_a_second=1e9, direct=1e10, pinning=pinning)
        outcome = in_new_process(
            foreign_memory, device_library, 10, OPENCL_LAYERS=layer, FAULT="count"
        )
        uploads += [int(line.split()[1]) for line in outcome.out.splitlines() if "uploads" in line]
    assert device_library == "cublas" or uploads[1] < uploads[0] / 2


def test_info_states_the_limits():
    memory = json.loads(command("info", "--json").out)["memory"]
    machine = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    assert 0 < memory["pool_idle_limit"] <= min(machine / 16, 4 << 30)
    assert memory["pool_idle_limit"] < memory["pool_pinned_limit"] <= machine / 4
