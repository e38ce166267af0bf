"""coala.Executor on one machine."""

import gc
import itertools
import operator
import os
import threading
import time
import weakref
from collections import Counter
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Future,
    ThreadPoolExecutor,
    as_completed,
    wait,
)

import made_up
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from running import DEVICES, calls, in_new_process, python, total

import coala
from coala._executor.machines import Machine
from coala._executor.spans import Spans
from coala.policies.scheduling import POLICIES


def matrices(count, n):
    return list(np.random.default_rng(n).integers(-3, 4, (count, n, n)).astype(float))


def product(a, b):
    return np.einsum("ik,kj", a, b)


def jobs_by_device(pool):
    """With the host's lanes together."""
    rows = pool.report().devices
    return Counter(row["device"].split()[0] for row in rows for _ in range(row["jobs"]))


def test_futures_are_dependencies_wherever_they_stand():
    a, b = matrices(2, 50)
    with coala.Executor() as pool, ThreadPoolExecutor(1) as other:
        ab = pool.submit(np.matmul, a, b)
        shifted = pool.submit(np.add, ab, other.submit(np.multiply, 999, np.eye(50)))
        x = pool.submit(np.linalg.solve, shifted, b=b)
        stacked = pool.submit(lambda parts: np.stack(parts["both"]), {"both": [ab, x]})
        assert list(pool.map(pow, [2, 3], [3, 2])) == [8, 9]
        assert list(as_completed([stacked])) == [stacked]
    assert np.array_equal(stacked.result()[0], product(a, b))
    assert np.allclose(product(shifted.result(), x.result()), b)


def test_a_failure_fails_its_dependants_and_nothing_else():
    with coala.Executor() as pool:
        gate = Future()
        last = failed = pool.submit(operator.truediv, 1, gate)
        for _ in range(3000):
            last = pool.submit(abs, last)
        others = [
            pool.submit(abs, gate),
            pool.submit(np.matmul, np.ones((50, 50)), np.ones((49, 50))),
        ]
        gate.set_result(0)
        assert isinstance(last.exception(), ZeroDivisionError)
        assert pool.submit(abs, failed).exception() is failed.exception() is last.exception()
        assert isinstance(pool.submit(exit, 3).exception(), SystemExit)
    assert others[0].result() == 0
    assert "mismatch" in str(others[1].exception())


def test_cancelling_and_shutting_down():
    has_begun, may_end, ran = threading.Event(), threading.Event(), []
    pool = coala.Executor()
    running = pool.submit(lambda: has_begun.set() or may_end.wait())
    has_begun.wait()
    waiting = pool.submit(ran.append, running)
    dependant, spared = pool.submit(ran.append, waiting), pool.submit(ran.append, running)
    assert (running.cancel(), waiting.cancel()) == (False, True)
    assert wait([waiting, dependant]).done == {waiting, dependant}
    assert dependant.cancelled()
    may_end.set()
    spared.result()
    never = pool.submit(ran.append, Future())
    pool.shutdown(cancel_futures=True)
    assert (ran, never.cancelled()) == ([True], True)
    with pytest.raises(CancelledError):
        never.result()
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(abs, 1)
    pool.shutdown()


def test_shutting_down_from_anywhere():
    pool, gate = coala.Executor(), Future()
    from_job = pool.submit(pool.shutdown, gate)
    from_job.add_done_callback(lambda _: pool.shutdown() or exit())
    after = pool.submit(str, from_job)
    gate.set_result(True)
    assert after.result() == "None"
    pool.shutdown()

    pool = coala.Executor()
    never = [pool.submit(abs, Future()) for _ in range(200)]
    pool.shutdown(wait=False, cancel_futures=True)
    assert all(each.cancelled() for each in never)
    pool.shutdown()


def use_in_a_child():
    with coala.Executor() as pool:
        waiting = pool.submit(abs, gate := Future())
        pool.report()  # after which its thread has nothing to set up, and holds no lock for that
        if not (child := os.fork()):
            with pytest.raises(BrokenExecutor, match="fork"), pool:
                pool.submit(abs, -1)
            with coala.Executor() as another:
                os._exit(another.submit(abs, -7).result())
        gate.set_result(-1)
    assert (os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), waiting.result()) == (7, 1)


def test_a_forked_child_is_told_to_make_its_own():
    in_new_process(use_in_a_child)


def test_arguments_of_any_kind_reach_the_function():
    deep, shared, circle = [], [], []
    for _ in range(5000):
        deep = [deep]
    for _ in range(60):
        shared = [shared, shared]
    circle.append(circle)
    with coala.Executor() as pool:
        assert pool.submit(abs, -(10**400)).result() == 10**400
        assert pool.submit(id, deep).result() == id(deep)
        given = pool.submit(lambda *all: all, shared, circle, pool.submit(abs, -1)).result()
    assert (given[0] is shared, given[1] is circle, given[2]) == (True, True, 1)


