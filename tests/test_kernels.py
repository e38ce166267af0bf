"""Making and running kernels. PoCL compiles each program once, so most tests share one."""

import gc
import pickle
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from running import in_new_process

import coala
from coala._kernels import running

SOURCE = """
kernel void axpy(global const float *x, global float *y, global float *out, float a, int n) {
    int i = get_global_id(0);
    if (i < n)
        out[i] = a * x[i] + y[i];
}

typedef struct { int count; float weight; } item;

kernel __attribute__((reqd_work_group_size(4, 1, 1)))
void mixed(constant item *items, local double *scratch, global double2 *sums, global int *calls,
           float3 factors, uchar shift, double2 start) {
    item mine = items[get_global_id(0)];
    scratch[get_local_id(0)] = mine.count * mine.weight * factors.z + shift;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(calls);
    if (get_local_id(0) == 0)
        sums[get_group_id(0)] = start + scratch[0] + scratch[1] + scratch[2] + scratch[3];
}
"""


@pytest.fixture(scope="module")
def axpy():
    return coala.Kernel(SOURCE, "axpy")


@pytest.fixture(scope="module")
def mixed():
    return coala.Kernel(SOURCE, "mixed")


def vectors(count=3, length=100):
    return list(np.random.default_rng(0).random((count, length), np.float32))


def mixed_arguments():
    random = np.random.default_rng(0)
    items = np.zeros(20, [("count", "i4"), ("weight", "f4")])
    items["count"], items["weight"] = random.integers(9, size=20), random.random(20)
    return [items, 32, np.zeros(5, complex), np.array(7, np.int32), (0, 0, 2), np.int64(200), 1j]


