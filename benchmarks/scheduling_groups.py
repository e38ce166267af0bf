"""Groups of jobs under each policy, beside the best placement and the best single device.

The devices are open, the inputs are rewritten before each run, and the contestants take turns in a
random order, each once the last one's threads have stopped spinning. Each has an executor of its
own, which learns only from its own runs.
"""

import itertools
import random
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import wait
from statistics import geometric_mean, median
from typing import NamedTuple

import numpy as np

import coala
from coala._executor.machines import Machine
from coala._tables import table
from coala.policies.scheduling import DEFAULT, POLICIES

SIDES = (512, 1024, 2048)
JOBS, FINALISTS = 6, 3
WARMING, FEWEST_ROUNDS, MOST_ROUNDS, SECONDS = 3, 8, 24, 1.5
HOPELESS = 2.5  # times the fastest, after two runs of which a contestant is given up
FIXED = "fixed"
HEADINGS = "best, ms", "one device", "first run", DEFAULT, "of the best", "over one device"


def products(submit, a, b, c, half):
    pairs = [(half, half), (a, b), (a, b[:, :8]), (b, c), (half, c[: len(half)]), (c, a)]
    return [submit(np.matmul, *each) for each in pairs]


def factorisations(submit, a, b, c, half):
    return [
        *(submit(np.linalg.qr, half), submit(np.linalg.solve, a, b), submit(np.fft.rfft2, c)),
        *(submit(np.linalg.inv, b), submit(np.linalg.eigvalsh, half), submit(np.linalg.slogdet, c)),
    ]


def graph(submit, a, b, c, half):
    ab, bc = submit(np.matmul, a, b), submit(np.matmul, b, c)
    spectrum, ordered = submit(np.fft.rfft2, a), submit(np.sort, half)
    return [
        ab,
        bc,
        spectrum,
        ordered,
        submit(np.linalg.solve, ab, bc),
        submit(np.matmul, ordered, half),
    ]


def wait_for_idle_cores():
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.002)
        if time.process_time() - before < 0.001:
            return


class Ran(NamedTuple):
    lane: int
    predicted: float
    seconds: float


class Runner:
    """One executor, which lives for all runs of a group."""

    def __init__(self, policy, runs):
        self.lanes, self.runs = (), runs
        self.names, self.profiled = {}, {}
        POLICIES[FIXED] = lambda: self._place
        self.pool = coala.Executor(policy=policy)
        del POLICIES[FIXED]
        dispatcher = self.pool._dispatcher
        submit, account = dispatcher.submit, dispatcher._account_for

        def numbered(job):
            job.number = next(self._numbers)
            submit(job)

        def noted(job, outcome):
            self.runs[-1][job.number] = Ran(job.lane, job.predicted, outcome.seconds)
            self.names[job.number], self.profiled[job.number] = job.name, job.plain_costs
            account(job, outcome)

        dispatcher.submit, dispatcher._account_for = numbered, noted

    def _place(self, offer):
        lane = self.lanes[offer.job.number]
        return lane if offer.can_run[lane] else 0

    def run(self, group, inputs, lanes=(), *, checks=False):
        self.lanes, self._numbers = lanes, itertools.count()
        self.runs.append({})
        wait_for_idle_cores()
        for each in inputs:
            np.negative(each, out=each)
        start = time.perf_counter()
        futures = group(self.pool.submit, *inputs)
        wait(futures)
        seconds = time.perf_counter() - start
        results = [each.result() for each in futures]
        if checks:
            check(group, inputs, results)
        return seconds

    def seconds(self, job, lane):
        return [run[job].seconds for run in self.runs if run[job].lane == lane]


def check(group, inputs, results):
    """Up to the signs that a factorisation is free to choose."""
    expected = group(lambda function, *arguments: function(*arguments), *inputs)
    for pair in zip(results, expected, strict=True):
        for a, b in zip(*(x if isinstance(x, tuple) else [x] for x in pair), strict=True):
            assert np.max(abs(abs(a) - abs(b))) <= 1e-6 * np.max(abs(b))


def search(fixed, group, inputs, lanes):
    """The fastest few of all placements, and those on one device as far as it can take the jobs.

    One is not run if one lane's jobs alone, at the least time that each has ever taken there,
    already take longer than the best so far.
    """
    times = {}

    def run(placement):
        seconds = fixed.run(group, inputs, placement)
        placement = tuple(fixed.runs[-1][job].lane for job in range(JOBS))
        times[placement] = min(seconds, times.get(placement, seconds))
        return placement

    def bound(placement):
        loads = Counter()
        for job, lane in enumerate(placement):
            loads[lane] += min(fixed.seconds(job, lane))
        return max(loads.values())

    singles = list({run((lane,) * JOBS) for lane in [*lanes, *lanes[1:]] * 2})
    choices = [{placement[job] for placement in singles} for job in range(JOBS)]
    for placement in sorted(itertools.product(*choices), key=bound):
        if bound(placement) < min(times.values()):
            run(placement)
    return sorted(times, key=times.get)[:FINALISTS], singles, len(times)


