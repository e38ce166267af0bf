"""Large transforms on COALA and its peers. Each contestant in Python runs this file."""

import os
import sys
import time
from functools import partial

import numpy as np
from signals import check, signal, timed

SHAPES = ("4194304", "4096 4096", "256 256 256")
WARMING, REPEATS, MOST_COLD_CALLS = 2, 5, 100
THREADS = len(os.sched_getaffinity(0))


def add_options(parser):
    help_text = "how long FFTW may measure for each plan (default: %(default)s)"
    parser.add_argument("--planning", type=float, default=10, metavar="SECONDS", help=help_text)


def function_of(contestant):
    if contestant == "cupy":
        import cupy

        return lambda array: cupy.fft.fftn(cupy.asarray(array)).get()
    if contestant == "scipy":
        import scipy.fft

        return partial(scipy.fft.fftn, workers=THREADS)
    if contestant == "torch":
        import torch

        torch.set_num_threads(THREADS)
        return lambda array: torch.fft.fftn(torch.from_numpy(array)).numpy()
    return np.fft.fftn


def serve(contestant):
    function, array = function_of(contestant), np.empty(0)
    for line in sys.stdin:
        if (shape := tuple(map(int, line.split()))) != array.shape:
            array = signal(shape)
        seconds, spectrum = timed(function, array)
        check(array, spectrum)
        del spectrum
        print("seconds", seconds, 0, flush=True)


def peers(options):
    from timers import LAUNCHER, CoalaTimer, Timer

    from coala._tables import table

    programs, python = options.programs, (sys.executable, __file__)
    own = {
        "numpy.fft under COALA": CoalaTimer(*LAUNCHER, __file__, "numpy"),
        "FFTW's interface, built with coala cc": CoalaTimer(programs["fft-coala"]),
        "FFTW's interface under coala run": CoalaTimer(*LAUNCHER, programs["fft-serial"]),
    }
    timers = own | {
        "CuPy with its copies": Timer(*python, "cupy"),
        "cuFFTW": Timer(programs["fft-cufftw"]),
        f"FFTW on {THREADS} threads": Timer(programs["fft"], str(THREADS), str(options.planning)),
        f"scipy.fft on {THREADS} threads": Timer(*python, "scipy"),
        f"torch.fft on {THREADS} threads": Timer(*python, "torch"),
    }
    plain = Timer(*python, "numpy")
    turns = {name: {shape: [] for shape in SHAPES} for name in [*timers, "plain numpy.fft, once"]}
    cold, late, start = [], dict.fromkeys(own, 0), time.monotonic()
    for shape in SHAPES:
        for name, timer in own.items():
            before, times = timer.calls(on_host=False), []
            while timer.calls(on_host=False) == before and len(times) < MOST_COLD_CALLS:
                times.append(timer(shape).seconds)
            cold.append([name, shape, f"{times[0] * 1e3:.0f}", str(len(times))])
            print(*cold[-1], f"after {time.monotonic() - start:.0f} s", sep="; ", file=sys.stderr)
            late[name] -= timer.calls(on_host=True)
        for _ in range(WARMING + REPEATS):
            for name, timer in timers.items():
                turns[name][shape].append(timer(shape).seconds)
        turns["plain numpy.fft, once"][shape].append(plain(shape).seconds)
        for name, timer in own.items():
            late[name] += timer.calls(on_host=True)
    for timer in (*timers.values(), plain):
        Timer.close(timer)
    print(table(["from cold", "lengths", ">first call, ms", ">first on the GPU"], cold), end="\n\n")
    for title, figure in (
        ("first turn", lambda t: t[0]),
        ("warm", lambda t: np.median(t[-REPEATS:])),
    ):
        rows = [
            [name, *(f"{figure(t) * 1e3:.1f}" for t in of.values())] for name, of in turns.items()
        ]
        print(table([f"{title}, ms", *(f">{shape}" for shape in SHAPES)], rows), end="\n\n")
    print("Later calls that stayed on the host:", *late.values())


if __name__ == "__main__":
    serve(sys.argv[1])