def python(code, **variables):
    command = ["env", *(f"{k}={v}" for k, v in variables.items()), sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def test_it_returns_what_it_wrote_and_the_rest_of_the_array_survives(axpy, copying):
    x, y, out = vectors()
    expected = np.concatenate([(2 * x + y)[:60], out[60:]])
    assert axpy(x, y, out, 2, np.int64(60), size=100) is out
    np.testing.assert_allclose(out, expected, rtol=1e-6)
    device = running.devices()[0].name
    assert running.run(axpy, device, (x, y, out, 2, 99), size=100, copies={})[1:] == (1200, 400)
    assert (axpy._reads, axpy._writes) == ({0, 1}, {2})


def test_structs_vectors_and_constant_and_local_pointers(mixed):
    items, _, sums, calls, *_ = arguments = mixed_arguments()
    first, second = mixed(*arguments, size=20)
    assert first is sums and second is calls and calls == 27
    totals = (2 * items["count"] * items["weight"] + 200).reshape(5, 4).sum(axis=1)
    np.testing.assert_allclose(sums, totals + 1j * (totals + 1), rtol=1e-6)


def test_copies_are_used_and_filled(axpy, copying):
    x, y, out = vectors()
    device, copies = running.devices()[0].name, {}
    first = running.run(axpy, device, (x, y, out, 2, 100), size=100, copies=copies)
    assert (first.bytes_to_device, first.bytes_to_host, copies.keys()) == (800, 400, {0, 1, 2})
    # The host's array is wrong on purpose: only the device has the right values.
    expected, again = 3 * out + y, np.empty_like(out)
    arguments = np.zeros_like(out), y, again, 3, 100
    second = running.run(axpy, device, arguments, size=100, copies={0: copies[2], 1: copies[1]})
    assert second.bytes_to_device == 0
    np.testing.assert_allclose(second.result, expected, rtol=1e-6)


def test_a_failure_leaves_no_copy_of_an_output(axpy, copying):
    device, copies = running.devices()[0].name, {}
    with pytest.raises(coala.Error, match=r"failed on opencl:0: .*WORK_(GROUP|ITEM)_SIZE"):
        running.run(axpy, device, (*vectors(), 2, 1), size=2**20, local_size=2**20, copies=copies)
    assert copies.keys() == {0, 1}


def test_buffers_are_used_again_within_a_bound(axpy, copying, monkeypatch):
    from coala._kernels import buffers

    monkeypatch.setattr(buffers, "_MOST_POOLED", 1 << 20)
    device = running.devices()[0].name
    gc.collect()  # of earlier tests' buffers
    (pool := buffers._pool(running._queue(device))).free_held()

    def addresses(length):
        (x, y, out), copies = vectors(length=length), {}
        running.run(axpy, device, (x, y, out, 2, length), size=length, copies=copies)
        np.testing.assert_allclose(out, 2 * x + y, rtol=1e-6)
        assert pool.managed_bytes <= 1 << 20
        return {each.int_ptr for each in copies.values()}

    first, kept = addresses(1000), pool.managed_bytes
    assert (addresses(1001), pool.managed_bytes, pool.held_blocks) == (first, kept, 3)
    for length in np.geomspace(2000, 400_000, 12, dtype=int).tolist():
        assert len(addresses(length)) == 3


def test_one_array_twice(axpy, copying):
    x, y, _ = vectors()
    expected, device = 2 * x + y, running.devices()[0].name
    ran = running.run(axpy, device, (x, y[:], y, 2, 100), size=100, copies={})
    assert ran.result is y and ran.bytes_to_device == 800
    np.testing.assert_allclose(y, expected, rtol=1e-6)


def test_a_processor_works_in_the_arrays_own_memory(axpy):
    x, y, out = vectors()
    x.flags.writeable, copies, device = False, {}, running.devices()[0].name
    expected = np.concatenate([(2 * x + y)[:60], out[60:]])
    ran = running.run(axpy, device, (x, y, out, 2, 60), size=100, copies=copies)
    assert (ran.bytes_to_device, ran.bytes_to_host, copies) == (0, 0, {})
    np.testing.assert_allclose(out, expected, rtol=1e-6)
    with pytest.raises(running.RefusedError):
        running.run(axpy, device, (x, y, out, 5, 1), size=2**20, local_size=2**20, copies={})
    np.testing.assert_allclose(axpy(x, out, out, 1, 100, size=100), x + expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("body", "alignment"),
    [
        ("*(global float8 *)a *= 2;", 32),
        ("modf((float8)0.5f + 2 * vload8(0, a), (global float8 *)a);", 128),
    ],
)
def test_an_array_is_copied_if_the_kernel_takes_it_to_be_better_aligned(body, alignment):
    kernel = coala.Kernel(f"kernel void twice(global float *a) {{ {body} }}", "twice")
    memory = np.random.default_rng(0).integers(99, size=32 * 9).astype(np.float32)
    for array in (memory[start : start + 8] for start in range(0, len(memory) - 8, 9)):
        expected = 2 * array
        ran = running.run(kernel, running.devices()[0].name, [array], size=1, copies={})
        assert np.array_equal(array, expected)
        assert bool(ran.bytes_to_host) == bool(array.ctypes.data % alignment)


def test_two_mappings_of_one_file_are_two_arrays(axpy):
    (numbers := vectors(1, 102)[0]).tofile("numbers")
    x, out = (np.memmap("numbers", np.float32) for _ in range(2))
    axpy(x[:100], np.zeros(100, np.float32), out[2:], 1, 100, size=100)
    assert np.array_equal(out[2:], numbers[:100])


def test_arrays_with_gaps_are_seen_in_the_order_of_c(axpy):
    x, y, _ = vectors()
    whole = np.stack([x, y], axis=1)
    axpy(x[::-1], y.reshape(10, 10).T, whole[:, 1], 2, 100, size=100)
    np.testing.assert_allclose(whole[:, 1], 2 * x[::-1] + y.reshape(10, 10).T.ravel(), rtol=1e-6)
    np.testing.assert_array_equal(whole[:, 0], x)


def test_empty_sizes_and_arrays(axpy):
    x, y, out = vectors()
    before = out.copy()
    np.testing.assert_array_equal(axpy(x, y, out, 2, 100, size=(5, 0)), before)
    assert axpy(x[:0], y[:0], out[:0], 2, 0, size=100).size == 0


def test_threads_share_a_kernel(axpy):
    x, y, _ = vectors()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda a: axpy(x, y, x.copy(), a, 100, size=100), range(40)))
    np.testing.assert_allclose(results, np.outer(range(40), x) + y, rtol=1e-6)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, [1, 2], '"items" .* must be a numpy array, not list'),
        (0, np.zeros(20, object), "must be an array of plain data, not of object"),
        (1, np.zeros(4), "is local memory, so it must be a positive count of bytes"),
        (1, 2**30, "needs 1073741824 bytes of local memory"),
        (2, np.zeros(5, np.complex64), "must be an array of float64, not of complex64"),
        (3, np.zeros(1, ">i4"), "must be an array of int32, not of >i4"),
        (3, np.broadcast_to(np.int32(0), 1), '"calls" .* is read-only'),
        (4, (1, 2), r"must be 3 real numbers, not \(1, 2\)"),
        (4, (1, 2, 1e50), "cannot hold"),
        (5, 1.5, "must be one integer, not 1.5"),
        (5, "1", "must be one integer, not '1'"),
        (5, np.ones(3, int), "must be one integer, not an array"),
        (5, np.int64(-1), r'"shift" \(uchar\) of "mixed" cannot hold -1'),
    ],
)
def test_a_wrong_argument(mixed, position, value, message):
    arguments = mixed_arguments()
    arguments[position] = value
    with pytest.raises(coala.Error, match=message):
        mixed(*arguments, size=20)


@pytest.mark.parametrize(
    ("size", "local_size", "message"),
    [
        (-4, None, "size must be one to three integers of 0 or more, not -4"),
        (4.0, None, "size must be"),
        ((), None, "size must be"),
        ((4, 1, 1, 1), None, "size must be"),
        (20, 0, "local_size must be"),
        (20, 5, r"requires groups of \(4, 1, 1\)"),
        (18, None, r"size \(18,\) must be a multiple of local_size \(4,\)"),
        ((4, 5), 4, "on each axis"),
    ],
)
def test_a_wrong_size(mixed, size, local_size, message):
    with pytest.raises(coala.Error, match=message):
        mixed(*mixed_arguments(), size=size, local_size=local_size)


