"""Calibration, for real, and its training on made-up samples."""

import json
import math
import os
import pty
import random
import signal
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from gemm_calls import Gemm
from running import COALA, DEVICES, coala, debian_blas, run, script

import coala as shim
from coala import _profile
from coala._calibration.learn import bus_of
from coala._calibration.measure import Measurements
from coala._calibration.shapes import random_shapes
from coala._survey import Place
from coala.policies.training import features_of, log_utilisation, train
from coala.routines.table import OPERATIONS


def test_a_calibration_and_its_use(home, build, device_library):
    with shim.use("prefer:clblast"):  # so that the kernels are in the driver's cache
        for precision in "sdcz":
            for transa, transb in ("NN", "NT", "TN", "TT"):
                Gemm(precision, transa=transa, transb=transb).call()
    outcome = coala("calibrate", "--seconds", 40)
    assert "held-out R2" in outcome.out
    assert f"sampling {device_library} on {DEVICES[device_library]}" in outcome.err

    (path,) = home.glob("*.profile")
    profile = _profile.load(path)
    routines = {(model.operation, model.library, model.device) for model in profile.models}
    assert routines >= {(name, "openblas", "host") for name in OPERATIONS}
    assert ("dgemm", device_library, DEVICES[device_library]) in routines
    assert DEVICES[device_library] in {bus.device for bus in profile.buses}
    info = json.loads(coala("info", "--json").out)["profile"]
    assert (info["path"], info["problem"]) == (str(path), None)
    assert len(info["routines"]) == len(profile.models)

    assert device_library in coala("explain", "dgemm", "m=500", "n=500", "k=500").out
    outcome = coala("run", build("products.c", "-lopenblas"), 100, traced=True)
    assert (outcome.calls(device="host", reason="predicted"), outcome.err) == (1, "")


def test_a_slow_system_blas_is_sampled_and_passed_over(build):
    reference = debian_blas("blas/libblas.so.3")
    Path("none").mkdir()
    variables = {
        "LD_LIBRARY_PATH": Path(reference[0]).parent,
        "OCL_ICD_VENDORS": Path.cwd() / "none",
    }
    assert "blas (system)" in coala("calibrate", "--seconds", 15, **variables).out
    outcome = coala("run", build("products.c", *reference), 1500, traced=True)
    assert outcome.calls(library="openblas", reason="predicted") == 1


def test_ctrl_c_ends_it_quietly(home, tmp_path):
    """With an empty cache, PoCL would go on compiling for many seconds."""
    command = ["env", "--default-signal", *COALA, "calibrate", "--seconds", "3000"]
    environment = os.environ | {"POCL_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        while "compiling" not in process.stderr.readline():
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", -signal.SIGINT)
    assert not list(home.iterdir())


def test_a_short_calibration_from_cold_measures_the_host(home, tmp_path):
    coala("calibrate", "--seconds", 12, POCL_CACHE_DIR=tmp_path / "cache")
    (path,) = home.glob("*.profile")
    models = _profile.load(path).models
    assert {model.operation for model in models if model.device == "host"} == set(OPERATIONS)


def test_a_folder_that_cannot_be_written_is_refused_at_once():
    Path("file").touch()
    outcome = coala("calibrate", status=1, COALA_HOME="file/home")
    assert (
        outcome.err
        == "coala: cannot save the profile in file/home. Set COALA_HOME to a writable folder\n"
    )


@pytest.mark.parametrize("can_save", [True, False])
def test_the_launcher_calibrates_first_on_a_terminal(home, can_save):
    if not can_save:
        home.touch()
    shorter = "from coala import _calibration, _cli; _calibration.DEFAULT_SECONDS = 10; _cli.main()"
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


def made_up_samples(count):
    """Of a routine with a fixed cost, a peak rate and a memory of limited speed."""
    shapes = list(islice(random_shapes(OPERATIONS["dgemm"], random.Random(0)), count))
    values = np.array([shape.sizes + shape.options for shape in shapes], float)
    seconds = [5e-6 + max(each.flops / 5e11, sum(each.operand_bytes) / 5e10) for each in shapes]
    return values, np.array([shape.flops for shape in shapes]) / seconds


@pytest.mark.parametrize("spikes", [0, 0.05])
def test_training_finds_the_rate_in_spite_of_spikes(spikes):
    values, rates = made_up_samples(700)
    disturbed = np.where(np.random.default_rng(0).random(700) < spikes, rates / 400, rates)
    fit = train(values[:500], disturbed[:500], 3, deadline=math.inf)
    predicted = fit.peak * 2 ** log_utilisation(fit.network, features_of(values[500:], 3))
    assert np.quantile(abs(predicted / rates[500:] - 1), 0.9) < 0.15
    # The stated accuracy does count them.
    assert (fit.held_out_r2 > 0.98) == (spikes == 0)


def test_sizes_beyond_the_samples_grow_with_their_flops():
    values, rates = made_up_samples(300)
    network = train(values, rates, 3, deadline=0).network
    far = features_of(np.array([[1e6, 1e6, 1e6, 0, 0], [1e9, 1e8, 1e7, 0, 0]]), 3)
    first, second = log_utilisation(network, far)
    assert first == pytest.approx(second)


def test_a_spike_in_one_pass_or_on_the_bus_is_dropped():
    measurements = Measurements(Place("clblast", "opencl:0", "", "", is_cpu=True))
    samples = [{"operation": "dgemm", "sample": [[9, 9, 9, 0, 0], 1458, t]} for t in (400, 1, 3)]
    points = [{"bus": [*point, 1, 1, 1]} for point in ([1, 1, 1], [2, 400, 2], [4, 3, 3])]
    measurements.gather(samples + points)
    assert [sample.seconds for sample in measurements.samples["dgemm"]] == [1.5]
    assert [point[:3] for point in bus_of(measurements).points] == [(1, 1, 1), (2, 3, 2), (4, 3, 3)]


def test_shapes_are_both_square_and_skinny():
    shapes = list(islice(random_shapes(OPERATIONS["zgemm"], random.Random(0)), 500))
    ratios = [max(shape.sizes) / min(shape.sizes) for shape in shapes]
    assert sum(ratio < 2 for ratio in ratios) > 20
    assert sum(ratio > 1000 for ratio in ratios) > 20
    assert all(shape.fits for shape in shapes)
