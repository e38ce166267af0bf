"""The pool of host memory, behind numpy's arrays and behind compiled programs' allocations."""

import ctypes
import json
import mmap
import os
import random
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import made_up
import numpy as np
import pytest
from running import COALA, in_new_process, run, script
from running import coala as command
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
    print(is_pooled(np.empty(MEBIBYTE)), is_pooled(np.empty(32 * MEBIBYTE)))
    maps = Path("/proc/self/maps").read_text()
    assert "libOpenCL" not in maps
    assert "libcuda" not in maps


def test_only_a_process_that_could_use_a_device_has_a_pool():
    """And having one opens no device, so nothing is pinned."""
    assert in_new_process(pools, "fastest").out == "False False\n"
    made_up.with_device("clblast", host=1e9, device=1e8)
    assert in_new_process(pools, "fastest").out == "False False\n"
    made_up.with_device("clblast")
    assert in_new_process(pools, "host").out == "False False\n"
    assert in_new_process(pools, "fastest").out == "True True\n"


def pools_once_open(freed):
    coala.install()
    assert not is_pooled(np.zeros(8 * MEBIBYTE))
    for _ in range(100):
        assert is_pooled(np.empty(8 * MEBIBYTE))
    assert all(map(is_pooled, [np.empty(8 * MEBIBYTE) for _ in range(freed)]))
    assert is_pooled(np.empty(8 * MEBIBYTE)) == (freed < 9)  # or they were too many to keep
    sizes = 2, 8, 31, 32
    assert [is_pooled(np.empty(size * MEBIBYTE)) for size in sizes] == [False, False, False, True]
    assert product(integers(200, 200), integers(200, 200), "fastest")["device"] == "opencl:0"
    coala.install()
    assert is_pooled(np.empty(MEBIBYTE))


@pytest.mark.parametrize("freed", [2, 9])
def test_smaller_arrays_that_malloc_reuses_better_are_its_until_a_device_is_open(freed):
    made_up.with_device("clblast")
    in_new_process(pools_once_open, freed)


def faults_on_rows(policy):
    coala.install(policy)
    assert is_pooled(np.ones(16 * MEBIBYTE)) == (policy != "host")
    row, before = np.ones(100_000), resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        [row * factor for factor in range(4)]
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)


def test_malloc_keeps_as_much_for_small_arrays_as_it_would_without_the_pool():
    made_up.with_device("clblast")
    plain, ours = (int(in_new_process(faults_on_rows, each).out) for each in ("host", "fastest"))
    assert ours < plain + 1000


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
        with coala.use(policy) as block:
            np.matmul(integers(600, 2), integers(2, 400), out=a)
        assert block.report().rows[0]["bytes_to_host"] == a.nbytes
        product(a, b, policy)
    os.write(sink, b"x")
    assert os.waitpid(child, 0)[1] == 0
    assert a.min() > 0
    product(a, b, policy)


def test_memory_stays_private_across_fork(device_library):
    in_new_process(forking, device_library)


@pytest.mark.parametrize("handler", range(3), ids=["prepare", "parent", "child"])
def test_fork_handlers_may_free_a_block(build, handler):
    program = build("fork_handlers.c", "-lopenblas", compiler=(*COALA, "cc"))
    outcome = run("timeout", 60, program, handler, traced=True, COALA_POLICY="prefer:clblast")
    assert (outcome.calls(device="opencl:0"), outcome.calls(reason="forked")) == (2, 1)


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
    assert (
        "too little of its memory is free" in product(integers(300, 400), is_refused=True)["reason"]
    )


def test_the_pool_and_the_buffers_give_way_to_others(build):
    """PoCL's memory is the host's, so both are short."""
    in_new_process(pressure, LD_PRELOAD=build("short_of_memory.c", "-shared", "-fPIC"))


@pytest.mark.gpu
@pytest.mark.alone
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
    assert (
        "too little of its memory is free"
        in product(a, policy="prefer:cublas", is_refused=True)["reason"]
    )


def foreign_memory(library):
    """An output, since an input that is being kept is not pinned."""
    c = np.frombuffer(mmap.mmap(-1, 8 * 1000 * 1000, mmap.MAP_PRIVATE)).reshape(1000, 1000)
    for _ in range(3):
        a, b = integers(1000, 2), integers(2, 1000)
        with coala.use(f"prefer:{library}") as block:
            np.matmul(a, b, out=c)
        assert np.array_equal(c, np.einsum("ik,kj", a, b))
        assert block.report().rows[0]["bytes_to_host"] == c.nbytes
        assert library != "cublas" or not is_pinned(c)
    print(*(path.read_text() for path in Path("/proc/self/task").glob("*/comm")))


@pytest.mark.parametrize(("pinning", "takes_ring"), [(1e6, True), (1e12, False)])
def test_foreign_memory_goes_as_the_profile_says(device_library, pinning, takes_ring):
    """Only the ring needs copying threads."""
    made_up.with_device(device_library, bytes_a_second=1e9, direct=1e10, pinning=pinning)
    assert ("coala-copy" in in_new_process(foreign_memory, device_library).out) == takes_ring


def sparse_and_resized():
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    if setting.exists() and "[always]" in setting.read_text():
        ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # PR_SET_THP_DISABLE, or all pages would be huge
    coala.install("prefer:clblast")
    start = resident_mebibytes()
    sparse = [np.zeros(3 * MEBIBYTE) for _ in range(50)] + [np.zeros(200 * MEBIBYTE)]
    for array in sparse:
        array[:: 2 * MEBIBYTE] = 1
    for size in (150, 900, 901, 2):
        sparse[-1].flags.writeable = False  # or numpy clears what it adds
        sparse[-1].resize(size * MEBIBYTE, refcheck=False)
        assert is_pooled(sparse[-1])
        assert sparse[-1][: 150 * MEBIBYTE : MEBIBYTE].sum() == min(75, size // 2)
        assert resident_mebibytes() - start < 20
    assert len({array.ctypes.data % 4096 for array in sparse}) == 16


def test_untouched_pages_stay_so():
    in_new_process(sparse_and_resized, NUMPY_MADVISE_HUGEPAGE=0)


def zeros_again_and_again():
    product(integers(9, 9))
    coala.install("prefer:clblast")
    start = resident_mebibytes()
    for _ in range(8):
        np.zeros(40 * MEBIBYTE).fill(1)
    assert resident_mebibytes() - start < 60


def test_blocks_that_cannot_be_used_again_do_not_pile_up():
    in_new_process(zeros_again_and_again)


def test_info_states_the_limits():
    memory = json.loads(command("info", "--json").out)["memory"]
    machine = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    assert 0 < memory["pool_idle_limit"] <= min(machine / 16, 4 << 30)
    assert memory["pool_idle_limit"] < memory["pool_pinned_limit"] <= machine / 4
