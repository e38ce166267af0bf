"""The BLAS calls that have to stay with the original, and what surrounds those that do not."""

import ctypes
import json
from pathlib import Path

import numpy as np
import pytest
from blas_calls import BLAS, CONVENTIONS, Call
from running import COALA, DEVICES, calls, debian_blas, in_new_process, run
from threadpoolctl import ThreadpoolController

import coala

pytestmark = pytest.mark.usefixtures("quick_kernels")


@pytest.fixture(params=["clblast", "blis-serial", pytest.param("cublas", marks=pytest.mark.gpu)])
def library(request):
    return request.param


def every_call(condition=lambda operation: True, **settings):
    names = [name for name, operation in BLAS.items() if condition(operation)]
    return [Call(name, convention, **settings) for name in names for convention in CONVENTIONS]


def check_kept(relay, library, tasks, twins, reason):
    """The tasks leave the bits that their twins do, which go straight to the original."""
    with coala.use(f"prefer:{library}") as recorded:
        values = [task.call(relay) for task in tasks]
    for task, value, twin in zip(tasks, values, twins, strict=True):
        assert value.tobytes() == twin.call(relay, library=relay).tobytes(), task
        assert task.complaints == twin.complaints, task
        for name, storage in task.storage.items():
            assert storage is None or storage.tobytes() == twin.storage[name].tobytes(), task
    rows = recorded.report().rows
    conjugated = calls(rows, library="blas", reason="cannot conjugate")
    assert conjugated <= sum(task.needs_conjugation for task in tasks)
    assert calls(rows, library="blas", reason=reason) + conjugated == len(tasks) > 0, rows


def test_alpha_zero_reads_no_input(relay, library):
    def made():
        tasks = every_call(lambda each: each.scalars and each.family != "scal", alpha=0)
        for task in tasks:
            for name in task.views.keys() - {task.output.name}:
                task.views[name][...] = np.nan
        return tasks

    tasks = made()
    check_kept(relay, library, tasks, made(), "the factor is zero")
    for task in tasks:
        output = task.views[task.output.name]
        assert np.isfinite(np.triu(output) if task.output.triangle else output).all(), task


@pytest.mark.parametrize("sizes", [(0, 5, 5), (5, 0, 5), (5, 5, 0)], ids=str)
def test_an_empty_operand_may_be_null(relay, library, sizes):
    def made():
        tasks = every_call(lambda operation: 0 in sizes[: len(operation.sizes)], sizes=sizes)
        for task in tasks:
            task.storage |= {name: None for name, view in task.views.items() if not view.size}
        return tasks

    check_kept(relay, library, made(), made(), "nothing to compute")


@pytest.mark.parametrize("step", [-2, 0])
def test_an_increment_that_is_not_positive(relay, library, step):
    """Zero is valid only for the operations on vectors."""

    def made():
        tasks = every_call(lambda each: each.level <= (2 if step else 1), padding=(1, 1, 1))
        for task in tasks:
            task.steps["x"] = step
        return tasks

    check_kept(relay, library, made(), made(), "an increment is negative or zero")


@pytest.mark.parametrize("garbage", [np.nan, np.inf])
def test_a_hermitian_diagonal_may_have_any_imaginary_parts(relay, library, garbage):
    def made():
        tasks = every_call(lambda operation: operation.name[1:3] == "he")
        for task in tasks:
            (matrix,) = (task.views[each.name] for each in task.operation.operands if each.triangle)
            matrix.imag[-1, -1] = garbage
        return tasks

    check_kept(relay, library, made(), made(), "an infinity or a NaN")


def make_invalid_calls(relay_path, library):
    def made():
        tasks = every_call(lambda operation: operation.level > 1)
        for task in tasks:
            task.sizes = -1, *task.sizes[1:]
        for name in "abcxy":
            for task in every_call(lambda operation: operation.level > 1):
                if name in task.steps:
                    task.steps[name] = 0 if name in "xy" else 17
                    tasks.append(task)
        for task in every_call(lambda operation: operation.options):
            task.letters = task.letters[:-1] + "?"
            task.options[task.operation.options[-1].name] = "?"
            # The reference's cblas_sgemv then goes on with whatever letter its stack holds.
            if (task.operation.family, task.convention) == ("gemv", "column-major"):
                task.sizes = -1, *task.sizes[1:]
            tasks.append(task)
        return tasks

    relay, tasks = ctypes.CDLL(relay_path), made()
    check_kept(relay, library, tasks, made(), "the arguments are invalid")
    # The reference's CBLAS does not always stop after a complaint, with or without COALA.
    for task, untouched in zip(tasks, made(), strict=True):
        if task.convention == "fortran":
            name = task.output.name
            assert task.complaints == 1, task
            assert task.storage[name].tobytes() == untouched.storage[name].tobytes(), task


def test_the_programs_xerbla_is_called_once(relay_to, library):
    in_new_process(make_invalid_calls, str(relay_to("blas/libblas.so.3")), library)


