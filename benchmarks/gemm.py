"""Measures gemm under COALA beside its peers. Run `coala calibrate` first.

docs/performance.md says what each part measures. The C programs are built on first use, into
--programs; build them with the part `build` on a machine that has the compiler, to use on another.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import gemm_choice
import gemm_overhead
import gemm_peers
import numpy as np
from programs import Programs
from threadpoolctl import threadpool_info

PARTS = {
    "peers": gemm_peers.main,
    "choice": gemm_choice.random_shapes,
    "curve": gemm_choice.curve,
    "overhead": gemm_overhead.main,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["build", *PARTS])
    parser.add_argument("--programs", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--plot", type=Path, default=Path("build/gemm.png"), help="of the curve")
    options = parser.parse_args()
    if "OPENBLAS_CORETYPE" in os.environ:
        sys.exit("Unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE: they hold the host's BLAS back.")
    options.programs = Programs(options.programs)

    info = subprocess.check_output([sys.executable, "-P", "-m", "coala", "info"], text=True)
    print(*info.split("\n\n")[:2], sep="\n")
    for pool in threadpool_info():
        print(f"numpy {np.__version__}: OpenBLAS {pool['version']}, {pool['architecture']} kernels")
    for part in options.parts:
        print(f"\n== {part}", flush=True)
        if part == "build":
            options.programs.build_with_coala()
        else:
            PARTS[part](options)


if __name__ == "__main__":
    main()
