"""Traces that earlier versions have written. The shipped profiles do the same for their format.

Each version of the format has a file in stored/, beside its report as JSON. Neither ever changes.
"""

import json
from pathlib import Path

import pytest
from running import calls, coala

from coala import _trace

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("version", range(1, _trace.VERSION + 1))
def test_a_trace_opens_whole(version):
    trace = STORED / f"{version}.trace"
    before = json.loads(trace.with_suffix(".json").read_text())["rows"]
    now = json.loads(coala("report", trace, "--json").out)["rows"]
    assert [{name: row[name] for name in before[0]} for row in now] == before
    assert {span.device for span in _trace.read_timeline(trace)} == {"host", "opencl:0"}
    replayed = json.loads(coala("replay", trace, "--profile", "h100", "--json").out)["rows"]
    assert calls(replayed) == calls(before)
    assert {row["library"] for row in replayed}.isdisjoint({"clblast"})
