"""Times four ordinary numpy programs from start to exit: plain, under COALA, and ported to CuPy.

Run `coala calibrate` first. Without an NVIDIA GPU the sizes are smaller, and there is no CuPy.
"""

import argparse
import os
import select
import signal
import subprocess
import sys
import time
from math import inf
from pathlib import Path
from statistics import median

import numpy as np
from parts import describe_machine
from programs import COALA

from coala._runtime import profile_in_use
from coala._tables import table

FOLDER = Path(__file__).with_name("numpy_programs")
HAS_GPU = Path("/dev/nvidiactl").exists()
# The arguments with a GPU, and without.
PROGRAMS = {
    "perceptron": ((4096, 4096, 12), (1024, 1024, 40)),
    "gradients": ((12000, 1800), (6000, 1100)),
    "svd": ((54000, 34600), (16000, 10000)),
    "small": ((400_000,), (400_000,)),
}
# Conjugate gradients magnify rounding.
TOLERANCES = {"gradients": 1e-2}
TURN_SECONDS = 0.05
CUPY_PATIENCE = 2  # times the plain run, after which it is stopped


def timed(command, timeout=None):
    start = time.perf_counter()
    printed = subprocess.check_output(list(map(str, command)), timeout=timeout)
    return time.perf_counter() - start, np.array(printed.split(), float)


def in_turns(commands):
    """Each one's seconds, when they take short turns and so meet the same disturbances."""
    spent, processes = [0.0] * len(commands), [None] * len(commands)
    while any(not process or process.returncode is None for process in processes):
        for i, command in enumerate(commands):
            if processes[i] and processes[i].returncode is not None:
                continue
            start = time.perf_counter()
            process = processes[i] = processes[i] or subprocess.Popen(
                list(map(str, command)), stdout=subprocess.PIPE
            )
            os.kill(process.pid, signal.SIGCONT)
            if select.select([ending := os.pidfd_open(process.pid)], [], [], TURN_SECONDS)[0]:
                assert process.wait() == 0
            else:
                os.kill(process.pid, signal.SIGSTOP)
            spent[i] += time.perf_counter() - start
            os.close(ending)
    return spent, [np.array(process.stdout.read().split(), float) for process in processes]


def race_in_turns(name, rounds):
    script = [FOLDER / f"{name}.py", *PROGRAMS[name][not HAS_GPU]]
    times = []
    for _ in range(rounds):
        spent, printed = in_turns([[sys.executable, *script], [*COALA, "run", *script]])
        np.testing.assert_allclose(*printed, TOLERANCES.get(name, 1e-8))
        times.append(spent)
    changes = sorted(own / plain - 1 for plain, own in times)
    medians = (f"{median(each):.2f}" for each in zip(*times, strict=True))
    return [name, *medians, f"{median(changes):+.1%}", f"{changes[0]:+.1%} to {changes[-1]:+.1%}"]


def race(name, rounds, *, shows_report):
    arguments = PROGRAMS[name][not HAS_GPU]
    script = [FOLDER / f"{name}.py", *arguments]
    commands = {"plain": [sys.executable, *script], "COALA": [*COALA, "run", *script]}
    if HAS_GPU:
        commands["CuPy"] = [sys.executable, FOLDER / "on_cupy.py", name, *arguments]
    times, expected = {contestant: [] for contestant in commands}, None
    for number in range(rounds):
        for contestant, command in list(commands.items())[:: (-1) ** number]:
            timeout = CUPY_PATIENCE * times["plain"][0] if contestant == "CuPy" else None
            try:
                if inf not in times[contestant]:
                    seconds, printed = timed(command, timeout)
                    times[contestant].append(seconds)
                    expected = printed if expected is None else expected
                    np.testing.assert_allclose(printed, expected, TOLERANCES.get(name, 1e-8))
            except subprocess.TimeoutExpired:
                times[contestant].append(inf)
    print(f"{name}:", *(f"{each} {np.round(runs, 2)}" for each, runs in times.items()), flush=True)
    if shows_report:
        print(
            f"With its report, {timed([*COALA, 'run', '--report', *script])[0]:.2f} s", flush=True
        )
    medians = {contestant: median(runs) for contestant, runs in times.items()}
    cells = ["stopped" if seconds == inf else f"{seconds:.2f}" for seconds in medians.values()]
    ratios = (f"{pick(times['plain']) / pick(times['COALA']):.3f}x" for pick in (median, min))
    return [name, *cells, *ratios]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--report", action="store_true", help="show where COALA's time goes")
    help_text = "for small differences, and only for programs that leave the GPU alone"
    parser.add_argument("--in-turns", action="store_true", help=help_text)
    options = parser.parse_args()
    describe_machine()
    assert not profile_in_use()[1], profile_in_use()[1]
    if options.in_turns:
        rows = [race_in_turns(name, options.rounds) for name in options.only]
        print(table(["median seconds", ">plain", ">COALA", ">change", ">in all rounds"], rows))
        return
    rows = [race(name, options.rounds, shows_report=options.report) for name in options.only]
    headings = ["median seconds", ">plain", ">COALA", *[">CuPy"] * HAS_GPU, ">faster than plain"]
    print(table([*headings, ">by the best runs"], rows))


if __name__ == "__main__":
    main()
