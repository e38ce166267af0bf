"""gemm on every library, in every precision, convention and layout."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gemm_calls import Gemm
from hypothesis import given, settings
from hypothesis import strategies as st
from running import DEVICES, calls

import coala

CONVENTIONS = ["fortran", "row-major", "column-major"]


def check_on_device(library, gemm):
    with coala.use(f"prefer:{library}") as run:
        gemm.call_and_check()
    (row,) = run.report().rows
    assert (row["library"], row["device"], row["calls"]) == (library, DEVICES[library], 1), row
    assert row["operation"] == f"{gemm.precision}gemm"
    read = gemm.a.nbytes + gemm.b.nbytes + (gemm.c.nbytes if gemm.beta else 0)
    assert (row["bytes_to_device"], row["bytes_to_host"]) == (read, gemm.c.nbytes)


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize("precision", "sdcz")
def test_every_transpose(device_library, precision, convention):
    for transa, transb in itertools.product("NTC", "ntc"):
        settings = {"alpha": 0.75 - 0.5j, "beta": -1.25 + 2j, "padding": (1, 2, 3)}
        check_on_device(device_library, Gemm(precision, convention, transa, transb, **settings))


sides = st.integers(1, 70) | st.integers(100, 400)
gemms = st.builds(
    Gemm,
    precision=st.sampled_from("sdcz"),
    convention=st.sampled_from(CONVENTIONS),
    transa=st.sampled_from("NTC"),
    transb=st.sampled_from("NTC"),
    m=sides,
    n=sides,
    k=sides,
    alpha=st.sampled_from([1, -2.5, 0.5 + 1j]),
    beta=st.sampled_from([0, -0.0, 1, 1j, -0.5 + 0.25j]),
    padding=st.tuples(*[st.sampled_from([0, 1, 37])] * 3),
)


@settings(max_examples=60)
@given(gemms)
def test_any_call(device_library, gemm):
    check_on_device(device_library, gemm)


@pytest.mark.parametrize(
    "shape", [(1500, 1100, 3), (700_001, 2, 2), (2, 300_001, 3), (3, 2, 400_001)], ids=str
)
@pytest.mark.parametrize("padding", [0, 5])
def test_operands_of_many_panels(device_library, shape, padding):
    """Panels end inside columns, span many, or are shorter than one."""
    m, n, k = shape
    check_on_device(device_library, Gemm(m=m, n=n, k=k, beta=2, padding=(padding,) * 3))


@pytest.mark.parametrize(("precision", "side"), [*((p, 48) for p in "sdcz"), ("d", 1000)])
def test_beta_zero_reads_no_nan(device_library, precision, side):
    """Neither from C, nor from the buffers. CLBlast has another kernel for large products."""
    sizes = {"m": side, "n": side + 1, "k": side}
    poison = Gemm(precision, beta=1, **sizes)
    for matrix in (poison.a, poison.b, poison.c):
        matrix[...] = np.nan
    with coala.use(f"prefer:{device_library}"):
        poison.call()
    assert np.isnan(poison.c).all()
    gemm = Gemm(precision, **sizes)
    gemm.c[...] = np.nan
    check_on_device(device_library, gemm)


def test_single_precision_is_not_tf32(device_library):
    gemm = Gemm("s", m=512, n=512, k=512)
    expected = gemm.expected()
    check_on_device(device_library, gemm)
    assert np.linalg.norm(gemm.c - expected) / np.linalg.norm(expected) < 2e-6


def test_many_threads_share_a_device(device_library):
    gemms = [Gemm(m=30 + i, n=200 - i, k=64, beta=1) for i in range(64)]
    with coala.use(f"prefer:{device_library}") as run, ThreadPoolExecutor(8) as pool:
        list(pool.map(Gemm.call_and_check, gemms))
    assert calls(run.report().rows, device=DEVICES[device_library]) == 64


def test_output_that_is_also_an_input_stays_with_the_original(device_library):
    gemm = Gemm(m=8, n=8, k=8)
    gemm.storage[2] = gemm.storage[0]
    with coala.use(f"prefer:{device_library}") as run:
        gemm.call()
    assert calls(run.report().rows, device="host", reason="also an input") == 1


def test_no_panel_is_lost_between_threads(device_library):
    """Each round has other values, so a panel that is left behind shows. The sums are exact."""
    generator = np.random.default_rng(0)
    rounds = {"clblast": 60, "cublas": 1500}[device_library]
    a, b = (generator.integers(-9, 9, shape).astype(float) for shape in [(150_000, 8), (8, 8)])
    expected, step, c = np.einsum("ik,kj", a, b), b.sum(axis=0), np.empty_like(a)
    with coala.use(f"prefer:{device_library}") as run:
        for _ in range(rounds):
            a += 1
            expected += step
            assert np.array_equal(np.matmul(a, b, out=c), expected)
    assert calls(run.report().rows, device=DEVICES[device_library]) == rounds


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize("precision", "sdcz")
@pytest.mark.parametrize(("side", "beta"), [(4, 2), (64, 0), (64, 1), (300, -1j)])
def test_alpha_zero_reads_no_input(precision, convention, side, beta):
    """By the default policy and without a trace, so that small calls take their shortest way."""
    gemm = Gemm(precision, convention, "T", "N", side, side + 1, side + 2, alpha=-0.0, beta=beta)
    expected = gemm.beta * gemm.c
    gemm.a[...] = gemm.b[...] = np.nan
    if not gemm.beta:
        gemm.c[...] = np.nan
    gemm.call()
    np.testing.assert_array_equal(gemm.c, expected)
