"""coala.Executor and coala.DaskPlugin on a real cluster of processes."""

import operator
import os
import signal
import sys
import time
from concurrent.futures import BrokenExecutor, Future, wait

import made_up
import numpy as np
import pytest
from running import calls, rows_in
from test_executor import matrices, product
from test_executor_kernels import SOURCE

import coala


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Both workers have a profile in which the OpenCL device is by far the fastest."""
    from distributed import LocalCluster

    folder = tmp_path_factory.mktemp("cluster")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COALA_HOME", str(folder / "home"))
        made_up.with_device("clblast", host=1e3)
    variables = {"COALA_HOME": str(folder / "home"), "COALA_TRACE": str(folder / "trace")}
    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(folder)}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, env=variables, silence_logs=50, **settings
    ) as made:
        made.trace = folder / "trace"
        yield made


@pytest.fixture
def client(cluster):
    with cluster.get_client() as made:
        made.wait_for_workers(2)
        yield made


def on_device(cluster):
    return calls(rows_in(cluster.trace), device="opencl:0") if cluster.trace.exists() else 0


def test_the_plug_in_alone_moves_dasks_own_products(client, cluster):
    import dask.array

    (a, b), before = matrices(2, 120), on_device(cluster)
    client.register_plugin(coala.DaskPlugin())
    result = (dask.array.from_array(a, (60, 120)) @ dask.array.from_array(b, (120, 60))).compute()
    assert np.array_equal(result, product(a, b))
    assert on_device(cluster) - before >= 3  # after which PoCL is known to be slower than was said


def test_jobs_are_placed_by_the_workers_profiles_and_follow_their_data(client, cluster):
    """This process has no profile. Moving the first product would take longer than the second."""
    (a, b), before = matrices(2, 200), on_device(cluster)
    with coala.Executor(client) as pool:
        first = pool.submit(np.matmul, client.scatter(a), b)
        second = pool.submit(np.matmul, first, b)
        trace = pool.submit(np.trace, second)
        wait([trace])  # or Dask, seeing a worker with two tasks, might move one
        theirs = pool.submit(operator.add, client.submit(abs, -1), trace)
        assert theirs.result() == np.trace(product(product(a, b), b)) + 1
        assert first._kept.future  # it has not come here
    assert np.array_equal(first.result(), product(a, b))
    assert on_device(cluster) - before == 2
    used = [row for row in pool.report().devices if row["jobs"]]
    assert [row["jobs"] for row in used if row["device"] == "opencl:0"] == [2]
    assert sum(row["jobs"] for row in used) == 4


def test_kernels_write_the_programs_arrays(client):
    sums, more = np.zeros(10_000), np.random.default_rng(0).normal(size=10_000)
    kernel = coala.Kernel(SOURCE, "accumulate")
    with coala.Executor(client, policy="round-robin") as pool:
        last = [pool.submit(kernel, sums, more, 2, size=len(sums)) for _ in range(3)][-1]
        copy = pool.submit(np.copy, sums)
        twice = np.ones(9)
        pool.submit(kernel, twice, twice, 2, size=pool.submit(len, twice)).result()
    assert last.result() is sums
    assert np.all(twice == 3)
    assert np.allclose([sums, copy.result()], 7 * more)
    assert sum(row["jobs"] for row in pool.report().devices if row["device"] == "opencl:0") == 4


def test_a_failure_is_its_own_and_its_dependants(client):
    import threading

    with coala.Executor(client) as pool:
        failed = pool.submit(operator.truediv, 1, 0)
        assert isinstance(pool.submit(abs, failed).exception(), ZeroDivisionError)
        assert isinstance(pool.submit(id, threading.Lock()).exception(), TypeError)
        assert isinstance(pool.submit(sys.exit, 3).exception(), SystemExit)
        assert pool.submit(len, (abs, "abs")).result() == 2  # which is no task of Dask's


def test_short_calls_share_tasks_but_not_failures(client):
    good = [each + 200 * np.eye(40) for each in matrices(8, 40)]

    def invert(matrices):
        """All become ready at once."""
        gate = pool.submit(np.copy, opened := Future())
        futures = [pool.submit(np.linalg.solve, each, gate) for each in matrices]
        opened.set_result(np.eye(40))
        wait(futures)
        return futures

    with coala.Executor(client, policy="round-robin") as pool:
        inverses = invert(good)
        assert len({each._kept.whole for each in inverses}) == 2
        assert np.allclose(pool.submit(np.add, inverses[2], 1).result(), np.linalg.inv(good[2]) + 1)
        assert np.allclose(product(inverses[0].result(), good[0]), np.eye(40))
        assert np.allclose(pool.submit(np.matmul, inverses[4], good[4]).result(), np.eye(40))
        failed, *others = invert([np.zeros((40, 40)), *good])
    assert isinstance(failed.exception(), np.linalg.LinAlgError)
    for futures in inverses, others:
        assert np.allclose([each.result() for each in futures], np.linalg.inv(good))


def test_a_closed_client_breaks_the_executor(client):
    with coala.Executor(client) as pool:
        waiting = pool.submit(abs, Future())
        client.close()
        assert isinstance(waiting.exception(), BrokenExecutor)


def test_a_worker_that_is_killed_loses_nothing_and_the_one_that_joins_gets_work(client, tmp_path):
    def until_told(value, folder):
        (folder / str(os.getpid())).touch()
        while not (folder / "go").exists():
            time.sleep(0.01)
        return value + 1

    def on_two_processes(values, folder, then):
        """Calls a function with their IDs, while each is held up in a job."""
        folder.mkdir()
        futures = [pool.submit(until_told, each, folder) for each in values]
        deadline = time.monotonic() + 200
        try:
            while len(found := [int(each.name) for each in folder.iterdir()]) < 2:
                assert time.monotonic() < deadline
                time.sleep(0.02)
            then(found)
        finally:
            (folder / "go").touch()
        assert [each.result()[0] for each in futures] == list(range(1, 13))

    with coala.Executor(client) as pool:
        done = [pool.submit(np.full, 3, i) for i in range(12)]
        wait(done)
        on_two_processes(done, tmp_path / "1", lambda ids: os.kill(ids[0], signal.SIGKILL))
        on_two_processes(done, tmp_path / "2", list)  # since its nanny starts another
    assert [each.result()[0] for each in done] == list(range(12))
    assert len({row["worker"] for row in pool.report().devices if row["jobs"]}) == 3
