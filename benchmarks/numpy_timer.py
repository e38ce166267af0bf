"""c/timer.c for numpy's `a @ b`. With "cupy" it copies to CuPy and back, and with "new" each call's
inputs lie in a new mapping."""

import mmap
import sys
import time

import numpy as np
from products import check, operand, rewrite


def in_new_mapping(array):
    region = mmap.mmap(-1, array.nbytes, mmap.MAP_PRIVATE)
    copy = np.frombuffer(region).reshape(array.shape)
    copy[...] = array
    return copy


def with_cupy(a, b):
    import cupy

    return (cupy.asarray(a) @ cupy.asarray(b)).get()


def main(mode=""):
    multiply = with_cupy if mode == "cupy" else np.matmul
    a = b = []
    for side in map(int, sys.stdin):
        if side != len(a):
            a, b = operand(side, side), operand(side, side)
        if mode == "new":
            a, b = in_new_mapping(a), in_new_mapping(b)
        before = time.perf_counter()
        rewrite(a, b)
        start = time.perf_counter()
        c = multiply(a, b)
        seconds = time.perf_counter() - start
        check(a, b, c)
        print("seconds", seconds, start - before, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
