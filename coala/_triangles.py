"""A quicker `triu` for numpy.linalg.qr, which otherwise spends longer there than the GPU on all
the rest. numpy builds a mask of the whole matrix, and chooses element by element."""

import sys

from . import _runtime
from ._internals import parameters_of, require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_BLOCK = 128
_BYTES_FOR_A_THREAD, _MOST_THREADS = 16 << 20, 8


def _numpys() -> "Any":
    return getattr(sys.modules.get("numpy.lib._twodim_base_impl"), "triu", None)


def _share(work: "Callable[[int], None]", pieces: range, threads: int) -> bool:
    """False if there are no threads to be had, as while Python exits. Some pieces may be done."""
    try:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(threads, "coala-triu") as pool:
            list(pool.map(work, pieces))
    except RuntimeError:
        return False
    return True


def _triu(m: "Any", k: int = 0) -> "Any":
    import numpy as np

    matrix = m
    is_plain = type(matrix) is np.ndarray and matrix.ndim == 2 and matrix.flags.c_contiguous
    if k or not is_plain or min(matrix.shape) < 4 * _BLOCK:
        return _numpys()(matrix, k)
    result = np.empty(matrix.shape, matrix.dtype)

    def fill(first: int) -> None:
        rows, rest = slice(first, first + _BLOCK), slice(first + _BLOCK, None)
        result[rows, :first] = 0
        result[rows, rows] = _numpys()(matrix[rows, rows])
        result[rows, rest] = matrix[rows, rest]

    firsts = range(0, len(matrix), _BLOCK)
    allowed = _runtime.library().coala_linalg_threads()
    threads = min(matrix.nbytes // _BYTES_FOR_A_THREAD, allowed, _MOST_THREADS)
    if threads < 2 or not _share(fill, firsts, threads):
        for first in firsts:
            fill(first)
    return result


def switch(is_on: bool) -> None:
    """Changes only the name that numpy.linalg itself uses, and only from numpy's own function."""
    names = getattr(sys.modules.get("numpy.linalg._linalg"), "__dict__", {})
    is_numpys = _numpys() and names.get("triu") in (_numpys(), _triu)
    is_known = is_numpys and parameters_of(_numpys().__wrapped__) == ("m", "k")
    require(is_known, "numpy's triu is not the one that it knows")
    names["triu"] = _triu if is_on else _numpys()