def test_a_wrong_count_a_short_array_and_an_overlap(axpy):
    x, y, _ = vectors()
    with pytest.raises(coala.Error, match=r"takes 5 arguments \(x, y, out, a, n\), not 2"):
        axpy(x, y, size=1)
    with pytest.raises(coala.Error, match=r'"x" .* has 100 elements, and the work-items use 128'):
        axpy(x, y, y, 2, 200, size=128)
    with pytest.raises(coala.Error, match=r'"out" .* is written, and overlaps "y"'):
        axpy(x, y[1:], y[:-1], 2, 99, size=99)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\nkernel void k() { oops; }", "source.cl:2:19: error: use of undeclared identifier"),
        ("kernel void k(read_only image2d_t i) {}", 'takes "i" as image2d_t'),
        ('#include "mine.h"', "cannot #include"),
        ("void k() {}", 'no kernel named "k"'),
    ],
)
def test_a_wrong_source(source, message):
    with pytest.raises(coala.Error, match=message):
        coala.Kernel(source, "k")


def test_it_pickles_as_its_text(axpy):
    data = pickle.dumps(axpy)
    assert len(data) < len(SOURCE) + 120
    x, y, out = vectors()
    np.testing.assert_allclose(pickle.loads(data)(x, y, out, 1, 100, size=100), x + y)


def test_without_pyopencl():
    code = """
import sys, coala
assert not {"numpy", "llvmlite", "pyopencl"} & sys.modules.keys()
sys.modules["pyopencl"] = None
kernel = coala.Kernel("kernel void k() {}", "k")
from coala._kernels.running import devices
try:
    kernel(size=1)
except coala.Error as error:
    print(devices(), error)
"""
    assert python(code) == "[] kernels need PyOpenCL: pip install 'coala-alloc[pyopencl]'"


def test_the_programs_signals_stay_its_own_and_a_fork_is_refused():
    code = """
import os, signal, numpy as np, coala
signal.signal(signal.SIGUSR1, lambda *_: print("caught", flush=True))
kernel = coala.Kernel("kernel void k(global int *a, int n) { a[0] /= n; }", "k")
kernel(np.ones(1, np.int32), 0, size=1)
signal.raise_signal(signal.SIGUSR1)
if not os.fork():
    try:
        kernel(np.ones(1, np.int32), 1, size=1)
    except coala.Error as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    assert python(code).startswith("caught\nOpenCL does not survive a fork")


def test_dividing_by_zero_is_survived_also_if_the_runtime_opened_the_driver():
    code = """
import numpy as np, coala
from coala._survey import survey
assert any(place.device == "opencl:0" for place in survey())
kernel = coala.Kernel("kernel void k(global int *a, int n) { a[0] /= n; }", "k")
print(len(kernel(np.ones(1, np.int32), 0, size=1)))
"""
    assert python(code) == "1"


def run_on_the_gpu():
    ran, run = [], running.run

    def noted(kernel, device, *arguments, **keywords):
        done = run(kernel, device, *arguments, **keywords)
        ran.append(running._queue(device).device)
        return done

    running.run = noted
    axpy, (x, y, out) = coala.Kernel(SOURCE, "axpy"), vectors(length=2**20)
    np.testing.assert_allclose(axpy(x, y, out, 2, len(x), size=len(x)), 2 * x + y, rtol=1e-6)
    items, _, sums, calls, *_ = arguments = mixed_arguments()
    with coala.Executor() as pool:
        first = pool.submit(axpy, x, y, out, 3, len(x), size=len(x))
        second = pool.submit(axpy, first, y, x.copy(), 2, len(x), size=len(x))
        pool.submit(coala.Kernel(SOURCE, "mixed"), *arguments, size=20).result()
    np.testing.assert_allclose(second.result(), 6 * x + 3 * y, rtol=1e-5)
    totals = (2 * items["count"] * items["weight"] + 200).reshape(5, 4).sum(axis=1)
    np.testing.assert_allclose(sums, totals + 1j * (totals + 1), rtol=1e-6)
    assert calls == 27
    print(*(f"{each.vendor.split()[0]}/{bool(each.type & 4)}" for each in ran))  # 4 is a GPU


@pytest.mark.gpu
def test_kernels_run_on_the_gpu(tmp_path):
    (vendors := tmp_path / "vendors").mkdir()
    (vendors / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    outcome = in_new_process(
        run_on_the_gpu, OCL_ICD_VENDORS=vendors, OCL_ICD_FILENAMES=None, OPENCL_LAYERS=None
    )
    assert outcome.out.split() == ["NVIDIA/True"] * 4


def test_devices_have_the_runtimes_names():
    code = """
from coala._kernels.running import devices
from coala._survey import survey
theirs = {(p.device, p.description, p.is_cpu) for p in survey() if p.library == "clblast"}
print(len(theirs) >= 2, sorted(theirs) == devices())
"""
    assert python(code, POCL_DEVICES="basic pthread") == "True True"


def test_the_example(capsys):
    runpy.run_path(Path(__file__).parents[1] / "examples" / "kernel_blur.py")
    assert capsys.readouterr().out == "The same as numpy's: True\n"
