"""Calibration, for real."""

import json
import mmap
import os
import pty
import random
import re
import signal
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import made_up
import numpy as np
import pytest
from running import COALA, DEVICES, coala, debian_blas, run, script

from coala import Error, _profile
from coala._calibration import series
from coala._calibration.learn import bus_of, learn
from coala._calibration.measure import Measurements, measure
from coala._calibration.plan import Visit
from coala._calibration.shapes import random_shapes, square
from coala._calibration.timing import Memory, runs
from coala._survey import Place, survey
from coala.routines.table import OPERATIONS


def samples_in(home):
    (path,) = home.glob("*.profile")
    return {
        (model.operation, *model.place_key): {tuple(sample.values) for sample in model.samples}
        for model in _profile.load(path).models
    }


@pytest.fixture
def slowness():
    """By how much a budget of seconds has to grow, for how slow or busy the machine is now.

    Calibration starts with this import, which takes under 2.5 s beside another test.
    """
    start = time.monotonic()
    run(sys.executable, "-c", "import coala._calibration.command, coala._calibration.learn")
    return max(1, (time.monotonic() - start) / 2.5)


def test_a_calibration_and_its_use(home, build, device_library, slowness):
    # So that all of dgemm's kernels are in the driver's cache, whatever ran here before.
    coala("run", "--policy", "prefer:clblast", build("products.c", "-lopenblas"), 64)
    first = coala("calibrate", "DGEMM", "--seconds", 8 * slowness)
    earlier = samples_in(home)
    outcome = coala("calibrate", "--seconds", 28 * slowness, "dgemm", "--html", "plots.html")
    assert f"{device_library} on {DEVICES[device_library]}" in Path("plots.html").read_text("utf-8")
    assert all(shapes <= samples_in(home)[routine] for routine, shapes in earlier.items())
    assert "held-out R2" in outcome.out
    assert f"sampling {device_library} on {DEVICES[device_library]}" in first.err + outcome.err

    (path,) = home.glob("*.profile")
    profile = _profile.load(path)
    routines = {(model.operation, model.library, model.device) for model in profile.models}
    assert routines >= {(name, "openblas", "host") for name in ("dgemm", "sgemm", "zgemm")}
    assert ("dgemm", device_library, DEVICES[device_library]) in routines
    assert DEVICES[device_library] in {bus.device for bus in profile.buses}
    info = json.loads(coala("info", "--json").out)["profile"]
    assert (info["path"], info["problem"]) == (str(path), None)
    assert len(info["routines"]) == len(profile.models)

    assert device_library in coala("explain", "dgemm", "m=500", "n=500", "k=500").out
    outcome = coala("run", build("products.c", "-lopenblas"), 100, traced=True)
    # A serial library may be the faster one here, but is not opened for a single small call.
    by_forecast = sum(
        outcome.calls(device="host", reason=each) for each in ("predicted", "to open")
    )
    assert (by_forecast, outcome.err) == (1, "")


def test_a_slow_system_blas_is_sampled_and_passed_over(build, slowness):
    reference = debian_blas("blas/libblas.so.3")
    Path("none").mkdir()
    variables = {
        "LD_LIBRARY_PATH": Path(reference[0]).parent,
        "OCL_ICD_VENDORS": Path.cwd() / "none",
    }
    calibration = coala("calibrate", "dgemm", "--seconds", 14 * slowness, **variables)
    assert "blas (system)" in calibration.out
    outcome = coala("run", build("products.c", *reference), 1500, traced=True)
    assert (outcome.calls(reason="predicted"), outcome.calls(library="blas")) == (1, 0)