def test_arrays_are_freed_with_their_futures():
    with coala.Executor() as pool:
        gate, (a, b) = Future(), (np.ones((50, 50)) for _ in range(2))
        last = pool.submit(np.add, first := pool.submit(np.matmul, a, b), gate)
        gate.set_result(1)
        arrays = [weakref.ref(each) for each in (a, b, first.result(), last.result())]
        del a, b, first, last
        deadline = time.monotonic() + 200
        while any(each() is not None for each in arrays):
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_the_work_for_a_job_does_not_grow_with_the_queue(monkeypatch):
    from coala._executor.costs import Estimator

    asked, costs = [], Estimator.costs
    monkeypatch.setattr(Estimator, "costs", lambda *given: asked.append(1) or costs(*given))
    with coala.Executor(policy="round-robin") as pool:
        gate = pool.submit(abs, opened := Future())
        futures = [pool.submit(operator.add, gate, i) for i in range(300)]
        opened.set_result(0)
    assert [each.result() for each in futures] == list(range(300))
    assert 300 < len(asked) < 1000


SPANS = st.tuples(st.integers(0, 40), st.integers(0, 40))


@given(st.lists(st.tuples(st.sampled_from(["add", "clear", "remove"]), st.integers(0, 5), SPANS)))
def test_spans_are_like_sets_of_addresses(steps):
    spans, plain = Spans(), {thing: set() for thing in range(6)}
    for action, thing, span in steps:
        addresses = set(range(*span))
        assert set(spans.within(span)) == {each for each in plain if plain[each] & addresses}
        if action == "add":
            spans.add(thing, span)
            plain[thing] |= addresses
        elif action == "clear":
            spans.clear(span)
            plain = {each: plain[each] - addresses for each in plain}
        else:
            spans.remove(thing)
            plain[thing] = set()


def test_python_waits_for_jobs_at_exit_and_a_callback_may_submit():
    outcome = python("""
        import time
        import coala

        pool = coala.Executor()
        pool.submit(time.sleep, 0.2).add_done_callback(lambda _: pool.submit(print, "done"))
    """)
    assert (outcome.out, outcome.err) == ("done\n", "")


def leave_nothing_behind():
    before = np.matmul, threading.active_count()
    pool = coala.Executor()
    assert pool.submit(abs, -1).result() == 1
    del pool
    gc.collect()
    deadline = time.monotonic() + 200
    while (np.matmul, threading.active_count()) != before or coala._shim._is_hooked:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_an_executor_that_is_dropped_leaves_nothing_behind():
    in_new_process(leave_nothing_behind)


def fill_both(device):
    a, b = matrices(2, 64)
    with coala.Executor() as pool:
        # Until each has its job, so that no time that is observed plays a part.
        gate = pool.submit(lambda given: given, opened := Future())
        futures = [pool.submit(np.matmul, gate, b) for _ in range(2)]
        opened.set_result(a)
        assert np.array_equal(a @ b, product(a, b))  # which is none of the executor's business
        assert all(np.array_equal(each.result(), product(a, b)) for each in futures)
    assert jobs_by_device(pool) == {"host": 2, device: 1}


def test_known_calls_fill_every_device(device_library):
    """The device is faster, but not twice as fast."""
    made_up.with_device(device_library, host=1e3, device=1.5e3)
    outcome = in_new_process(fill_both, DEVICES[device_library], traced=True)
    assert outcome.calls(library=device_library, reason="an executor placed it") == 1
    assert outcome.calls(operation="dgemm", device="host", reason="an executor placed it") == 1
    assert outcome.calls(operation="dgemm", device="host", reason="the policy is host") == 1


def multiply_odd_matrices():
    a, b = matrices(2, 64)
    odd = [(a.T, b.T), (a[::-1], b), (a.astype(">f8"), b.astype(">f8")), (a, b.astype("f"))]
    assert not Machine.here().opened_here()
    with coala.Executor(policy="no-cpu") as pool:
        for function, pair in itertools.product([np.matmul, np.dot], odd):
            got, plain = pool.submit(function, *pair).result(), function(*pair)
            assert (got.dtype, got.strides) == (plain.dtype, plain.strides)
            assert np.array_equal(got, plain)
        assert "not aligned" in str(pool.submit(np.dot, a, b[1:]).exception())
    assert jobs_by_device(pool) == {"opencl:0": 9}
    assert Machine.here().opened_here() == {("clblast", "opencl:0")}


def test_a_product_on_a_device_is_like_the_plain_one():
    made_up.with_device("clblast")
    in_new_process(multiply_odd_matrices)


