"""A hundred jobs on a Dask cluster of unequal workers, under each policy and under Dask's own.

The workers are processes on this machine, each on cores of its own. The inputs are on every worker
before the clock starts, are rewritten before each run, and the results stay where they are made.
Each run has a new executor. Under Dask's own placement the workers have the plug-in too, so the
first uses its GPU.
"""

import gc
import operator
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from programs import COALA

import coala
from coala import _profile
from coala._tables import table
from coala.policies.scheduling import DEFAULT, POLICIES

JOBS, ROUNDS = 100, 3
OPERATIONS = "dgemm", "dgesv"
DASKS = "Dask's own"
RIVALS = [DEFAULT, "fastest-device", DASKS, "round-robin", "least-connections"]
HOPELESS = 2.5  # times the default's time, beyond which a rival gets only one run
LIGHT = [(np.matmul, 768), (np.linalg.solve, 512), (np.linalg.inv, 512)]
HEAVY = [(np.matmul, 2048), (np.linalg.solve, 1536), (np.linalg.inv, 1536)]
WORKLOADS = {"light": LIGHT, "heavy": HEAVY, "mixed": LIGHT + HEAVY}
ARRAY_SIDE, ARRAY_CHUNK = 6144, 3072


def lacking(home):
    """The operations for which a worker has no model on its host, or on a GPU that it has."""
    models = [model for path in home.glob("*.profile") for model in _profile.load(path).models]
    devices = {"host", *(each.device for each in models if each.device.startswith("cuda"))}
    found = {(each.operation, each.device) for each in models}
    return [name for name in OPERATIONS if any((name, each) not in found for each in devices)]


def calibrate(start, homes, seconds):
    """All at once. A short calibration may not reach everything, and then gets more time."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    for _ in range(2):
        processes = [
            start(number, *COALA, "calibrate", f"--seconds={seconds}", *names, **pipes)
            for number, home in enumerate(homes)
            if (names := lacking(home))
        ]
        for process in processes:
            lines = process.communicate()[0].splitlines()
            wanted = [line for line in lines if line.startswith(("operation", *OPERATIONS))]
            print(*(lines if process.returncode else wanted), sep="\n", end="\n\n")
    for number, names in enumerate(map(lacking, homes)):
        if names:
            print(f"Worker {number} lacks a model of", *names, "(see --calibration-seconds)")


@contextmanager
def cluster(cores, calibration_seconds):
    from distributed import Client, LocalCluster

    cpus = iter(sorted(os.sched_getaffinity(0)))
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        scheduler = stack.enter_context(
            LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None)
        )
        workers = []
        for number, count in enumerate(cores):
            own = list(islice(cpus, count))
            assert len(own) == count, "there are too few cores for --cores"
            variables = {"COALA_HOME": f"{folder}/{number}", "OPENBLAS_NUM_THREADS": str(count)}
            variables["DASK_LOGGING__DISTRIBUTED"] = "error"
            if number:
                variables |= {"CUDA_VISIBLE_DEVICES": "", "OCL_ICD_VENDORS": folder}
            workers.append((["taskset", "-c", ",".join(map(str, own))], os.environ | variables))

        def start(number, *command, **pipes):
            pin, variables = workers[number]
            process = subprocess.Popen([*pin, *command], env=variables, text=True, **pipes)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        settings = (
            "--nthreads=1",
            "--no-nanny",
            "--no-dashboard",
            "--memory-limit=0",
            "--host=127.0.0.1",
            "--death-timeout=10",
        )
        # The workers start meanwhile. They read no profile until they have the plug-in.
        command = sys.executable, "-Pm", "dask", "worker", scheduler.scheduler_address, *settings
        for number in range(len(cores)):
            start(number, *command, f"--name={number}")
        calibrate(start, [Path(each["COALA_HOME"]) for _, each in workers], calibration_seconds)
        client = stack.enter_context(Client(scheduler))
        client.wait_for_workers(len(cores), timeout=30)
        client.register_plugin(coala.DaskPlugin())
        yield client


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of the client and the scheduler."""
    report: object
    jobs: dict
    """By sort and lane: the seconds that each was predicted to take, and took."""


