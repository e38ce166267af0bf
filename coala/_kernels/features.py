"""What the models see of one run of a kernel."""

import math
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..passes.kernels.terms import Launch, Values
from ..passes.kernels.work import ACCESSES, INSTRUCTIONS, KINDS, Work
from .arguments import Grid, check_count, overwritten
from .kernel import Kernel

_EFFORT = dict.fromkeys(INSTRUCTIONS, 1.0) | {
    "divide": 5,
    "exponential": 8,
    "math": 20,
    "quotient": 20,
    "special": 60,
    "atomic": 20,
}
_UNGROUPED = ("double", "barrier", "iterations", "divergent", "jumping", "quotient", "atomic")
# A cost for every kind would be fitted to the few kernels that have it, and be zero for some.
_GROUPS: dict[str, dict[str, float]] = {
    "effort": _EFFORT,
    "functions": {"special": 3, "math": 1, "exponential": 0.3},
    "words": dict.fromkeys(ACCESSES, 1),
    "uncoalesced": {"strided": 1, "scattered": 1},
    **{kind: {kind: 1} for kind in _UNGROUPED},
}
_GROUPING = np.array([[group.get(kind, 0) for kind in KINDS] for group in _GROUPS.values()])
_WAITING = np.array([_EFFORT.get(kind, 0) + 10 * (kind == "load") for kind in KINDS])
TERMS = ["launch", "groups", "items", "bytes", *_GROUPS, "contended", "waiting"]
"""What takes time. Atomics are contended as far as their array is small. The last is of one
work-item: with too few to fill a device, its instructions and loads are waited for in turn."""
_CROWDED_BYTES = 1 << 16
TRAITS, PAIR_TRAITS = 6 + len(KINDS), 4
"""How many a run has, and how many more the classifier of a pair sees."""
BENDS = (0, 1 << 18, 1 << 22)
"""The bytes beyond which a copy can get slower, as it outgrows a cache."""


class Features(NamedTuple):
    counts: Values
    """Of each kind, for the mean work-item."""
    terms: Values
    traits: list[float]
    """For trees: log2 of the sizes, and of the share of each kind."""
    arrays: dict[int, int]
    """The bytes of each, by position."""
    written: frozenset[int]
    overwritten: set[int]

    def to_device(self, resident: Collection[int] = ()) -> list[int]:
        missing = self.arrays.keys() - resident
        # One that is overwritten needs only a buffer.
        return _copy_terms([self.arrays[at] * (at not in self.overwritten) for at in missing])

    def to_host(self) -> list[int]:
        return _copy_terms([self.arrays[at] for at in self.written])


def _copy_terms(sizes: list[int]) -> list[int]:
    return [len(sizes), *(sum(size - bend for size in sizes if size > bend) for bend in BENDS)]


@lru_cache(maxsize=4096)
def _of_launch(
    work: Work, launch: Launch, least_written: int
) -> tuple[Values, Values, list[float]]:
    counts = work.counts(launch)
    items, group = float(math.prod(launch.size)), math.prod(launch.group)
    grouped, waiting = _GROUPING @ counts * items, _WAITING @ counts * bool(items)
    contended = counts[KINDS.index("atomic")] * items / (1 + least_written / _CROWDED_BYTES)
    terms = np.array([1, items / group, items, launch.total_bytes, *grouped, contended, waiting])
    instructions = 1 + counts[: len(INSTRUCTIONS)].sum()
    words = sum(counts[KINDS.index(kind)] for kind in ACCESSES)
    sizes = [items, items / group, instructions, items * instructions, items * words]
    traits = np.log2([*np.add(sizes, 1), 1.0 + launch.total_bytes, *counts / instructions + 1e-3])
    return counts, terms, traits.astype(np.float32).tolist()  # as scikit-learn rounds them


def features_of(kernel: Kernel, arguments: Sequence[Any], grid: Grid) -> Features:
    """Of an array it looks only at `nbytes`. Wrong arguments are left for running to refuse."""
    check_count(kernel, arguments)
    analysis, arrays, integers = kernel._analysis, {}, []
    for at, (parameter, argument) in enumerate(zip(analysis.parameters, arguments, strict=True)):
        if parameter.is_array:
            arrays[at] = int(getattr(argument, "nbytes", 0))
        elif "int" in parameter.dtype and isinstance(argument, int | np.integer):
            integers.append((at, (int(argument) + 2**63) % 2**64 - 2**63))
    launch = Launch(*grid, tuple(integers), max(arrays.values(), default=0), sum(arrays.values()))
    least_written = min((arrays[at] for at in analysis.writes), default=0)
    return Features(
        *_of_launch(analysis.work, launch, least_written),
        arrays,
        analysis.writes,
        overwritten(kernel, arguments, grid),
    )
