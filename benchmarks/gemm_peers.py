"""Square dgemm from and to ordinary memory: COALA beside cuBLAS, NVBLAS and CuPy."""

import json
import os
import subprocess
import tempfile
from operator import matmul
from pathlib import Path
from statistics import median

from products import open_device, operand, routine_of, timed
from programs import COALA, CUDA

import coala
from coala._tables import table

SIDES = (2048, 4096, 8192)
REPEATS = 7
NVBLAS_SETTINGS = {
    "as it comes": "",
    "pinning, tiles of 1024": "NVBLAS_AUTOPIN_MEM_ENABLED\nNVBLAS_TILE_DIM 1024",
    "pinning, tiles of 2048": "NVBLAS_AUTOPIN_MEM_ENABLED\nNVBLAS_TILE_DIM 2048",
    "pinning, tiles of 4096": "NVBLAS_AUTOPIN_MEM_ENABLED\nNVBLAS_TILE_DIM 4096",
    "pinning, tiles of 8192": "NVBLAS_AUTOPIN_MEM_ENABLED\nNVBLAS_TILE_DIM 8192",
}


class Timer:
    """A running c/timer.c."""

    def __init__(self, program, **variables):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(program, env=os.environ | variables, text=True, **pipes)

    def __call__(self, side):
        print(side, file=self.process.stdin, flush=True)
        said = []
        for line in self.process.stdout:
            if line.startswith("seconds "):
                return float(line.split()[1])
            said.append(line)
        raise RuntimeError("".join(said))


def nvblas_timer(program, folder, name):
    config = folder / f"{name}.conf"
    settings = f"NVBLAS_LOGFILE {folder}/log\nNVBLAS_CPU_BLAS_LIB libopenblas.so.0\n"
    config.write_text(f"{settings}NVBLAS_GPU_LIST ALL\n{NVBLAS_SETTINGS[name]}\n")
    return Timer(program, LD_PRELOAD=f"{CUDA}/lib64/libnvblas.so", NVBLAS_CONFIG_FILE=str(config))


def calls_on_gpu(trace):
    rows = json.loads(subprocess.check_output([*COALA, "report", trace, "--json"]))["rows"]
    return sum(row["calls"] for row in rows if row["library"] == "cublas")


def interleaved(contestants):
    """Each one's median, after a round that is not counted."""
    rounds = [[contestant() for contestant in contestants.values()] for _ in range(1 + REPEATS)]
    return dict(zip(contestants, map(median, zip(*rounds[1:], strict=True)), strict=True))


def print_results(title, results, ratios):
    rows = [
        [name, *(f"{results[side][name] * 1e3:.1f}" for side in SIDES)]
        for name in results[SIDES[0]]
    ]
    for prefix in ratios:
        best = {
            side: min(seconds for name, seconds in times.items() if name.startswith(prefix))
            for side, times in results.items()
        }
        speed_ups = [f"{best[side] / results[side]['COALA']:.2f}x" for side in SIDES]
        rows.append([f"COALA against the best {prefix}", *speed_ups])
    print(table([f"{title}, ms", *(f">{side}" for side in SIDES)], rows), end="\n\n", flush=True)


def compiled_c(programs, folder):
    trace = folder / "trace"
    timers = {
        "COALA": Timer(programs["timer-coala"], COALA_TRACE=str(trace)),
        "cuBLAS with cudaMemcpy": Timer(programs["timer-cublas"]),
        **{
            f"NVBLAS, {name}": nvblas_timer(programs["timer"], folder, name)
            for name in NVBLAS_SETTINGS
        },
    }
    cold = {name: timer(SIDES[0]) for name, timer in timers.items()}
    calls = 1
    while not calls_on_gpu(trace):
        assert calls < 200, "COALA did not open the GPU"
        timers["COALA"](SIDES[0])
        calls += 1

    before = calls_on_gpu(trace)
    results = {
        side: interleaved({name: lambda t=t, n=side: t(n) for name, t in timers.items()})
        for side in SIDES
    }
    assert calls_on_gpu(trace) - before == len(SIDES) * (1 + REPEATS), "a call stayed on the host"
    for timer in timers.values():
        timer.process.communicate()
    print_results("compiled C", results, ratios=["cuBLAS", "NVBLAS"])
    print(f"Cold, the first call at {SIDES[0]} in ms:")
    print("; ".join(f"{name} {seconds * 1e3:.0f}" for name, seconds in cold.items()))
    print(f"COALA's call number {calls} was its first on the GPU.\n", flush=True)


def numpy_matmul():
    import cupy

    def with_coala(a, b):
        with coala.use("fastest") as run:
            seconds = timed(matmul, a, b)
        assert routine_of(run) == "cublas", run.report()
        return seconds

    def with_cupy(a, b):
        return (cupy.asarray(a) @ cupy.asarray(b)).get()

    open_device("cublas")
    results = {}
    for side in SIDES:
        a, b = operand(side, side), operand(side, side)
        results[side] = interleaved(
            {
                "COALA": lambda a=a, b=b: with_coala(a, b),
                "CuPy with its copies": lambda a=a, b=b: timed(with_cupy, a, b),
            }
        )
    print_results("numpy's a @ b", results, ratios=["CuPy"])


def main(options):
    with tempfile.TemporaryDirectory() as folder:
        compiled_c(options.programs, Path(folder))
    numpy_matmul()
