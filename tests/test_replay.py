"""`coala replay`."""

import json
from dataclasses import replace
from pathlib import Path

import made_up
import pytest
import traces
from hypothesis import given
from hypothesis import strategies as st
from running import calls, coala, script

from coala import Error, _profile, _replay
from coala._replay import _profile_named, _question
from coala._trace import Tasks

SQUARE = "m=100 n=100 k=100 transa=N transb=N reads_output=0"


def replay(*words):
    return json.loads(coala("replay", "run.trace", "--json", *words).out)


def write_trace(*rows):
    Path("run.trace").write_bytes(traces.chunk(*rows))


def test_it_predicts_what_a_policy_then_does(build):
    """With these rates, the device wins from 168 on."""
    made_up.with_device("clblast", host=1e7, bytes_a_second=1e6)
    command = build("products.c", "-lopenblas"), 8, 100, 170, 170
    coala("run", "--policy", "host", "--trace", "run.trace", *command)
    script("def small(task, cs): return cs[task.flops < 1e7]", "p.py")
    for policy in ("frozen", "p.py:small", "prefer:clblast", "host"):
        predicted, done = (
            replay("--policy", policy),
            coala("run", "--policy", policy, *command, traced=True),
        )
        assert predicted["is_predicted"]
        for device in ("host", "opencl:0"):
            assert calls(predicted["rows"], device=device) == done.calls(device=device), policy
    assert predicted["seconds"] == pytest.approx(predicted["measured_seconds"])


@pytest.fixture
def elsewhere():
    """A machine whose host takes 2 s for the square, and whose GPU takes 0.2 s and 9 s to open."""
    models = [made_up.model("openblas", 1e6), made_up.model("cublas", 1e7, opening=9)]
    bus = replace(made_up.bus("clblast"), device="cuda:0", description="a GPU")
    _profile.save(made_up.profile(models, [bus], machine="another <machine>"), Path("theirs"))
    return "--profile", "theirs"


@pytest.mark.parametrize(("count", "on_gpu"), [(4, 0), (1001, 991)])
def test_another_machines_gpu_is_used_once_it_has_repaid_being_opened(elsewhere, count, on_gpu):
    """Five tasks save the 9 s, and four and a half more go by while it opens."""
    write_trace(traces.row("a.c:1", count, 5 * 10**9, "openblas host", shape=SQUARE))
    predicted = replay(*elsewhere)
    assert calls(predicted["rows"], library="cublas", device="cuda:0") == on_gpu
    times = [predicted[key] for key in ("seconds", "seconds_on_original", "measured_seconds")]
    assert times == pytest.approx([0.2 * on_gpu + 2 * (count - on_gpu), 2 * count, 5], rel=1e-3)
    assert replay(*elsewhere, "--policy", "prefer:cublas")["seconds"] == pytest.approx(
        9 + 0.2 * count, rel=1e-3
    )


def test_a_policy_that_fails_is_replayed_as_fastest(elsewhere):
    write_trace(traces.row("a.c:1", 1001, 5 * 10**9, "openblas host", shape=SQUARE))
    script("def broken(task, candidates): return 1 / 0", "p.py")
    assert calls(replay(*elsewhere, "--policy", "p.py:broken")["rows"], device="cuda:0") == 991


def test_operations_that_are_kept_on_the_host_stay_there(elsewhere, monkeypatch):
    write_trace(traces.row("a.c:1", 1001, 5 * 10**9, "openblas host", shape=SQUARE))
    monkeypatch.setenv("COALA_KEEP_ON_HOST", "gemm")
    assert calls(replay(*elsewhere)["rows"], device="host", reason="KEEP_ON_HOST") == 1001


def test_the_table_says_that_it_is_predicted_and_keeps_what_no_policy_could_move(elsewhere):
    rows = [traces.row("a.c:1", 3, 10**6, "openblas host", shape=shape) for shape in ("", "m=1")]
    write_trace(*rows)
    lines = coala("replay", "run.trace", *elsewhere).out.splitlines()
    assert lines[0] == "Predicted, not measured: the policy fastest on another <machine>"
    assert " ".join(lines[3].split()).startswith("dgemm a.c:1 openblas host 6 2 ms 2 ms as it ran")


