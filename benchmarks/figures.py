"""Measures every figure of the docs that belongs to this kind of machine: with a GPU, or without.

It calibrates first, into a home of its own. Each benchmark's output goes into a folder that is
named after the sources, so another run on the same code goes on where this one stopped.
"""

import argparse
import hashlib
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

from programs import COALA

ROOT = Path(__file__).parents[1]
SOURCES = ("benchmarks", "coala", "passes", "policies", "routines", "runtime")

# A word in braces stands for an option's values. Without that option, its line is left out.
WITH_GPU = """
    coala calibrate
    gemm.py floor
    gemm.py peers
    gemm.py curve
    gemm.py choice
    gemm.py overhead
    memory.py fork vectors stacks limit growth
    chain.py
    apps.py --report --rounds 1
    dense.py linalg
    dense.py choice
    fft.py peers --planning 5
    fft.py choice
    objectives.py contention throughput energy --rounds 1
    predictors.py
    scheduling.py groups
    scheduling.py cluster
    scheduling.py kernels
    soak.py cublas --calls 200000
    darknet.py {darknet} --only yolov3 --passes 2
    conformance.py blas cblas --policy prefer:cublas
    conformance.py lapack numpy scipy --largest 10 --policy prefer:cusolver
    conformance.py numpy-fft scipy-fft --policy prefer:cufft
    conformance.py fftw-bench --fftw-bench {fftw_bench} --policy prefer:cufft
"""
WITHOUT_GPU = """
    coala calibrate
    coala calibrate fft --seconds 50
    gemm.py overhead
    apps.py --in-turns --rounds 5
    dense.py skinny
    dense.py harmless
    fft.py repeated one-off choice
    lifting.py
    darknet.py {darknet}
    building.py project templates --repeats 2
    building.py growth --repeats 2
    building.py folder --project {project}
    objectives.py overhead
    reporting.py
    soak.py clblast
    scheduling.py simulation
    scheduling.py --scale 0.15 --cores 1 1 -- cluster
    coala models
    conformance.py blas cblas numpy scipy --policy prefer:clblast
    conformance.py lapack lapack-rest --largest 10 --seconds-each 900 --policy prefer:clblast
    conformance.py programs --policy prefer:openblas-serial
    conformance.py numpy-fft scipy-fft --policy prefer:fftw
    conformance.py numpy-fft scipy-fft --policy prefer:fftw-serial
    conformance.py numpy-fft scipy-fft --seconds-each 900 --policy prefer:clfft
    conformance.py fftw-bench --fftw-bench {fftw_bench} --policy prefer:fftw
    conformance.py fftw-bench --fftw-bench {fftw_bench} --policy prefer:clfft
"""


def lines_of(text):
    return [line.strip() for line in text.strip().splitlines()]


def commands(text, options):
    """Each line with its options filled in, once for each time that they were given."""
    for line in lines_of(text):
        if not (field := re.search(r"{(\w+)}", line)):
            yield line
        elif not (given := getattr(options, field[1])):
            print(f"Left out for want of --{field[1].replace('_', '-')}: {line}")
        else:
            for words in given:
                yield line.replace(field[0], shlex.join(map(str, words)))


def digest_of_sources():
    files = sorted(path for name in SOURCES for path in (ROOT / name).rglob("*.*"))
    texts = (path.read_bytes() for path in files if path.suffix in (".py", ".c", ".h", ".cl"))
    return hashlib.sha256(b"".join(texts)).hexdigest()[:12]


def measure(command, folder):
    """Keeps the output. That of a failed run has another suffix, so the run is made again."""
    output = folder / f"{re.sub(r'[^a-zA-Z0-9]+', '-', command)[:200]}.txt"
    if output.exists():
        return "measured before"
    program, *arguments = shlex.split(command)
    start = COALA if program == "coala" else [sys.executable, ROOT / "benchmarks" / program]
    variables = os.environ | {"COALA_HOME": str(folder / "home"), "PYTHONUNBUFFERED": "1"}
    began, unfinished = time.monotonic(), output.with_suffix(".unfinished")
    with unfinished.open("w") as file:
        process = subprocess.run(
            [*start, *arguments], stdout=file, stderr=file, env=variables, cwd=folder
        )
    if process.returncode:
        return f"FAILED with status {process.returncode}"
    unfinished.rename(output)
    return f"{time.monotonic() - began:.0f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", default="", metavar="PATTERN", help="the commands that match, after calibration")
    add("--output", type=Path, default=Path("build/figures"))
    built = {"type": lambda text: Path(text).resolve(), "action": "append"}
    add("--darknet", nargs=2, **built, metavar="LIBRARY", help="built by clang, and by coala-cc")
    add("--fftw-bench", nargs=1, **built, metavar="PATH", help="FFTW's tests/bench")
    add("--project", nargs=2, action="append", metavar=("FOLDER", "COMMAND"), help="repeatable")
    options = parser.parse_args()
    options.project = [(Path(each).resolve(), command) for each, command in options.project or []]
    folder = options.output.resolve() / digest_of_sources()
    folder.mkdir(parents=True, exist_ok=True)
    outcomes = []
    for command in commands(WITH_GPU if Path("/dev/nvidiactl").exists() else WITHOUT_GPU, options):
        if command.startswith("coala calibrate") or re.search(options.only, command):
            print(command, end=": ", flush=True)
            outcomes.append(measure(command, folder))
            print(outcomes[-1], flush=True)
    print(f"The output is in {folder}")
    return any(each.startswith("FAILED") for each in outcomes)


if __name__ == "__main__":
    sys.exit(main())
