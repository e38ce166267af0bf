"""`coala.resident`: the user's word in place of tracking."""

from __future__ import annotations

from ._errors import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from numpy import generic
    from numpy.typing import NDArray


class Promise:
    """A `with coala.resident(...)` block. It keeps its arrays, and so their addresses, alive."""

    def __init__(self, arrays: tuple[NDArray[generic], ...]) -> None:
        self._arrays = arrays
        self._promised: list[list[tuple[int, int]]] = []

    def __enter__(self) -> None:
        from . import _runtime

        self._promised.append([])
        for array in self._arrays:
            span = array.ctypes.data, array.ctypes.data + array.nbytes
            if not _runtime.library().coala_vouch(*span, True):
                self.__exit__()
                raise Error("coala.resident holds at most 256 arrays at a time")
            self._promised[-1].append(span)

    def __exit__(self, *exception: object) -> None:
        from . import _runtime

        for span in self._promised.pop():  # as they were, should an array have been resized
            _runtime.library().coala_vouch(*span, False)


def resident(*arrays: NDArray[generic]) -> Promise:
    """Promises that nothing changes these arrays for the length of a `with` block.

    They may then stay on a device even where COALA cannot track writes. If one does change, a
    product may use its old values.
    """
    from numpy import ndarray

    for array in arrays:
        if not isinstance(array, ndarray):
            raise Error(f"coala.resident takes numpy arrays, not a {type(array).__name__}")
        if not array.flags.forc:
            raise Error(
                "coala.resident takes contiguous arrays. Name the whole array that this one is a"
                " part of, which covers its parts too"
            )
    return Promise(arrays)
