"""Square dgemm from and to the host's memory: COALA beside its peers, and beside the floor."""

import tempfile
from pathlib import Path

from programs import CUDA
from timers import (
    LAUNCHER,
    NUMPY_TIMER,
    CoalaTimer,
    Timer,
    first_call,
    print_times,
    race,
    rewriting,
    warm_call,
    whole_loop,
)

NVBLAS_SETTINGS = {
    "as it comes": "",
    "pinning, tiles of 1024": "NVBLAS_AUTOPIN_MEM_ENABLED\nNVBLAS_TILE_DIM 1024",
    "pinning, tiles of 2048": "NVBLAS_AUTOPIN_MEM_ENABLED\nNVBLAS_TILE_DIM 2048",
    "pinning, tiles of 4096": "NVBLAS_AUTOPIN_MEM_ENABLED\nNVBLAS_TILE_DIM 4096",
    "pinning, tiles of 8192": "NVBLAS_AUTOPIN_MEM_ENABLED\nNVBLAS_TILE_DIM 8192",
}


def nvblas_timer(program, folder, name):
    config = folder / f"{name}.conf"
    settings = f"NVBLAS_LOGFILE {folder}/log\nNVBLAS_CPU_BLAS_LIB libopenblas.so.0\n"
    config.write_text(f"{settings}NVBLAS_GPU_LIST ALL\n{NVBLAS_SETTINGS[name]}\n")
    return Timer(program, LD_PRELOAD=f"{CUDA}/lib64/libnvblas.so", NVBLAS_CONFIG_FILE=str(config))


def peers(options):
    programs = options.programs
    with tempfile.TemporaryDirectory() as folder:
        timers = {
            "coala cc": CoalaTimer(programs["timer-coala"]),
            "cuBLAS with cudaMemcpy": Timer(programs["timer-cublas"]),
        }
        for name in NVBLAS_SETTINGS:
            timers[f"NVBLAS, {name}"] = nvblas_timer(programs["timer"], Path(folder), name)
        print_times("a call", race(timers), warm_call, beside="coala cc")


def floor(options):
    """CuPy has a process of its own, since COALA neither pins nor tracks beside it."""
    programs = options.programs
    turns = race(
        {
            "floor": Timer(programs["timer-floor"]),
            "coala cc": CoalaTimer(programs["timer-coala"]),
            "C, new memory": CoalaTimer(*LAUNCHER, programs["timer"], "new"),
            "C, untouched output": CoalaTimer(*LAUNCHER, programs["timer"], "untouched"),
            "numpy": CoalaTimer(*LAUNCHER, *NUMPY_TIMER),
            "numpy, new inputs": CoalaTimer(*LAUNCHER, *NUMPY_TIMER, "new"),
            "CuPy with its copies": Timer(*NUMPY_TIMER, "cupy"),
        }
    )
    print_times("a call", turns, warm_call, beside="floor")
    print_times("the first call of a size", turns, first_call)
    for names in (["floor", "coala cc"], ["CuPy with its copies", "numpy"]):
        pair = {name: turns[name] for name in names}
        print_times("rewriting", pair, rewriting, beside=names[0])
        print_times("the whole loop", pair, whole_loop, beside=names[0])
