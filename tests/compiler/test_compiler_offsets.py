"""Offsets with strides, against the bytes that they stand for."""

from itertools import product

from coala.passes.offsets import Offset, Span

OFFSETS = [Offset(*each) for each in product((0, 4, 8, 12), (0, 16, 24))]


def starts(offset):
    return {offset.start + k * offset.stride for k in range(-12, 13)}


def test_two_spans_meet_if_they_can_share_a_byte():
    spans = [Span(*each) for each in product(OFFSETS, (1, 4, 8, 16))]
    touched = {s: {start + i for start in starts(s.offset) for i in range(s.size)} for s in spans}
    for one, other in product(spans, spans):
        assert one.meets(other) == bool(touched[one] & touched[other]), (one, other)


def test_a_sum_includes_every_sum_of_its_terms():
    for one, other in product(OFFSETS, OFFSETS):
        total = one.plus(other)
        gaps = {a + b - total.start for a in starts(one) for b in starts(other)}
        assert {gap % total.stride if total.stride else gap for gap in gaps} == {0}, (one, other)