def test_a_task_that_the_profile_lacks_does_not_stay_on_the_device_that_ran_it(elsewhere):
    profile = _profile.load(Path("theirs"))
    models = [made_up.model("openblas", 1e6, operation="dgetrf")]
    _profile.save(replace(profile, models=models), Path("theirs"))
    write_trace(traces.row("a.c:1", 3, 10**9, "clblast opencl:0", shape=SQUARE))
    for policy in ("host", "fastest"):
        (row,) = replay(*elsewhere, "--policy", policy)["rows"]
        assert (row["library"], row["device"], row["seconds"]) == ("openblas", "host", 1)
        assert row["reason"].endswith("its time is the one measured")
        assert "coala calibrate" not in row["reason"]


def test_a_library_is_opened_once_for_all_operations_and_shapes(elsewhere):
    """The profile has no model of sgemm."""
    rows = [
        traces.row("a.c:1", 1, 10**9, "openblas host", shape=shape, operation=operation)
        for operation in ("dgemm", "sgemm")
        for shape in (SQUARE, SQUARE.replace("100", "200"))
    ]
    write_trace(*rows)
    predicted = replay(*elsewhere, "--policy", "prefer:cublas")
    assert calls(predicted["rows"], device="cuda:0") == 4
    assert predicted["opening_seconds"] == pytest.approx(9)
    assert "cuda:0 is a GPU" in predicted["notes"][0]


def test_a_profile_is_a_file_or_else_one_that_comes_with_the_package(tmp_path, monkeypatch):
    monkeypatch.setattr(_replay, "_SHIPPED", shipped := tmp_path / "shipped")
    for folder in (shipped, Path("x1")):
        folder.mkdir()
    for path in (shipped / "x1.profile", shipped / "y2.profile", Path("y2")):
        path.touch()
    for name in ("x1", "X1", " x1.Profile"):
        assert _profile_named(name) == shipped / "x1.profile"
    assert _profile_named("y2") == Path("y2")
    for name in ("z3", "", "*", "../shipped/x1", "a\nb"):
        with pytest.raises(Error, match=r"^.* Those are: x1, y2$"):
            _profile_named(name)


@pytest.mark.parametrize("name", [path.stem for path in _replay._SHIPPED.glob("*.profile")])
def test_a_shipped_gpu_gets_a_programs_large_calls(name):
    source = """
        import numpy as np
        for n in [40] * 100 + [1200]:
            np.ones((n, n)) @ np.ones((n, n))
            np.fft.fft2(np.ones((2 * n, 2 * n), complex))
    """
    coala("run", "--policy", "host", "--trace", "run.trace", script(source))
    predicted = replay("--profile", name, "--policy", "frozen")
    assert name.upper() in predicted["notes"][0]
    for operation, library in ("dgemm", "cublas"), ("zfft", "cufft"):
        assert calls(predicted["rows"], operation=operation, library=library) == 1
        assert calls(predicted["rows"], operation=operation, device="host") == 100


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "there is no profile; run: coala calibrate, or name another machine's with --profile"),
        (["--profile", "run.trace"], "run.trace is no profile"),
        (["--profile", "none"], "'none' is neither a file nor a profile that comes with COALA"),
    ],
)
def test_bad_input(words, message):
    write_trace()
    assert message in coala("replay", "run.trace", *words, status=1).err


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["m", "k", "transa", "batch", "stacked", "reads_output", ""]),
            st.sampled_from(["", "0", "-1", "7", "T", "x=y", str(2**70)]),
        )
    )
)
def test_a_damaged_shape_is_no_task_or_a_sound_one(changes):
    shape = " ".join([SQUARE, *map("=".join, changes)])
    if question := _question(Tasks("dgemm", "", "", "", "", shape)):
        assert all(0 < size < 2**31 for size in (*question.values[:3], question.batch))
        assert set(question.values[3:]) <= {0, 1}
        assert 0 <= question.stacked < 8
    else:
        assert changes


@pytest.mark.parametrize(
    ("operation", "shape", "change"),
    [
        ("dgemv", "m=9 n=9 trans=N reads_output=0", "batch=2 stacked=7"),
        ("dgemm", SQUARE, "stacked=7"),
        ("dgemm", SQUARE, "discarded=4"),
        ("dgemm", SQUARE, f"batch={2**30} stacked=7"),
    ],
)
def test_a_shape_that_no_door_makes_is_no_task(operation, shape, change):
    assert _question(Tasks(operation, "", "", "", "", shape))
    assert not _question(Tasks(operation, "", "", "", "", f"{shape} {change}"))
