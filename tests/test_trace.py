"""Writing and reading traces, whole or cut."""

import json
import os
import signal
from array import array
from collections import Counter
from pathlib import Path

import made_up
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from running import DEVICES, coala, debian_blas, python, run
from traces import chunk, record, row, span

from coala import Error, _trace
from coala._install import RUNTIME, native_file
from coala._pages.timeline import timeline_of
from coala._report import Report

TRACE = Path("trace")


def read(data):
    rows = [(each.tasks.site, each.counts.calls) for each in _trace.parse(data)]
    return rows, [each.device for each in _trace.parse_timeline(data)]


names = st.sampled_from(["COALATRC", "COALATRC\x02"]) | st.text(
    st.characters(codec="utf-8", exclude_characters="\0"), max_size=8
)
rows = st.lists(st.tuples(names, st.integers(1, 2**40)), max_size=3)


@settings(max_examples=25)
@given(st.lists(rows, max_size=3))
@example([[("COALATRC\x02", 1), ("b", 2)], [], [("c", 3)]])
def test_a_trace_is_read_up_to_a_cut_at_any_byte(contents):
    data, ends = b"", []
    for own in contents:
        end = len(data) + 24
        ends += [(end := end + len(row(*each)), each) for each in own]
        data += chunk(*(row(*each) for each in own))
    later = chunk(row("later"))
    for cut in range(len(data) + 1):
        whole = [each for end, each in ends if end <= cut]
        assert read(data[:cut])[0] == whole
        # What another process appended after the cut is there too.
        assert read(data[:cut] + later)[0] == [*whole, ("later", 1)]


@given(st.binary(max_size=200), st.integers(12, 2400))
def test_a_damaged_trace_raises_nothing(noise, position):
    data = chunk(row("a", 1), span([1, 2]), row("b", 2))
    found, devices = read(data[:position] + noise + data[position + len(noise) :])
    assert len(found) <= 2
    assert len(devices) <= 1


def test_a_kind_of_record_that_is_not_known_is_passed_over():
    assert read(chunk(record(7, [1], "new"), row("a"), span([]))) == ([("a", 1)], ["host"])


def test_a_chunk_is_read_only_up_to_its_limit():
    found, _ = read(chunk(*[row("a")] * 1000) + chunk(row("b")))
    assert found == [("a", 1)] * ((65536 - 24) // len(row("a"))) + [("b", 1)]


def test_a_trace_past_its_limit_is_refused():
    TRACE.write_bytes(chunk(row("a")))
    os.truncate(TRACE, 2**34 + 1)
    for command in ["report"], ["report", "--html", "page.html"]:
        assert "is over 16 GiB" in coala(*command, TRACE, status=1).err


def test_a_newer_trace_names_both_versions():
    with pytest.raises(Error, match=r"version 2.* up to 1"):
        read(chunk(version=2))


def test_the_report_adds_rows_up_and_keeps_names_as_text():
    TRACE.write_bytes(chunk(row("a\x1b[2J\n.c:1", 2, up=5, down=7)) * 2)
    (line,) = json.loads(coala("report", "trace", "--json").out)["rows"]
    assert line == {
        **{"operation": "dgemm", "site": "a\x1b[2J\n.c:1", "library": "cublas", "device": "cuda:0"},
        **{"calls": 4, "seconds": 2, "transfer_seconds": 0, "reason": "why"},
        **{"bytes_to_device": 10, "bytes_to_host": 14},
    }
    table = str(Report._of(_trace.read(TRACE)))
    assert (table.count("\n"), "\x1b" in table) == (1, False)


@pytest.fixture
def traced(build):
    """Runs a program of programs/ on the reference BLAS, and adds to the trace."""

    def traced(source, *arguments, before=(), **options):
        program = build(source, *debian_blas("blas/libblas.so.3"))
        preload = f"LD_PRELOAD={native_file(RUNTIME)}"
        return run(*before, "env", preload, program, *arguments, COALA_TRACE=TRACE, **options)

    return traced


def calls():
    return sum(each.counts.calls for each in _trace.read(TRACE))


def busy(key):
    times = Counter()
    for each in _trace.read_timeline(TRACE):
        times[key(each)] += sum(array("Q", each.bins))
    return times


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSEGV])
def test_a_crash_loses_no_call_and_no_nanosecond(traced, ending):
    traced("crashing.c", int(ending), status=-ending)
    counts, times = Counter(), Counter()
    for each in _trace.read(TRACE):
        counts[each.process] += each.counts.calls
        times[each.process] += each.counts.nanoseconds
    assert list(counts.values()) == [800, 7]
    assert busy(lambda each: each.process) == times

    def moments(process):
        for each in _trace.read_timeline(TRACE):
            bins = enumerate(array("Q", each.bins) if each.process == process else [])
            yield from (each.origin + each.start + i * each.width for i, time in bins if time)

    parent, child = counts
    assert min(moments(child)) - max(moments(parent)) > 0.09e9


def test_a_real_trace_is_read_up_to_a_cut_at_any_byte(traced):
    traced("products.c", 4, "pause", 5, 6)
    data = TRACE.read_bytes()
    whole, seen = read(data), set()
    for cut in range(len(data.rstrip(b"\0")) + 8):
        found, devices = read(data[:cut])
        assert (found, devices) == (whole[0][: len(found)], whole[1][: len(devices)])
        seen.add(len(found) + len(devices))
    assert seen == set(range(3 + len(whole[1]) + 1))


