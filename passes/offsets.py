"""What is known of an offset in a block, and whether two accesses to a block may meet."""

from math import gcd
from typing import NamedTuple

# Offsets beyond this count as unknown, so that a loop which steps a pointer comes to an end.
_FURTHEST = 1024
# A stride this short separates no pointer from anything, so it is not worth telling from others.
_WORD = 8


class Offset(NamedTuple):
    """`start` plus any multiple of `stride`: the same field in each of an array's structs."""

    start: int
    stride: int = 0

    def plus(self, other: "Offset") -> "Offset":
        start, stride = self.start + other.start, gcd(self.stride, other.stride)
        if stride:
            start %= stride
        return UNKNOWN if 0 < stride <= _WORD or start > _FURTHEST else Offset(start, stride)


ZERO = Offset(0)
UNKNOWN = Offset(0, 1)


class Span(NamedTuple):
    """The bytes that a load or a store may touch."""

    offset: Offset
    size: int

    def meets(self, other: "Span") -> bool:
        gap = other.offset.start - self.offset.start
        if stride := gcd(self.offset.stride, other.offset.stride):
            return gap % stride < self.size or -gap % stride < other.size
        return -other.size < gap < self.size


def span(offset: Offset, size: int | None) -> Span:
    """Without a size, it may be any part of the block."""
    return Span(offset, size) if size and offset != UNKNOWN else Span(UNKNOWN, 1)