def test_ctrl_c_ends_it_quietly_and_keeps_what_was_measured(home, tmp_path):
    """With an empty cache, PoCL would go on compiling for many seconds."""
    command = [*COALA, "calibrate", "dnrm2"]
    environment = os.environ | {"POCL_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        while "compiling" not in process.stderr.readline():
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
        assert re.fullmatch(r" *\d+ s  saving what has been measured\n", said), said
        assert process.wait() == -signal.SIGINT
    assert ("dnrm2", "openblas") in {key[:2] for key, shapes in samples_in(home).items() if shapes}


def test_a_short_calibration_from_cold_measures_the_most_used_on_the_host(home, tmp_path, slowness):
    coala("calibrate", "--seconds", 12 * slowness, POCL_CACHE_DIR=tmp_path / "cache")
    (path,) = home.glob("*.profile")
    models = _profile.load(path).models
    names = {precision + family for precision in "sdcz" for family in ("gemm", "gemv")}
    assert {model.operation for model in models if model.device == "host"} >= names


def test_every_family_is_sampled_and_every_operation_gets_a_model():
    places = [each for each in survey() if each.library in ("openblas-serial", "fftw-serial")]
    names = list({each.family: name for name, each in reversed(OPERATIONS.items())}.values())
    visits, everything = [], []
    for place in places:
        seconds = {name: 0.02 for name in names if place.has(OPERATIONS[name])}
        visits.append(Visit(place, False, seconds, dict.fromkeys(names, 0), cost=1))
    measure(visits, 1, time.monotonic() + 600, print, everything)
    assert [each.problems for each in everything] == [{}, {}]
    models = learn(made_up.profile([]), everything, places, deadline=0).models
    assert all(bool(model.planning) == model.operation.endswith("fft") for model in models)
    assert [model.operation for model in models] == list(OPERATIONS)
    assert {model.operation for model in models if not model.borrowed_from} == set(names)
    assert all(model.cold_seconds > model.first_seconds for model in models)


def test_a_shape_that_is_refused_is_passed_over(monkeypatch, capsys):
    def refusing(place, shape, memory):
        if shape.options[0] or place.library == "none":
            raise Error("no left eigenvectors")
        return [shape.flops / 1e12]

    def sample(library):
        place = Place(library, "cuda:0", "", "", is_cpu=False)
        series.sample_routine(place, OPERATIONS["dgeev"], Memory(), time.monotonic(), "")

    monkeypatch.setattr(series, "runs", refusing)
    sample("cusolver")
    told = [json.loads(line)["sample"][0] for line in capsys.readouterr().out.splitlines()]
    assert {(jobvl, jobvr) for _, jobvl, jobvr in told} == {(0, 0), (0, 1)}
    with pytest.raises(Error, match="no left eigenvectors"):
        sample("none")


@pytest.mark.parametrize(("name", "are_written"), [("ddot", True), ("dgemv", False)])
def test_vectors_are_rewritten_before_they_are_timed(name, are_written):
    """A page of a private mapping follows its file only until it has been written."""
    shape, path = square(OPERATIONS[name], 4096 if are_written else 64), Path("inputs")
    path.write_bytes(bytes(sum(shape.operand_bytes[:2])))
    with path.open("r+b", buffering=0) as file:
        inputs = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE)
        start, output = np.frombuffer(inputs).ctypes.data, np.zeros(64)
        addresses = [start, start + shape.operand_bytes[0], output.ctypes.data]
        memory = SimpleNamespace(operands=lambda _: addresses)
        assert runs(Place("openblas", "host", "", "", is_cpu=True), shape, memory)
        file.write(b"\1" * len(inputs))
    assert set(inputs[:]) == {0 if are_written else 1}


def test_a_folder_that_cannot_be_written_is_refused_at_once():
    Path("file").touch()
    outcome = coala("calibrate", status=1, COALA_HOME="file/home")
    assert (
        outcome.err
        == "coala: cannot save the profile in file/home. Set COALA_HOME to a writable folder\n"
    )


@pytest.mark.parametrize("can_save", [True, False])
def test_the_launcher_calibrates_first_on_a_terminal(home, can_save, slowness):
    if not can_save:
        home.touch()
    shorter = (
        "from coala import _calibration, _cli;"
        f"_calibration.FIRST_RUN_SECONDS = {round(6 * slowness)}; _cli.main()"
    )
    command = [sys.executable, "-c", shorter, "run", script("print('ran')")]
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):  # which is how a terminal ends
            while True:
                shown += os.read(ours, 4096)
        assert process.stdout.read() == b"ran\n"
    assert (b"held-out R2" in shown) == can_save == home.is_dir()
    assert (b"Set COALA_HOME" in shown) != can_save
    if can_save:
        assert run(*COALA, "run", "true").err == ""


def test_a_spike_in_one_pass_or_on_the_bus_is_dropped():
    measurements = Measurements(Place("clblast", "opencl:0", "", "", is_cpu=True))
    samples = [{"operation": "dgemm", "sample": [[9, 9, 9, 0, 0], 1458, t]} for t in (400, 1, 3)]
    points = [{"bus": [*point, 1, 1, 1]} for point in ([1, 1, 1], [2, 400, 2], [4, 3, 3])]
    measurements.gather(samples + points)
    assert [sample.seconds for sample in measurements.samples["dgemm"]] == [1.5]
    assert [point[:3] for point in bus_of(measurements).points] == [(1, 1, 1), (2, 3, 2), (4, 3, 3)]


def test_a_spike_in_the_largest_transfer_does_not_set_the_speed_of_a_bus():
    measurements = Measurements(survey()[0])
    measurements.gather([{"bus": [64, 4, 4, 2, 2, 1]}, {"bus": [128, 7, 40, 4, 4, 2]}])
    assert bus_of(measurements).points[-1] == (128, 7, 10, 4, 4, 2)


def test_shapes_are_both_square_and_skinny():
    shapes = list(islice(random_shapes(OPERATIONS["zgemm"], random.Random(0)), 500))
    ratios = [max(shape.sizes) / min(shape.sizes) for shape in shapes]
    assert sum(ratio < 2 for ratio in ratios) > 20
    assert sum(ratio > 1000 for ratio in ratios) > 20
    assert all(shape.fits for shape in shapes)