@pytest.mark.parametrize(("cut", "kept"), [(3, 0), (13, 0), (100, 0), (4096, 1), (9999, 1)])
def test_a_trace_that_was_cut_can_be_added_to(traced, cut, kept):
    traced("products.c", 4)
    os.truncate(TRACE, cut)
    for _ in range(2):
        traced("products.c", 5, 6)
    assert calls() == kept + 4


def test_a_trace_takes_no_chunk_past_its_limit(traced):
    traced("products.c", 4)
    os.truncate(TRACE, (15 << 30) - 65536)
    for _ in range(2):
        traced("products.c", 5)
        assert TRACE.stat().st_size == 15 << 30


def test_a_limit_on_the_size_of_files_does_not_end_the_program(traced):
    traced("products.c", 4)
    traced("products.c", 4, before=["prlimit", f"--fsize={TRACE.stat().st_size}"])
    assert calls() == 1


@pytest.mark.parametrize("late", [None, 1])
@pytest.mark.parametrize("room", [0, 5, 1000])
def test_a_full_disk_does_not_hurt_the_program(build, room, late):
    preload = f"{build('full_disk.c', '-shared', '-fPIC')}:{native_file(RUNTIME)}"
    program = build("products.c", *debian_blas("blas/libblas.so.3"))
    variables = {"COALA_TRACE": TRACE, "ROOM": room, "LATE": late}
    outcome = run("env", f"LD_PRELOAD={preload}", program, 4, 5, **variables)
    assert (outcome.out, outcome.err) == (run(program, 4, 5).out, "")
    assert (TRACE.stat().st_size, calls()) == (room, 0)


def test_a_name_stays_text_in_the_report_at_exit():
    source = """
        import numpy as np, coala
        coala.install()
        for n in (2, 3):
            exec(compile("np.eye(n) @ np.eye(n)", "a\\x1b[2J\\n.py", "exec"))
        """
    _, line = python(source, COALA_REPORT=1).err.splitlines()
    assert line.split()[1:5] == ["a?[2J?.py:1", "openblas", "host", "2"]


def test_a_trace_stops_growing_but_counts_every_call():
    outcome = python(
        """
        import itertools
        import numpy as np
        import coala

        coala.install()
        a, b = np.ones((2, 256, 256))
        for m, n, k in itertools.product(range(2, 37), repeat=3):
            a[:m, :k] @ b[:k, :n]
        a @ b
        """,
        traced=True,
    )
    assert outcome.calls() == 35**3 + 1
    (trace,) = Path().glob("*/trace")
    shapes = [each.tasks.shape for each in _trace.read(trace)]
    assert len(shapes) < 24_600
    assert shapes[-1].startswith("m=256 n=256 k=256")


def test_a_trace_that_others_have_filled_takes_few_shapes(traced):
    TRACE.write_bytes(chunk())
    os.truncate(TRACE, 32 << 20)
    traced("products.c", *range(1, 61))
    assert (calls(), len(list(_trace.read(TRACE)))) == (60, 24 + 2)


def test_a_devices_time_and_what_it_saved(traced, device_library):
    made_up.with_device(device_library, host=1e6)
    traced("products.c", 8, 64)
    small, large = _trace.read(TRACE)
    device = DEVICES[device_library]
    assert (small.tasks.device, small.counts.original_nanoseconds) == ("host", 0)
    assert large.tasks.device == device
    assert large.counts.original_nanoseconds >= 0.99 * 2 * 64**3 / 1e6 * 1e9
    times = busy(lambda each: (each.device, each.activity))
    assert times["host", "tasks"] == small.counts.nanoseconds
    assert times[device, "tasks"] == large.counts.nanoseconds
    assert times[device, "transfers"] == large.counts.transfer_nanoseconds
    assert times[device, "openings"] > 0


def timeline(*chunks):
    return timeline_of(lambda: _trace.parse_timeline(b"".join(chunks)))


@settings(max_examples=50)
@given(
    st.lists(
        st.tuples(
            st.lists(st.integers(0, 10**9), max_size=20),
            st.sampled_from(["host", "cuda:0"]),
            st.integers(0, 10**18),
            st.integers(14, 30),
        ),
        max_size=5,
    )
)
def test_the_lanes_hold_all_of_the_spans_time(spans):
    lanes = timeline(
        *(
            chunk(span(bins, device, origin=origin, width=2**bits, start=256 * 2**bits))
            for bins, device, origin, bits in spans
        )
    ).lanes
    for device in ("host", "cuda:0"):
        drawn = lanes[device]["tasks"].sum() if device in lanes else 0
        assert drawn == pytest.approx(sum(sum(each[0]) for each in spans if each[1] == device))


def test_processes_are_set_side_by_side_and_pauses_between_runs_are_left_out():
    full, hour = [10**6] * 80, 3600 * 10**9
    found = timeline(
        chunk(span(full, origin=hour), process=1),
        chunk(span(full, origin=hour + 40 * 10**6), process=2),
        chunk(span([0] * 40 + full, origin=2 * hour), process=1),
    )
    assert (found.length, found.pauses) == (240 * 10**6, [(120 * 10**6, hour - 120 * 10**6)])
    at_once = found.lanes["host"]["tasks"] / 10**6
    assert at_once.tolist() == pytest.approx([1] * 40 + [2] * 40 + [1] * 40 + [0] * 40 + [1] * 80)
