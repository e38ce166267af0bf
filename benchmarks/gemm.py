"""Measures gemm under COALA beside its peers. Run `coala calibrate` first.

docs/performance.md says what each part measures. The part `build` only builds the C programs that
need COALA's compiler, for use on a machine without it.
"""

import gemm_choice
import gemm_overhead
import gemm_peers
from parts import run_parts

PARTS = {
    "build": lambda options: options.programs.build_with_coala(),
    "floor": gemm_peers.floor,
    "peers": gemm_peers.peers,
    "choice": gemm_choice.random_shapes,
    "curve": gemm_choice.curve,
    "overhead": gemm_overhead.main,
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
