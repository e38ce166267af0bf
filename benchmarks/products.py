"""Times numpy's products in this process."""

import time

import numpy as np

import coala

generator = np.random.default_rng(20261225)


def rewrite(a, b):
    a *= -1
    b *= -1 - 2**-20  # so that no two products are the same


def check(a, b, c):
    """C x against A (B x), by einsum, which calls no BLAS and wakes no pool of threads."""
    x = generator.standard_normal(b.shape[-1])
    expected = np.einsum("...ij,...j", a, np.einsum("...ij,j", b, x))
    error = abs(np.einsum("...ij,j", c, x) - expected).max() / abs(expected).max()
    assert error < 1e-11, f"wrong result for {a.shape} by {b.shape}"


def timed(multiply, a, b, *, checked=True):
    rewrite(a, b)
    start = time.perf_counter()
    c = multiply(a, b)
    seconds = time.perf_counter() - start
    if checked:
        check(a, b, c)
    return seconds


def operand(*shape):
    return generator.random(shape) - 0.5


def routine_of(run):
    """The library that did most of a run's calls; "host" for the program's own."""
    row = max(run.report().rows, key=lambda row: row["calls"])
    return "host" if row["device"] == "host" else row["library"]


def open_device(library):
    with coala.use(f"prefer:{library}") as run:
        for side in (64, 2048):
            operand(side, side) @ operand(side, side)
    assert routine_of(run) == library, run.report()
    return run.report().rows[0]["device"]
