"""Times numpy's products in this process."""

import time

import numpy as np

import coala

generator = np.random.default_rng(20261225)


def timed(multiply, a, b, *, checked=True):
    """Rewrites the inputs, then times one product, and checks it against A (B x)."""
    a *= -1
    b *= -1 - 2**-20  # so that no two products are the same
    start = time.perf_counter()
    c = multiply(a, b)
    seconds = time.perf_counter() - start
    if checked:
        # By einsum, which calls no BLAS: it is independent, and wakes no pool of threads.
        x = generator.standard_normal(b.shape[1])
        expected = np.einsum("ij,j", a, np.einsum("ij,j", b, x))
        error = np.linalg.norm(np.einsum("ij,j", c, x) - expected) / np.linalg.norm(expected)
        assert error < 1e-11, f"wrong result for {a.shape} by {b.shape}"
    return seconds


def operand(rows, columns):
    return generator.random((rows, columns)) - 0.5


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
