"""Times lifted loop nests against the same loops from plain clang, in turns, in one process."""

import argparse
import ctypes
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from programs import COALA

from coala.passes.clang import find_clang

SOURCE = Path(__file__).parent / "c" / "nests.c"
NESTS = ("gemm_by_rows", "gemm_by_dots", "syrk_by_dots", "gemv_by_rows", "gemv_by_dots")
SQUARES = (4, 16, 64, 256, 1024)
ROUNDS = 9


def build(compiler, flags, output):
    subprocess.run([*compiler, *flags, "-w", "-shared", "-fPIC", SOURCE, "-o", output], check=True)
    return ctypes.CDLL(output)


def random_shapes(count, rng):
    """Sides from 1 to 16384, log-uniform, for as many multiplications as take a loop 0.1 s."""
    while count:
        shape = [int(side) for side in np.exp2(rng.uniform(0, 14, 3))]
        if np.prod(shape) < 1 << 29 and np.prod(shape) // min(shape) < 1 << 25:
            count -= 1
            yield shape


def speed_up(libraries, nest, shape, rng):
    m, n, k = shape
    n = {"gemv": 1, "syrk": m}.get(nest[:4], n)
    if m * n * k > 1 << 31 or m * n > 1 << 25:
        return None
    a, b = (rng.random(size, np.float32) for size in (m * k, k * n))
    repeats = max(1, 2_000_000 // (m * n * k + 100))
    times, results = [[], []], []
    for _ in range(ROUNDS):
        for library, seconds in zip(libraries, times, strict=True):
            c = np.full(m * n, 1, np.float32)
            operands = [ctypes.c_void_p(each.ctypes.data) for each in (a, b, c)]
            start = time.perf_counter()
            library.repeat(getattr(library, nest), repeats, m, n, k, *operands)
            seconds.append(time.perf_counter() - start)
            results = [*results[-1:], c]
    np.testing.assert_allclose(*results, rtol=1e-2)
    return min(times[0]) / min(times[1]), (m, n, k)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flags", default="-Ofast -falign-loops=64", help="for both compilers")
    parser.add_argument(
        "--shapes", type=int, default=100, help="how many random ones for each nest"
    )
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        plain = build(find_clang(), options.flags.split(), f"{folder}/plain.so")
        ours = build([*COALA, "cc"], options.flags.split(), f"{folder}/ours.so")
    rng = np.random.default_rng(5)
    speed_up((plain, ours), NESTS[0], (512, 512, 512), rng)  # which loads the library

    print("| nest |", *(f"n = {n} |" for n in SQUARES), "random: mean | least | under 0.9 |")
    for nest in NESTS:
        squares = [speed_up((plain, ours), nest, (n, n, n), rng)[0] for n in SQUARES]
        timed = (speed_up((plain, ours), nest, s, rng) for s in random_shapes(options.shapes, rng))
        ratios = sorted(filter(None, timed))
        mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
        slower = [f"{shape}: {ratio:.2f}" for ratio, shape in ratios if ratio < 0.9]
        cells = [f"{ratio:.2f}" for ratio in (*squares, mean, ratios[0][0])]
        print("|", " | ".join([nest, *cells, f"{len(slower)} of {len(ratios)}"]), "|", flush=True)
        print(*slower, sep="; ", file=sys.stderr)


if __name__ == "__main__":
    main()
