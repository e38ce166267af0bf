"""Measures residency, stacks, tiles and the pool on a GPU. Run `coala calibrate` first.

docs/performance.md says what each part measures. `fork` has to come first.
"""

import json
import os
import subprocess
import time
import warnings
from contextlib import nullcontext
from pathlib import Path
from statistics import median

import numpy as np
from parts import run_parts
from products import check, generator, open_device, operand, timed
from programs import COALA
from timers import CoalaTimer, print_times, race, warm_call

import coala
from coala._tables import amount, table

ROUNDS = 7
SIDE, PRODUCTS = 8192, 200
STACKS = ((16384, 32), (1024, 128), (64, 512))  # matrices, and their side
CALLS, SHORTEST_SIDE, LONGEST_SIDE, LONGEST_INNER_SIDE = 10_000, 16, 8192, 256
RING_BYTES = 32 << 20
FORKED_SIDE = 6688  # three such matrices are a gibibyte


def time_vectors():
    a, xs = operand(SIDE, SIDE), operand(PRODUCTS, SIDE)
    start = time.perf_counter()
    ys = [a @ x for x in xs]
    seconds = time.perf_counter() - start
    check(a, xs.T, np.array(ys).T)
    return seconds


def vectors(_options):
    """Each round has a new matrix, and the first also has to load gemv's kernel."""
    open_device("cublas")
    rounds = []
    for _ in range(ROUNDS):
        plain = time_vectors()
        coala.install("fastest")
        rounds.append((plain, time_vectors()))
        coala.uninstall()
    with coala.use("fastest") as run:
        time_vectors()
    print(run.report())
    named = {f"round {number}": times for number, times in enumerate(rounds, 1)}
    named["median"] = map(median, zip(*rounds, strict=True))
    rows = [
        [name, f"{plain * 1e3:.0f}", f"{own * 1e3:.1f}", f"{plain / own:.1f}x"]
        for name, (plain, own) in named.items()
    ]
    print(table([f"{PRODUCTS} products, ms", ">plain", ">COALA", ">faster"], rows))


def stacks(_options):
    open_device("cublas")
    rows = []
    for count, side in STACKS:
        with coala.use("fastest"):
            a, b = operand(count, side, side), operand(count, side, side)
        rounds = []
        for _ in range(ROUNDS):
            plain = timed(np.matmul, a, b)
            with coala.use("fastest") as run:
                rounds.append((plain, timed(np.matmul, a, b)))
        times = [*map(median, zip(*rounds, strict=True)), rounds[0][1]]
        rows.append(
            [
                f"{count} of {side} x {side}",
                *(f"{each * 1e3:.1f}" for each in times),
                run.report().rows[0]["device"],
            ]
        )
    print(table(["a @ b, ms", ">plain", ">COALA", ">its first", "on"], rows))


def limit(options):
    program, quarter = options.programs["timer-coala"], 3 * SIDE * SIDE * 8 // 4
    timers = {
        "no limit": CoalaTimer(program),
        f"in {quarter >> 20} MiB": CoalaTimer(program, COALA_DEVICE_MEMORY=str(quarter)),
    }
    print_times("a call", race(timers, [SIDE]), warm_call, beside="no limit")


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def growth(_options):
    """What the process holds between calls, when the program itself holds no array."""
    bound = json.loads(subprocess.check_output([*COALA, "info", "--json"]))["memory"]
    open_device("cublas")
    highest = [LONGEST_SIDE, LONGEST_SIDE, LONGEST_INNER_SIDE]
    shapes = np.exp(generator.uniform(np.log(SHORTEST_SIDE), np.log(highest), (CALLS, 3)))
    start, held = resident_bytes(), []
    with coala.use("prefer:cublas") as run:
        for number, (m, n, k) in enumerate(shapes.astype(int).tolist()):
            c = (np.zeros((m, k)) + number) @ np.full((k, n), 0.5)
            assert c[0, 0] == c[m // 2, n // 2] == c[-1, -1] == number * k / 2
            del c
            held.append(resident_bytes() - start)
    assert sum(row["calls"] for row in run.report().rows if row["device"] != "host") == CALLS
    peaks = ", ".join(amount(int(part.max()), "B") for part in np.split(np.array(held), 5))
    print(f"Extra memory at its peak, in each fifth of {CALLS} calls: {peaks}")
    print(f"The pool's limit here: {amount(bound['pool_idle_limit'], 'B')}")
    assert max(held) < bound["pool_idle_limit"] + RING_BYTES
    time.sleep(11)
    print(f"After 11 s without a call: {(resident_bytes() - start) / 1e6:.0f} MB")


def time_fork():
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # of the threads
        if os.fork() == 0:
            os._exit(0)
    seconds = time.perf_counter() - start
    os.wait()
    return seconds


def fork(_options):
    """Each fork follows three products, which pin the pool's arrays again."""

    def times(policy, *, is_pooled):
        with coala.use(policy) if is_pooled else nullcontext():
            a, b, c = (operand(FORKED_SIDE, FORKED_SIDE) for _ in range(3))
        rounds = []
        for _ in range(3):
            with coala.use(policy):
                for _ in range(1 if policy == "host" else 3):
                    timed(lambda a, b: np.matmul(a, b, out=c), a, b, checked=False)
            rounds.append((time_fork(), time_fork()))
        check(a, b, c)
        return [f"{median(each) * 1e3:.1f}" for each in zip(*rounds, strict=True)]

    rows = [["no device", *times("host", is_pooled=False)]]
    rows += [["CUDA open, ordinary arrays", *times("prefer:cublas", is_pooled=False)]]
    rows += [["CUDA open, pinned arrays of the pool", *times("prefer:cublas", is_pooled=True)]]
    print(table(["with 1 GiB of arrays, ms", ">a fork", ">the next"], rows))


if __name__ == "__main__":
    run_parts(__doc__, {part.__name__: part for part in (vectors, stacks, limit, growth, fork)})
