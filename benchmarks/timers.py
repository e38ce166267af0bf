"""Races running copies of c/timer.c and numpy_timer.py."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from programs import COALA

from coala import _trace
from coala._tables import table

SIDES = (2048, 4096, 8192)
WARMING, REPEATS = 2, 7
NUMPY_TIMER = [sys.executable, str(Path(__file__).with_name("numpy_timer.py"))]
LAUNCHER = [*COALA, "run"]


class Turn(NamedTuple):
    seconds: float
    rewriting: float


class Timer:
    def __init__(self, *command, **variables):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(command, env=os.environ | variables, text=True, **pipes)

    def __call__(self, side):
        print(side, file=self.process.stdin, flush=True)
        said = []
        for line in self.process.stdout:
            if line.startswith("seconds "):
                return Turn(*map(float, line.split()[1:]))
            said.append(line)
        raise RuntimeError("".join(said))

    def open(self):
        """Returns the first call's seconds, and how many calls it took to reach the GPU."""
        return self(SIDES[0]).seconds, 1

    def close(self):
        self.process.communicate()


class CoalaTimer(Timer):
    """Once it is open, all of its calls have to be on the GPU."""

    def __init__(self, *command, **variables):
        self.folder = tempfile.TemporaryDirectory()
        self.trace = Path(self.folder.name, "trace")
        super().__init__(*command, COALA_TRACE=str(self.trace), **variables)

    def calls(self, *, on_host):
        rows = _trace.read(self.trace)
        return sum(row.counts.calls for row in rows if (row.tasks.device == "host") == on_host)

    def open(self):
        cold, _ = super().open()
        while not self.calls(on_host=False):
            assert self.calls(on_host=True) < 200, "COALA did not open the GPU"
            self(SIDES[0])
        self.calls_before = self.calls(on_host=True)
        return cold, self.calls_before + 1

    def close(self):
        super().close()
        assert self.calls(on_host=True) == self.calls_before, "a call stayed on the host"
        self.folder.cleanup()


def race(timers, sides=SIDES):
    """Each timer's turns at each side. It also prints how they started."""
    cold = {name: timer.open() for name, timer in timers.items()}
    rows = [[name, f"{seconds * 1e3:.0f}", str(calls)] for name, (seconds, calls) in cold.items()]
    print(table([f"cold, at {SIDES[0]}", ">first call, ms", ">first on the GPU"], rows), end="\n\n")
    turns = {name: {side: [] for side in sides} for name in timers}
    for side in sides:
        for _ in range(WARMING + REPEATS):
            for name, timer in timers.items():
                turns[name][side].append(timer(side))
    for timer in timers.values():
        timer.close()
    return turns


def warm_call(turns):
    return median(turn.seconds for turn in turns[WARMING:])


def first_call(turns):
    return turns[0].seconds


def whole_loop(turns):
    """A mean over all turns, so that no one-off cost is left out."""
    return fmean(map(sum, turns))


def rewriting(turns):
    return fmean(turn.rewriting for turn in turns)


def print_times(title, turns, figure, beside=None):
    """In milliseconds, and as multiples of one timer's."""

    def cell(name, side):
        seconds = figure(turns[name][side])
        ratio = f" ({seconds / figure(turns[beside][side]):.2f}x)" if beside else ""
        return f"{seconds * 1e3:.2f}{ratio}"

    sides = list(next(iter(turns.values())))
    rows = [[name, *(cell(name, side) for side in sides)] for name in turns]
    print(table([f"{title}, ms", *(f">{side}" for side in sides)], rows), end="\n\n", flush=True)
