"""What COALA costs a program whose calls are all best left where they are."""

import os
import subprocess
import sys
import time
from statistics import median

from programs import COALA

from coala._install import RUNTIME, native_file
from coala._runtime import profile_in_use
from coala._tables import table

ROUNDS = 101
SCRIPT = """
import time, numpy
start = time.perf_counter()
{}
numpy.ones((8, 8)) @ numpy.ones((8, 8))
print((time.perf_counter() - start) * 1e3)
"""


def printed_number(command, variables):
    return float(subprocess.check_output(command, env=os.environ | variables))


def milliseconds(command, variables):
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - start) * 1e3


def compare(title, measure, plain, contestants, count=ROUNDS):
    """Rows of the median difference from the plain run of the same round."""
    rounds = [[measure(*run) for run in [(plain, {}), *contestants.values()]] for _ in range(count)]
    base = f"{median(each[0] for each in rounds):.1f}"
    return [
        [title, name, base, f"{median(each[i] - each[0] for each in rounds):+.1f}"]
        for i, name in enumerate(contestants, 1)
    ]


def main(options):
    assert not profile_in_use()[1], profile_in_use()[1]
    programs, preload = options.programs, {"LD_PRELOAD": native_file(RUNTIME)}

    def doors(name, *arguments):
        plain = [programs[name], *arguments]
        compiled = [programs[f"{name}-coala"], *arguments]
        return plain, {"compiled": (compiled, {}), "preloaded": (plain, preload)}

    rows = compare("repeated 8x8 dgemm, ns", printed_number, *doors("calls", "200000", "same"))
    rows += compare("call of a new shape, ns", printed_number, *doors("idle", "100000", "new"))
    plain, contestants = doors("calls", "1", "same")
    contestants["coala run"] = ([*COALA, "run", *plain], {})
    rows += compare("whole small program, ms", milliseconds, plain, contestants)
    plain, shimmed = (
        [sys.executable, "-P", "-c", SCRIPT.format(line)]
        for line in ("", "import coala; coala.install()")
    )
    rows += compare("numpy's first product, ms", printed_number, plain, {"shim": (shimmed, {})}, 21)
    print(table(["", "door", ">plain", ">with COALA"], rows))
