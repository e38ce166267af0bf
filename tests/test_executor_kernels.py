"""Users' kernels as an executor's jobs."""

from concurrent.futures import Future

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from running import python
from test_executor import jobs_by_device

import coala

SOURCE = """
kernel void accumulate(global double *sum, global const double *more, double factor) {
    size_t i = get_global_id(0);
    sum[i] = factor * sum[i] + more[i];
}
"""


@pytest.fixture(scope="module")
def accumulate():
    return coala.Kernel(SOURCE, "accumulate")


SLICES = [slice(0, 64), slice(64, 128), slice(32, 96), slice(128, 192)]


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(st.sampled_from(["kernel", "sum", "future"]), *[st.sampled_from(range(4))] * 2),
        max_size=12,
    ),
    st.sampled_from([1, 2]),
)
def test_arrays_that_kernels_write_keep_the_order_of_submission(accumulate, steps, stride):
    """With gaps they are copied to the device, and otherwise used in place."""
    memory = np.random.default_rng(0).integers(9, size=192 * stride).astype(float)[::stride]
    mirror, sums, last = memory.copy(), [], None
    with coala.Executor(policy="round-robin") as pool:
        factor = Future()
        for kind, i, j in steps:
            if kind == "kernel" and (i == j or 2 not in (i, j) or 3 in (i, j)):
                last = (
                    i,
                    pool.submit(accumulate, memory[SLICES[i]], memory[SLICES[j]], factor, size=64),
                )
                mirror[SLICES[i]] = 2 * mirror[SLICES[i]] + mirror[SLICES[j]]
            else:
                i, given = last if kind == "future" and last else (i, memory[SLICES[i]])
                sums.append((pool.submit(np.sum, given), mirror[SLICES[i]].sum()))
        factor.set_result(2)
    assert np.array_equal(memory, mirror)
    assert all(future.result() == expected for future, expected in sums)
    assert jobs_by_device(pool).get("host", 0) == len(sums)
    assert sum(jobs_by_device(pool).values()) == len(steps)


def test_a_kernels_arrays_stay_on_its_device(accumulate, monkeypatch, copying):
    from coala._kernels import running

    ran, run = [], running.run
    monkeypatch.setattr(running, "run", lambda *a, **k: ran.append(run(*a, **k)) or ran[-1])
    sums, more = np.zeros(1000), np.random.default_rng(0).normal(size=1000)
    with coala.Executor(policy="fastest-device") as pool:
        factor = Future()
        futures = [pool.submit(accumulate, sums, more, factor, size=1000) for _ in range(4)]
        factor.set_result(1)
        assert futures[-1].result() is sums
        assert [each.bytes_to_device for each in ran] == [2 * sums.nbytes, 0, 0, 0]
        assert np.allclose(sums, 4 * more)
        more *= -4
        assert np.allclose(pool.submit(accumulate, sums, more, 1, size=1000).result(), 0)
        assert "takes 3" in str(pool.submit(accumulate, sums, size=1).exception())
        with pytest.raises(coala.Error, match="would write to a future"):
            pool.submit(accumulate, futures[0], more, 1, size=1000)
        with pytest.raises(coala.Error, match="accumulate takes its arguments by position"):
            pool.submit(accumulate, sums, more, factor=1, size=1000)


def test_a_kernel_that_its_lane_refuses_runs_on_another_device(accumulate, monkeypatch):
    from coala._kernels import running

    real, run, tried = running.devices()[0], running.run, []

    def refuse_the_gpu(kernel, device, *arguments, **keywords):
        tried.append(device)
        if device != real.name:
            raise running.RefusedError("no doubles")
        return run(kernel, device, *arguments, **keywords)

    gpu = running.OpenCLDevice("opencl:7", "a GPU", is_cpu=False)
    monkeypatch.setattr(running, "devices", lambda: [gpu, real._replace(is_cpu=False)])
    monkeypatch.setattr(running, "run", refuse_the_gpu)
    sums, more = np.random.default_rng(0).normal(size=(2, 1000))
    expected = 2 * sums + more
    with coala.Executor() as pool:
        assert np.allclose(pool.submit(accumulate, sums, more, 2, size=1000).result(), expected)
    assert tried == [gpu.name, real.name]


def test_a_kernel_with_no_device_fails_alone(tmp_path):
    (tmp_path / "vendors").mkdir()
    source = f"""import numpy as np, coala
kernel = coala.Kernel({SOURCE!r}, "accumulate")
with coala.Executor() as pool:
    print(pool.submit(kernel, np.ones(1), np.ones(1), 1, size=1).exception())
    print(pool.submit(abs, -1).result())"""
    outcome = python(source, OCL_ICD_VENDORS=tmp_path / "vendors")
    assert outcome.out == "there is no OpenCL device to run accumulate on. See: coala info\n1\n"
