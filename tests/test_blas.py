"""Every BLAS operation on every library, in every convention and with every option."""

import ctypes
import itertools
from ctypes.util import find_library
from functools import cache

import numpy as np
import pytest
from blas_calls import BLAS, CONVENTIONS, Call
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from running import BLAS_DEVICES, DEVICES, calls

import coala

pytestmark = pytest.mark.usefixtures("quick_kernels")

# "blas" is the original, which shows that the reference is right. Debian 13 has no ATLAS.
LIBRARIES = ["blas", "openblas", "blis", *["atlas"] * bool(find_library("f77blas")), *BLAS_DEVICES]
SERIAL_LIBRARIES = ["openblas-serial", "blis-serial"]
MARKS = {"cublas": pytest.mark.gpu, "blis": pytest.mark.alone}


@pytest.fixture(scope="module", autouse=True)
def installed():
    """Or each block would hook all the loaded modules, which takes longer than its calls."""
    coala.install("host")
    yield
    coala.uninstall()


def marked(libraries):
    return [pytest.param(x, marks=MARKS.get(x, ())) for x in libraries]


def routines(condition=lambda operation: True, libraries=LIBRARIES):
    by_name = pytest.mark.parametrize("name", [x for x in BLAS if condition(BLAS[x])])
    return lambda test: pytest.mark.parametrize("library", marked(libraries))(by_name(test))


def of(*families):
    return lambda operation: operation.family in families


def on(library):
    return coala.use("host" if library == "blas" else f"prefer:{library}")


def check(relay, library, *tasks):
    with on(library) as run:
        for task in tasks:
            task.call_and_check(relay)
    rows, kept = run.report().rows, sum(task.needs_conjugation for task in tasks)
    assert calls(rows, library="blas", reason="conjugate") == kept, rows
    place = {"operation": tasks[0].name, "library": library, "device": DEVICES.get(library, "host")}
    assert calls(rows, **place, reason="the policy is") == len(tasks) - kept, rows


def every_option(name):
    letters = itertools.product(*(option.letters for option in BLAS[name].options))
    return ["".join(each) for each in letters]


@routines(libraries=LIBRARIES + SERIAL_LIBRARIES)
def test_every_option_and_convention(relay, library, name):
    tasks = [
        Call(name, convention, letters, padding=(1, 2, 3))
        for convention in CONVENTIONS
        for letters in every_option(name)
    ]
    check(relay, library, *tasks)


@cache
def any_call(name):
    longest = {1: 70_000, 2: 500, 3: 140}[BLAS[name].level]
    sides = st.integers(1, 34) | st.integers(35, longest)
    return st.builds(
        Call,
        name=st.just(name),
        convention=st.sampled_from(CONVENTIONS),
        letters=st.sampled_from([x for each in every_option(name) for x in (each, each.lower())]),
        sizes=st.tuples(sides, sides, sides),
        alpha=st.sampled_from([-2.5, 1, 0.5 + 1j]),
        beta=st.sampled_from([-0.5 + 0.25j, 0, -0.0, 1, 1j]),
        padding=st.tuples(*[st.sampled_from([0, 1, 37])] * 3),
    )


@pytest.mark.parametrize("library", marked(LIBRARIES[1:] + SERIAL_LIBRARIES))
@pytest.mark.parametrize("family", sorted({each.family for each in BLAS.values()}))
@settings(max_examples=16, phases=[Phase.generate])
@given(st.data())
def test_any_call(relay, library, family, data):
    name = data.draw(st.sampled_from([x for x in BLAS if BLAS[x].family == family]))
    check(relay, library, data.draw(any_call(name)))


@routines(
    lambda operation: operation.level < 3 and operation.precision.letter in "dc", BLAS_DEVICES
)
def test_vectors_of_many_panels(relay, library, name):
    sizes = {1: (600_001,), 2: (801, 703)}[BLAS[name].level]
    check(relay, library, Call(name, sizes=sizes), Call(name, sizes=sizes, padding=(1, 1, 2)))


@routines(lambda operation: any(operand.scaled_by for operand in operation.operands))
def test_beta_zero_reads_no_nan(relay, library, name):
    """Neither from the output, nor from a buffer that an earlier task has left."""
    with on(library) as run:
        for letters in every_option(name):
            poison = Call(name, letters=letters)
            for view in poison.views.values():
                view[...] = np.nan
            poison.call(relay)
            Call(name, letters=letters, beta=0).call_and_check(relay)
    assert calls(run.report().rows, library=library) == 2 * len(every_option(name))


@routines(of("trsm", "trsv"))
@pytest.mark.parametrize("trouble", ["graded", "nearly singular", "growing"])
def test_an_ill_conditioned_triangle_is_solved_stably(relay, library, name, trouble):
    """The solutions are small, which is when multiplying by an inverse leaves a large residual."""
    tasks = [Call(name, letters=each, sizes=(24, 24), alpha=1) for each in every_option(name)]
    for task in tasks:
        a = task.views["a"]
        if trouble == "graded":
            a *= np.logspace(-4, 4, len(a)).astype(a.dtype)[:, None]
        elif trouble == "nearly singular":
            a[5, 5] = a[22, 22] = 1e-5
        else:
            a[~np.isnan(a)] = -1.1
            np.fill_diagonal(a, 1)
        task.aim_at_its_output()
    with on(library) as run:
        for task in tasks:
            task.call_and_check(relay)
    rows = run.report().rows
    refused = calls(rows, reason="clblast on opencl:0 cannot take it: the matrix is singular")
    assert calls(rows, library=library) == len(tasks) - refused


@routines(of("trsm", "trsv"))
@pytest.mark.parametrize("power", [0.6, -0.6])
def test_a_triangle_whose_squares_are_out_of_range(relay, library, name, power):
    task = Call(name, sizes=(24, 24))
    task.views["a"] *= np.finfo(task.dtype).max ** power
    task.aim_at_its_output()
    with on(library) as run:
        task.call_and_check(relay)
    place = (
        {"reason": "near underflow or overflow"} if library == "clblast" else {"library": library}
    )
    assert calls(run.report().rows, **place) == 1


@routines(of("trsm", "trmm"), ["clblast"])
def test_a_nan_spreads_no_further_than_the_triangle_takes_it(relay, library, name):
    task = Call(name, letters="LLNN")
    task.views["b"][-1] = np.nan
    with on(library) as run:
        task.call(relay)
    assert np.isfinite(task.views["b"][:-1]).all()
    assert calls(run.report().rows, reason="an infinity or a NaN") == 1


@routines(of("nrm2"))
@pytest.mark.parametrize("end", ["max", "tiny", "smallest_subnormal"])
def test_a_norm_near_overflow_or_underflow(relay, library, name, end):
    task = Call(name, sizes=(400,))
    limits = np.finfo(task.dtype)
    element = getattr(limits, end) * limits.dtype.type(1 / 32 if end == "max" else 4096)
    task.views["x"][...] = element
    with on(library) as run:
        norm = task.call(relay)
    assert abs(norm / element - 20) < 20 * max(64 * limits.eps, limits.smallest_subnormal / element)
    (row,) = run.report().rows
    is_refused = "cannot take it: the numbers are" in row["reason"]
    assert row["library"] == ("blas" if is_refused else library), row


@routines(libraries=["blis-serial", *BLAS_DEVICES])
def test_64_bit_integers(relay_to, library, name):
    wide = ctypes.CDLL(relay_to("blas64/libblas64.so.3"))
    check(wide, library, Call(name, padding=(1, 2, 3), integer=ctypes.c_int64))