def chain(changes):
    a, b = matrices(2, 200)
    with coala.use("host") as run, coala.Executor(policy="no-cpu") as pool:
        first = pool.submit(np.matmul, gate := Future(), b)
        second = pool.submit(operator.matmul, first, b)
        gate.set_result(a)
        wait([second])
        expected = product(product(a, b), b)
        if changes == "program":
            second.result()[7] = expected[7] = 1
        elif changes == "job":
            pool.submit(operator.setitem, second, 7, 1).result()
            expected[7] = 1
        b[9] = 2  # which no job has any more
        assert np.array_equal(pool.submit(np.dot, second, b).result(), product(expected, b))
    assert calls(run.report().rows, device="host") == 0
    print(total(run.report().rows, "bytes_to_device") // a.nbytes)


@pytest.mark.parametrize(("changes", "uploads"), [("", 3), ("program", 4), ("job", 4)])
def test_an_intermediate_stays_on_its_device_until_it_could_have_changed(
    build, device_library, changes, uploads
):
    """Even where writes cannot be tracked."""
    made_up.with_device(device_library)
    no_tracking = build("no_tracking.c", "-shared", "-fPIC")
    assert in_new_process(chain, changes, LD_PRELOAD=no_tracking).out == f"{uploads}\n"


def use_every_policy():
    a, b = matrices(2, 40)
    for name in POLICIES:
        with coala.Executor(policy=name.upper().replace("-", " ")) as pool:
            futures = [pool.submit(np.matmul, pool.submit(np.negative, a), b) for _ in range(4)]
        assert all(np.array_equal(each.result(), -product(a, b)) for each in futures)
        assert pool.report().policy == name


def test_every_policy_does_every_job():
    made_up.with_device("clblast")
    in_new_process(use_every_policy)
    with pytest.raises(coala.Error, match='Did you mean "smart-balance"'):
        coala.Executor(policy="smart-balanse")


def test_a_users_policy_places_jobs_and_history_costs_other_functions():
    told = []

    @coala.policy(timeout=500)
    def note(task, candidates):
        told.append((task, candidates[0]))
        return candidates[0]

    with coala.Executor(policy=note) as pool:
        for _ in range(2):
            list(pool.map(time.sleep, [0.2]))
        pool.submit(np.linalg.solve, np.eye(50), np.ones((50, 3))).result()
    assert [task.operation for task, _ in told] == ["sleep", "sleep", "dgesv"]
    assert told[0][1].seconds < 0.2 <= told[1][1].seconds
    assert told[2][0].shape.nrhs == 3
    assert {task.site.partition(":")[0] for task, _ in told} == {__file__}
    assert (told[2][1].device, told[2][1].queued_jobs, told[2][1].worker) == ("host", 0, "")


@pytest.mark.parametrize(
    "kind", ["ZeroDivisionError", "none of its candidates", "has not answered"]
)
def test_a_bad_policy_is_reported_once(capsys, kind):
    may_end = threading.Event()

    @coala.policy("bad scheduler", timeout=0.1 if kind == "has not answered" else 500)
    def bad(task, candidates):
        return 1 / 0 if "Zero" in kind else None if "none" in kind else may_end.wait()

    with coala.Executor(policy="bad scheduler") as pool:
        assert list(pool.map(abs, [-1, -2])) == [1, 2]
    may_end.set()
    error = capsys.readouterr().err
    assert error.count("has failed") == error.count(kind) == 1


def report_on_sleep():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # for one lane on the host
    with coala.Executor() as pool:
        list(pool.map(time.sleep, [0.1] * 3))
        time.sleep(0.3)
    report = pool.report()
    host, device = report.devices
    assert (host["jobs"], device["jobs"], device["busy_seconds"]) == (3, 0, 0)
    assert 0.3 <= host["busy_seconds"] <= report.seconds == device["idle_seconds"]
    assert report.jobs_a_second == 3 / report.seconds
    assert host["joules"] == pytest.approx(90 * host["busy_seconds"] + 30 * host["idle_seconds"])
    assert report.joules == pytest.approx(host["joules"] + 5 * report.seconds)
    assert np.mean(report.imbalance) == pytest.approx(report.mean_imbalance)
    assert report.mean_imbalance > 0
    print(report)


def test_the_report():
    made_up.with_device("clblast")
    lines = in_new_process(
        report_on_sleep, COALA_WATTS="host=30-90, opencl:0=5-50"
    ).out.splitlines()
    assert [line.split()[0] for line in lines] == [
        "device",
        "host",
        "opencl:0",
        "3",
        "Imbalance:",
        "Energy:",
    ]
    assert "estimated" in lines[-1]
