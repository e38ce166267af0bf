"""The CuPy port of any of these programs: its data is uploaded once, and CuPy stands for numpy."""

import sys
from importlib import import_module

import cupy
import numpy as np

program = import_module(sys.argv[1])
data = program.load(*map(int, sys.argv[2:]))
program.np = cupy
print(
    *program.run(*(cupy.asarray(each) if isinstance(each, np.ndarray) else each for each in data))
)
