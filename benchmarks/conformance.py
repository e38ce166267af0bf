"""Runs Netlib's testers and tests of numpy's and scipy's, plain and under a policy.

Exits with 1 if a result differs or the policy's library took no call, and with 2 if time ran out
first. The part `lapack` has the testers of the operations that COALA takes, and `lapack-rest` all
the others. `numpy` and `scipy` have the tests of their linalg, and `numpy-fft` and `scipy-fft`
those of their transforms. `fftw-bench` runs FFTW's verifier, and `programs` Debian's Octave, R and
HPCC.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from programs import COALA
from suites import PARTS, Results

LINE = "{:<42} {:>13} {:>13} {:>10} {:>10} {:>7}  {}"
SAME, DIFFERS, UNFINISHED = "same", "DIFFERS", "out of time"


@dataclass(frozen=True)
class Run:
    status: int | None  # None if time ran out
    results: Results
    seconds: float


def run(job, launcher, folder, deadline):
    folder.mkdir(parents=True)
    start = time.monotonic()
    if start >= deadline:
        return Run(None, Results([], []), 0)
    (folder / "input").write_text(job.stdin)
    with (folder / "input").open() as stdin, (folder / "printed.out").open("w") as output:
        process = subprocess.Popen(
            [*launcher, *job.command],
            stdin=stdin,
            stdout=output,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=os.environ | job.variables,
            process_group=0,
        )
    try:
        status = process.wait(deadline - start)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        status = None
    # Some testers write to a file of their own.
    text = "".join(path.read_text(errors="replace") for path in sorted(folder.glob("*.out")))
    return Run(status, job.results(text), time.monotonic() - start)


def differences(plain, ours):
    known = set(plain.results.failures)
    lines = [line for line in ours.results.failures if line not in known]
    if ours.status is None or plain.status is None or lines:
        return lines
    if not plain.results.passes and not plain.results.failures and plain.status:
        return [f"it does not run without COALA either: status {plain.status}"]
    if ours.status not in (0, plain.status):
        return [f"it ended with status {ours.status}"]
    missing = len(plain.results.passes) - len(ours.results.passes)
    return [f"{missing} passes are missing"] if missing > 0 else []


def calls_in(trace):
    """Those that ran as the policy asked, by operation, and the others by reason."""
    taken, left = Counter(), Counter()
    report = subprocess.run([*COALA, "report", trace, "--json"], capture_output=True)
    for row in json.loads(report.stdout)["rows"] if report.returncode == 0 else []:
        if row["reason"].startswith("the policy is") or row["device"] != "host":
            taken[row["operation"]] += row["calls"]
        else:
            left[row["reason"]] += row["calls"]
    return taken, left


def compare(job, options, deadline):
    folder = options.output / job.name.replace(" ", "-")
    trace = folder / "trace"
    deadline = min(deadline, time.monotonic() + options.seconds_each)
    plain = run(job, [], folder / "plain", deadline)
    launcher = [*COALA, "run", "--policy", options.policy, "--trace", trace]
    ours = run(job, launcher, folder / "coala", deadline)
    taken, left = calls_in(trace) if trace.exists() else (Counter(), Counter())
    lines = differences(plain, ours)
    verdict = DIFFERS if lines else UNFINISHED if None in (plain.status, ours.status) else SAME
    counts = [f"{len(each.results.passes)}/{len(each.results.failures)}" for each in (plain, ours)]
    row = LINE.format(
        job.name, *counts, taken.total(), left.total(), f"{ours.seconds:.1f}", verdict
    )
    if len(lines) > options.lines:
        lines[options.lines :] = [f"and {len(lines) - options.lines} more"]
    if ours.seconds:
        print("\n    ".join([row, *lines]), flush=True)
    return verdict if ours.seconds else "not started", taken, left


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="+", choices=PARTS)
    add("--policy", required=True, help="such as prefer:cublas")
    add("--precisions", default="dszc", help="of Netlib's testers")
    add("--only", default="", metavar="PATTERN", help="the jobs whose names match")
    add("--largest", type=int, metavar="N", help="shortens the inputs, to three sizes up to N")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="how many run at once")
    add("--seconds", type=float, default=1e6, help="the time limit for all")
    add("--seconds-each", type=float, default=1e6, help="the time limit for one job")
    add("--lines", type=int, default=8, help="how many differences to print for each job")
    add("--output", type=Path, help="a new folder that keeps each job's output and trace")
    add("--fftw-bench", type=Path, metavar="PATH", help="FFTW's tests/bench")
    libraries = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "")
    add("--testers", type=Path, default=libraries, help="the folder that has blas/ and lapack/")
    return parser.parse_args()


def main():
    options = parse_options()
    deadline = time.monotonic() + options.seconds
    options.testers = options.testers.resolve()
    jobs = [job for part in options.parts for job in PARTS[part](options)]
    jobs = [job for job in jobs if re.search(options.only, job.name)]
    if not jobs:
        sys.exit(f"No job's name matches {options.only}")
    print(LINE.format("passed/failed", "plain", "with COALA", "taken", "left", "seconds", ""))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        options.output = (options.output or Path(scratch)).resolve()
        outcomes = pool.map(lambda job: compare(job, options, deadline), jobs)
        verdicts, taken, left = zip(*outcomes, strict=True)
    taken, left, verdicts = sum(taken, Counter()), sum(left, Counter()), Counter(verdicts)
    print(f"\nTaken by {options.policy}:", ", ".join(f"{n} {x}" for x, n in taken.most_common()))
    print("Left to the original:", *(f"{n:>10}  {x}" for x, n in left.most_common(12)), sep="\n")
    print("Jobs:", ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    if not taken and not verdicts[DIFFERS]:
        sys.exit(f"Nothing was compared: {options.policy} took no call.")
    return 1 if verdicts[DIFFERS] else 0 if verdicts[SAME] == len(jobs) else 2


if __name__ == "__main__":
    sys.exit(main())
