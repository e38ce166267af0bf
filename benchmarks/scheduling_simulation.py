"""A simulation: how long a decision takes among a thousand made-up devices. No job is run."""

import time
from statistics import median, quantiles
from types import SimpleNamespace

import numpy as np

from coala._executor.board import Lane
from coala._executor.costs import Estimator
from coala._executor.jobs import Job
from coala._executor.known import Described, steps_of
from coala._executor.machines import Machine, interned
from coala._executor.moving import board_class
from coala._tables import table
from coala.policies.scheduling import POLICIES

DEVICES, KINDS, JOBS = 1000, 8, 3000


def decisions(policy):
    """The seconds of each: predicting the job on every device, choosing one, and booking it."""
    generator, profile = np.random.default_rng(0), Machine.here().profile_bytes
    network = generator.uniform(0, 0.01, DEVICES)
    estimator = Estimator(SimpleNamespace(resident=lambda _: {}, network_seconds=lambda _: network))
    board = board_class(policy)(POLICIES[policy](), [], estimator)
    machines = [interned(Machine(profile, 1 + kind, 1)) for kind in range(KINDS)]
    board.add([Lane(f"worker {i}", "host", 0, machines[i % KINDS]) for i in range(DEVICES)])
    estimator.take_stock(board.lanes)
    for side in generator.choice(range(256, 4096, 32), JOBS).tolist():
        arrays = [Described((side, side), np.dtype(float), 8 * side**2)] * 2
        job = Job(np.matmul, arrays, {}, "", seen=arrays)
        start = time.perf_counter()
        job.steps = steps_of(np.matmul, arrays, {})
        assert board.offer(job)
        yield time.perf_counter() - start


def main(options):
    rows = []
    for policy in POLICIES:
        times = list(decisions(policy))
        rows.append(
            [
                policy,
                *(f"{each * 1e6:.0f}" for each in (median(times), quantiles(times, n=100)[-1])),
            ]
        )
    title = f"simulated: {DEVICES} devices of {KINDS} kinds"
    print(table([title, ">a decision, us", ">99th percentile"], rows))