class Workload:
    def __init__(self, client, kinds, scale):
        self.client, self.sign = client, 1
        generator, local, remote = np.random.default_rng(0), {}, {}
        for side in {side for _, side in kinds}:
            n = round(side * scale)
            local[side] = [generator.normal(size=(n, n)) + 4 * n**0.5 * np.eye(n) for _ in range(2)]
            remote[side] = client.scatter(local[side], broadcast=True, hash=False)
        self.inputs = [each for pair in remote.values() for each in pair]
        chosen = [kinds[i % len(kinds)] for i in range(JOBS)]
        random.Random(0).shuffle(chosen)
        self.jobs, here = (
            [(f, inputs[side][: 1 if f is np.linalg.inv else 2]) for f, side in chosen]
            for inputs in (remote, local)
        )
        self.last_rows = here[-1][0](*here[-1][1])[-2:]
        workers = client.scheduler_info(n_workers=-1)["workers"]
        self.names = {address: each["name"] for address, each in workers.items()}

    def _timed(self, submit, wait, count):
        def negate(keys, dask_worker):
            for key in keys:
                np.negative(dask_worker.data[key], out=dask_worker.data[key])

        self.client.run(negate, [each.key for each in self.inputs])
        self.sign = -self.sign
        start, cpu = time.perf_counter(), time.process_time()
        futures = [submit(function, *arguments) for function, arguments in self.jobs[-count:]]
        wait(futures)
        times = time.perf_counter() - start, time.process_time() - cpu
        assert not (errors := [each.exception() for each in futures if has_failed(each)]), errors
        rows = submit(operator.getitem, futures[-1], slice(-2, None)).result()
        expected = self.last_rows * self.sign ** len(self.jobs[-1][1])
        np.testing.assert_allclose(rows, expected, atol=1e-8 * np.max(abs(expected)))
        return times

    def run(self, policy, count=JOBS):
        import distributed

        gc.collect()
        for _ in range(50):  # until the last run's results have been freed
            if len(self.client.who_has()) <= len(self.inputs):
                break
            time.sleep(0.02)
        if policy == DASKS:
            submit = partial(self.client.submit, pure=False)
            return Run(*self._timed(submit, distributed.wait, count), None, {})
        jobs = defaultdict(list)
        with coala.Executor(self.client, policy=policy) as pool:
            dispatcher, reports = pool._dispatcher, []
            account = dispatcher._account_for

            def noted(job, outcome):
                if job.steps:
                    lane = dispatcher._board.lanes[job.lane]
                    where = f"{self.names[lane.worker]} {lane.device}"
                    if outcome.worker != lane.worker:
                        where += f", moved to {self.names.get(outcome.worker)}"
                    sort = f"{job.name} {job.seen[0].shape[0]}"
                    profiled = job.plain_costs[lane.machine][lane.device].seconds
                    jobs[sort, where].append((profiled, job.predicted, outcome.seconds))
                account(job, outcome)

            def wait_and_report(futures):
                wait(futures)
                reports.append(pool.report())

            dispatcher._account_for = noted
            times = self._timed(pool.submit, wait_and_report, count)
        return Run(*times, reports[0], jobs)

    def in_use(self, report):
        rows = sorted(report.devices, key=lambda row: self.names[row["worker"]])
        return "  ".join(f"{row['jobs']}: {row['utilisation']:.0%}" for row in rows)


def has_failed(future):
    """Asking one of Dask's for its exception takes a while."""
    return future.status != "finished" if hasattr(future, "status") else future.exception()


def print_jobs(title, run):
    rows = []
    for key, times in sorted(run.jobs.items()):
        figures = *np.median(times, axis=0), max(each[-1] for each in times)
        rows.append([*key, str(len(times)), *(f"{each * 1e3:.1f}" for each in figures)])
    headings = ">jobs", ">profiled, ms", ">predicted", ">measured", ">longest"
    print(table([f"{title}, in {run.seconds:.3f} s", "lane", *headings], rows), end="\n\n")


def print_runs(name, workload, runs):
    seconds = {policy: median(run.seconds for run in some) for policy, some in runs.items()}
    rows = []
    for policy, some in runs.items():
        report = some[-1].report
        rows.append(
            [
                *(policy, f"{seconds[policy]:.3f}", f"{seconds[policy] / seconds[DEFAULT]:.2f}x"),
                " ".join(f"{run.seconds:.2f}" for run in some),
                f"{median(run.cpu_seconds for run in some) / JOBS * 1e3:.1f}",
                *([f"{report.mean_imbalance:.3f}", workload.in_use(report)] if report else "--"),
            ]
        )
    headings = ">s", ">of the default's", "runs", ">CPU ms a job", ">imbalance, s"
    print(table([name, *headings, "each lane's jobs and use"], rows), end="\n\n")


def compare_rivals(client, scale):
    """Returns the default's runs of each workload."""
    defaults = {}
    for number, (name, kinds) in enumerate(WORKLOADS.items()):
        workload = Workload(client, kinds, scale)
        if not number:
            print_jobs(f"{name}, from cold", workload.run(DEFAULT))
        for policy in "no-cpu", "round-robin":  # so that every lane has met every sort of job
            workload.run(policy, count=12)
        own = defaultdict(list)
        for _ in range(ROUNDS):
            for policy in RIVALS:
                if not own[policy] or own[policy][0].seconds < HOPELESS * own[DEFAULT][0].seconds:
                    own[policy].append(workload.run(policy))
        print_jobs(f"{name}, under {DEFAULT}", own[DEFAULT][-1])
        print_runs(name, workload, own)
        defaults[name] = own[DEFAULT]
        del workload
    return defaults


def compare_others(client, scale, defaults):
    for name, kinds in reversed(WORKLOADS.items()):
        workload = Workload(client, kinds, scale)
        others = {policy: [workload.run(policy)] for policy in POLICIES if policy not in RIVALS}
        print_runs(name, workload, {DEFAULT: defaults[name]} | others)
        del workload


def compare_arrays(client, scale):
    import dask.array

    side, chunk, times = (
        round(ARRAY_SIDE * scale),
        round(ARRAY_CHUNK * scale),
        {"host": [], "fastest": []},
    )
    for seed in range(3):
        for policy, each in times.items():
            client.register_plugin(coala.DaskPlugin(policy))
            a = dask.array.random.default_rng(seed).random((side, side), chunks=chunk).persist()
            expected = (a.sum(axis=0) * a.sum(axis=1)).sum().compute()
            start = time.perf_counter()
            total = (a @ a).sum().compute()
            each.append(time.perf_counter() - start)
            np.testing.assert_allclose(total, expected)
    rows = [[policy, f"{each[0]:.2f}", f"{median(each[1:]):.2f}"] for policy, each in times.items()]
    print(
        table(
            [f"a dask.array product of {side}, with the plug-in's policy", ">first, s", ">later"],
            rows,
        )
    )


def main(options):
    with cluster(options.cores, options.calibration_seconds) as client:
        gc.freeze()  # for quick collections between runs
        client.amm.stop()  # or Dask would drop all copies of an input but one
        defaults = compare_rivals(client, options.scale)
        compare_arrays(client, options.scale)
        print()
        compare_others(client, options.scale, defaults)