def call_at_the_edge(relay_path, library, overreaching):
    relay, generator = ctypes.CDLL(relay_path), np.random.default_rng(1)
    with coala.use(f"prefer:{library}") as recorded:
        for name in [*BLAS, overreaching] * 8:
            letters = "".join(generator.choice(list(each.letters)) for each in BLAS[name].options)
            task = Call(name, letters=letters, sizes=generator.integers(1, 40, 3).tolist())
            task.move_to_the_edge()
            task.call_and_check(relay)
    rows = recorded.report().rows
    assert calls(rows, operation=overreaching, reason="reads past an operand") == 16, rows
    assert calls(rows, library=library) == 8 * (len(BLAS) - 1), rows


@pytest.mark.parametrize(
    ("library", "name"),
    [pytest.param("blis", "sgemm", marks=pytest.mark.alone), ("openblas", "zhemv")],
)
def test_operands_that_end_where_memory_does(relay_to, library, name):
    in_new_process(call_at_the_edge, str(relay_to("blas/libblas.so.3")), library, name)


DOTS = "300 600+300i 600-300i\n" * 2


@pytest.mark.every_door
def test_results_in_gfortrans_way(door, library):
    command = door("dots.c", *debian_blas("blas/libblas.so.3"))
    outcome = run(*command, traced=True, COALA_POLICY=f"prefer:{library}")
    assert (outcome.out, outcome.calls(library=library)) == (DOTS, 6)


def test_results_in_f2cs_way(door, build):
    f2c = build("f2c_blas.c", "-shared", "-fPIC", name="libf2c.so")
    command = door("dots.c", "-DF2C", str(f2c))
    assert run(*command, COALA_POLICY="prefer:blis-serial").out == DOTS
    outcome = run(*COALA, "run", "--policy", "prefer:blis-serial", command[-1], traced=True)
    assert (outcome.out, outcome.calls(), outcome.calls(reason="f2c")) == (DOTS, 6, 6)


@pytest.mark.every_door
def test_a_host_library_that_lacks_a_symbol(door, build):
    lacking = build("f2c_blas.c", "-shared", "-fPIC", "-DLACKING", name="libf77blas.so.3")
    command = door("dots.c", *debian_blas("blas/libblas.so.3"))
    variables = {"COALA_POLICY": "prefer:atlas", "LD_LIBRARY_PATH": lacking.parent}
    outcome = run(*command, traced=True, **variables)
    assert (outcome.out, outcome.err) == (DOTS, "")
    for name in ("sdot", "cdotu", "zdotc"):
        assert outcome.calls(library="blas", reason=f"lacks {name}_") == 2


def call_under_thread_limits(relay_path, library):
    relay, task = ctypes.CDLL(relay_path), Call("dgemm", sizes=(200, 200, 200))
    with coala.use(f"prefer:{library}-serial") as recorded:
        task.call_and_check(relay)
        pools = ThreadpoolController().select(internal_api=library)
        unlimited = [pool["num_threads"] for pool in pools.info()]
        assert unlimited and all(count == 2 for count in unlimited), pools.info()
        for limit in (3, 1, 2):
            pools.limit(limits=limit)
            for policy in (f"prefer:{library}-serial", f"prefer:{library}"):
                with coala.use(policy):
                    task.call(relay)
                assert {pool["num_threads"] for pool in pools.info()} == {limit}
    rows = recorded.report().rows
    assert (calls(rows, library=f"{library}-serial"), calls(rows, library=library)) == (4, 3)


@pytest.mark.parametrize("name", ["openblas", "blis"])
def test_thread_counts_are_left_as_they_were(relay_to, name):
    path = str(relay_to("blas/libblas.so.3"))
    in_new_process(call_under_thread_limits, path, name, OPENBLAS_NUM_THREADS=2, BLIS_NUM_THREADS=2)


def count_threads_after_a_call(relay_path, library):
    before = len(list(Path("/proc/self/task").iterdir()))
    with coala.use(f"prefer:{library}") as recorded:
        Call("dgemm", sizes=(200, 200, 200)).call(ctypes.CDLL(relay_path))
    assert calls(recorded.report().rows, library=library) == 1
    assert len(list(Path("/proc/self/task").iterdir())) == before


def test_a_limit_in_the_environment_starts_no_thread(relay_to):
    path = str(relay_to("blas/libblas.so.3"))
    in_new_process(count_threads_after_a_call, path, "openblas", OMP_NUM_THREADS=1)


def print_report(relay_path, library, *settings):
    with coala.use(f"prefer:{library}") as recorded:
        for each in settings:
            Call(**each).call_and_check(ctypes.CDLL(relay_path))
    print(json.dumps(recorded.report().rows))


@pytest.fixture
def rows_of(relay_to):
    def rows_of(library, *settings, **variables):
        path = str(relay_to("blas/libblas.so.3"))
        return json.loads(in_new_process(print_report, path, library, *settings, **variables).out)

    return rows_of


def test_a_task_that_cannot_be_cut_must_fit_the_device(rows_of, device_library):
    tasks = [{"name": "dsyrk", "sizes": (side, 2)} for side in (1500, 100)]
    rows = rows_of(device_library, *tasks, COALA_DEVICE_MEMORY="16M")
    assert calls(rows, library="blas", reason="does not fit the device's memory") == 1
    assert calls(rows, device=DEVICES[device_library]) == 1
