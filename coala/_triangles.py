"""A quicker `triu` for numpy.linalg.qr, which otherwise spends longer there than the GPU on all
the rest. numpy builds a mask of the whole matrix, and chooses element by element."""

import sys
from functools import cache

from . import _runtime
from ._internals import parameters_of, require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


@cache
def _quicker(own: "Any") -> "Any":
    """It uses no global and imports nothing, since a finaliser may call it as Python exits."""
    ndarray, copy = sys.modules["numpy"].ndarray, _runtime.library().coala_upper_triangle
    shortest_side = 512

    def triu(m: "Any", k: int = 0) -> "Any":
        is_plain = type(m) is ndarray and m.ndim == 2 and m.flags.c_contiguous
        if k or not is_plain or m.dtype.kind not in "fc" or min(m.shape) < shortest_side:
            return own(m, k)
        result = ndarray(m.shape, m.dtype)
        copy(*(each.__array_interface__["data"][0] for each in (result, m)), *m.shape, m.itemsize)
        return result

    return triu


def switch(is_on: bool) -> None:
    """Changes only the name that numpy.linalg itself uses, and only from numpy's own function."""
    names = getattr(sys.modules.get("numpy.linalg._linalg"), "__dict__", {})
    own: Any = getattr(sys.modules.get("numpy.lib._twodim_base_impl"), "triu", None)
    is_numpys = own and names.get("triu") in (own, _quicker(own))
    is_known = is_numpys and parameters_of(own.__wrapped__) == ("m", "k")
    require(is_known, "numpy's triu is not the one that it knows")
    names["triu"] = _quicker(own) if is_on else own