def take_turns(contestants, group, inputs):
    """The seconds of each one's runs. Short ones get more of them."""
    times, left, start = defaultdict(list), list(contestants), time.perf_counter()
    for number in range(MOST_ROUNDS):
        if number >= FEWEST_ROUNDS and time.perf_counter() > start + SECONDS:
            break
        for name in random.Random(number).sample(left, len(left)):
            runner, placement = contestants[name]
            times[name].append(runner.run(group, inputs, placement))
        if number:
            limit = HOPELESS * min(map(min, times.values()))
            left = [name for name in left if name == DEFAULT or min(times[name]) < limit]
    return times


def milliseconds(times):
    return f"{median(times) * 1e3:.2f}" if times else "-"


def print_jobs(title, fixed, default, best, devices):
    rows = []
    for job in range(JOBS):
        (costs,), runs = fixed.profiled[job].values(), [run[job] for run in default.runs]
        row = [fixed.names[job]]
        for lane, device in devices.items():
            profiled = [costs[device].seconds] if device in costs else []
            row.append(f"{milliseconds(profiled)} / {milliseconds(fixed.seconds(job, lane))}")
        row += [str(best[job]), "".join(str(each.lane) for each in runs)]
        predicted, measured = zip(*(each[1:] for each in runs[WARMING:]), strict=True)
        rows.append([*row, f"{milliseconds(predicted)} / {milliseconds(measured)}"])
    headings = [f">{lane} is {device}" for lane, device in devices.items()]
    print(table([title, *headings, ">best", "the default's runs", ">its times"], rows))


def race(group, side, devices):
    generator = np.random.default_rng(side)
    inputs = [
        generator.normal(size=(n, n)) + n**0.5 * 4 * np.eye(n)
        for n in (side, side, side, side // 2)
    ]
    fixed = Runner(FIXED, [])
    finalists, singles, tried = search(fixed, group, inputs, list(devices))
    runners = {policy: Runner(policy, []) for policy in POLICIES}
    contestants = {each: (Runner(FIXED, fixed.runs), each) for each in {*finalists, *singles}}
    contestants |= {policy: (runner, ()) for policy, runner in runners.items()}
    times = take_turns(contestants, group, inputs)
    warm = {name: median(each[WARMING:] or [min(each)]) for name, each in times.items()}
    winner = min(finalists + singles, key=warm.get)
    best, single = warm[winner], min(warm[each] for each in singles)
    print_jobs(f"{group.__name__} of {side}", fixed, runners[DEFAULT], winner, devices)
    figures = [
        *(milliseconds([each]) for each in (best, single, times[DEFAULT][0], warm[DEFAULT])),
        *(f"{best / warm[DEFAULT]:.0%}", f"{single / warm[DEFAULT]:.2f}x"),
    ]
    print(*map(" ".join, zip(HEADINGS, figures, strict=True)), sep="; ", end="\n\n")
    runners[DEFAULT].run(group, inputs, checks=True)
    for runner, _ in (fixed, ()), *contestants.values():
        runner.pool.shutdown()
    return [group.__name__, str(side), str(tried), *figures], {p: best / warm[p] for p in runners}


def main(options):
    machine = Machine.here()
    devices = {0: "host"} | dict(enumerate(machine.devices[1:], machine.host_lanes))
    if len(devices) < 2:
        sys.exit("This machine's profile has no device, so there is no choice. See: coala info")
    print("Each job's times are predicted / measured, in ms.\n")
    results = [
        race(group, round(side * options.scale), devices)
        for side in SIDES
        for group in (products, factorisations, graph)
    ]
    headings = ["group", *(f">{each}" for each in ("n", "placements run", *HEADINGS))]
    print(table(headings, [row for row, _ in results]), end="\n\n")
    shares = {policy: [each[policy] for _, each in results] for policy in POLICIES}
    rows = [
        [policy, f"{geometric_mean(each):.0%}", f"{min(each):.0%}"]
        for policy, each in shares.items()
    ]
    print(table(["of the best placement's speed", ">mean", ">least"], rows))
