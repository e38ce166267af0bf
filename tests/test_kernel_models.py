"""Calibrating kernels, and predicting their times."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from running import coala, python

from coala import Error, Kernel, _profile
from coala._calibration.command import empty_profile, starting_point
from coala._kernels import calibration, predicting
from coala._kernels.arguments import Grid
from coala._kernels.features import TERMS, features_of
from coala._kernels.learning import learn
from coala._kernels.models import KernelModels, Phases, Sample, TimeModel
from coala._kernels.running import OpenCLDevice
from coala._kernels.sampler import pick_shape
from coala._kernels.training_set import CHECKSUM, StandIn, cases

NEAR, FAR = OpenCLDevice("opencl:1", "near", True), OpenCLDevice("opencl:0", "far", False)
TWO_DEVICES = {"POCL_DEVICES": "basic pthread"}
UNSEEN = """kernel void wave(global const float *a, global float *out, int rounds) {
    float x = a[get_global_id(0)];
    for (int j = 0; j < rounds; j++) x = cos(x) * 0.9f + 0.1f;
    out[get_global_id(0)] = x;
}"""


def made_up_phases(features):
    """One device is slow and has the data at hand, and the other is fast and beyond a bus."""
    counts = dict(zip(TERMS, features.terms, strict=True))
    work = counts["effort"] + 2 * counts["uncoalesced"]
    up, down = features.to_device()[1], features.to_host()[1]
    return {
        device: Phases(latency + up / bus, latency + work / rate, latency + down / bus)
        for device, latency, bus, rate in [("near", 1e-5, 4e10, 1e10), ("far", 4e-5, 4e9, 1e12)]
    }


@pytest.fixture(scope="module")
def profile():
    samples = []
    for case in cases().values():
        for number in range(6):
            n, k = pick_shape(case, number, 1e9)
            features = features_of(case.kernel, case.stand_ins(n, k), case.grid(n))
            assert sum(features.arrays.values()) <= 128 << 20
            samples.append(Sample(case.name, n, k, made_up_phases(features)))
    return replace(empty_profile(), kernels=learn(samples))


def ask(function, profile, items, rounds, devices=(FAR, NEAR), resident=()):
    array = StandIn("float32", 4 * items)
    question = {"size": items, "devices": list(devices), "resident": dict(resident)}
    return function(Kernel(UNSEEN, "wave"), [array, array, rounds], profile=profile, **question)


@pytest.mark.parametrize(
    ("items", "rounds", "best"),
    [(256, 2, NEAR), (2**16, 1000, FAR), (2**22, 0, NEAR), (2**24, 90, FAR)],
)
def test_an_unseen_kernel(profile, items, rounds, best):
    array, kernel = StandIn("float32", 4 * items), Kernel(UNSEEN, "wave")
    truth = made_up_phases(features_of(kernel, [array, array, rounds], Grid((items,), None)))
    expected = {each.name: sum(truth[each.description]) for each in (FAR, NEAR)}
    assert min(expected, key=expected.get) == best.name
    assert ask(predicting.seconds, profile, items, rounds) == pytest.approx(expected, rel=0.25)
    assert ask(predicting.vote, profile, items, rounds) == best.name


def test_what_is_resident_is_not_paid_for(profile):
    cold, warm = (
        ask(predicting.seconds, profile, 2**20, 1, resident={FAR.name: there})
        for there in (set(), {0})
    )
    assert cold[FAR.name] - warm[FAR.name] == pytest.approx(4 * 2**20 / 4e9, rel=0.1)
    assert cold[NEAR.name] == warm[NEAR.name]


def test_atomics_are_contended_as_far_as_their_array_is_small():
    def share(bins):
        case = cases()["histogram"]
        features = features_of(case.kernel, case.stand_ins(2**20, bins), case.grid(2**20))
        return features.terms[TERMS.index("contended")] / features.terms[TERMS.index("atomic")]

    assert 1 > share(256) > 0.9 > 0.1 > share(2**20) > 0


def test_devices_of_one_make_share_their_models(profile):
    twin = FAR._replace(name="opencl:2")
    devices, resident = [FAR, NEAR, twin], {twin.name: {0, 1}}
    assert ask(predicting.vote, profile, 2**20, 1000, devices, resident) == twin.name


def test_without_models_a_gpu_gets_the_long_kernels(profile):
    outdated = replace(profile, kernels=replace(profile.kernels, terms=["other"]))
    for without in None, empty_profile(), outdated:
        short, long = (ask(predicting.seconds, without, 4096, n) for n in (1, 10**6))
        assert 0 < short[NEAR.name] < short[FAR.name] < long[FAR.name] < long[NEAR.name] < 100
        assert ask(predicting.vote, without, 4096, 1) is None
    assert ask(predicting.vote, profile, 64, 1, [FAR, NEAR._replace(description="new")]) is None


def test_a_device_that_always_wins_and_one_with_too_few_kernels(profile):
    quick, slow = Phases(1e-5, 1e-5, 1e-5), Phases(1, 1, 1)
    samples = [
        sample._replace(phases={"near": quick, "far": slow, "rare": quick if at < 7 else None})
        for at, sample in enumerate(profile.kernels.samples[::6])
    ]
    models = learn(samples)
    assert models.times.keys() == {"near", "far"}
    assert ask(predicting.vote, replace(profile, kernels=models), 2**20, 1000) == NEAR.name


def test_the_profile_keeps_them_as_data(profile, tmp_path):
    path = tmp_path / "profile"
    _profile.save(profile, path)
    assert _profile.load(path) == profile
    assert starting_point(path, [], afresh=False).kernels == profile.kernels
    python(f"""
        import sys, pathlib, numpy as np, coala
        sys.modules["sklearn"] = sys.modules["pyopencl"] = None
        from coala._kernels import predicting, running
        profile, a = coala._profile.load(pathlib.Path("profile")), np.zeros(64)
        devices = [running.{FAR!r}, running.{NEAR!r}]
        question = dict(size=64, profile=profile, devices=devices, resident={{}})
        kernel = coala.Kernel({UNSEEN!r}, "wave")
        assert predicting.vote(kernel, [a, a, 1], **question) == "opencl:1"
    """)
    endless = profile.kernels.pairs[0]._replace(trees=[[[0, 0, 0], [-1, 0]]])
    _profile.save(replace(profile, kernels=replace(profile.kernels, pairs=[endless])), path)
    with pytest.raises(Error, match="is damaged"):
        _profile.load(path)


def test_a_call_goes_where_the_saved_profile_says():
    outcome = python(
        """
        import dataclasses, os, numpy as np, coala
        from coala._calibration.command import empty_profile
        from coala._calibration.turn import writable_profile_path
        from coala._kernels import running
        from coala._kernels.features import TERMS
        from coala._kernels.models import KernelModels, TimeModel

        kernel = coala.Kernel("kernel void k(global int *a) { a[get_global_id(0)] *= 2; }", "k")
        devices, run, tried = running.devices()[-2:], running.run, []

        def recorded(kernel, device, *arguments, **options):
            tried.append([each.name for each in devices].index(device))
            if len(tried) == 3:
                raise running.RefusedError("made up")
            return run(kernel, device, *arguments, **options)

        running.run, a = recorded, np.arange(64, dtype=np.int32)
        for best in 1, 0, 1:
            times = {
                each.description: TimeModel([1e-12 * (at != best)] * len(TERMS), [], [0], [0])
                for at, each in enumerate(devices)
            }
            models, path = KernelModels(TERMS, times, [], 0, []), writable_profile_path()
            coala._profile.save(dataclasses.replace(empty_profile(), kernels=models), path)
            os.utime(path, (0, len(tried)))
            kernel(a, size=64)
        print(tried, a[5])
        """,
        **TWO_DEVICES,
    )
    assert outcome.out == "[1, 0, 1, 0] 40\n"


def sampled(earlier, count):
    """The sampler's first few, however long they take."""
    job = json.dumps({"deadline": time.monotonic() + 600, "earlier": earlier})
    command = [sys.executable, "-P", "-m", "coala._kernels.sampler", job]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | TWO_DEVICES) as sampler:
        results = [json.loads(sampler.stdout.readline()) for _ in range(1 + count)]
        sampler.kill()
    return results[0]["devices"], [Sample(*each["sample"]) for each in results[1:]]


def test_the_sampler_times_every_device_and_goes_on_where_it_was():
    devices, (first, *_) = sampled([], 1)
    assert len(devices) >= 2 and first.phases.keys() == set(devices)
    assert all(0 < seconds < 60 for phases in first.phases.values() for seconds in phases)
    counts = dict.fromkeys(cases(), 9) | {first.kernel: 3}
    _, (later,) = sampled([(devices, counts), (devices[:1], {first.kernel: 50})], 1)
    assert later.kernel == first.kernel and later[1:3] != first[1:3]


def test_calibration_adds_to_the_profile(profile, tmp_path, monkeypatch, capsys):
    path, waiting = tmp_path / "profile", list(profile.kernels.samples[::6])
    power = _profile.Power("host", "meter", 1, 2, 3)
    gone = {"gone": TimeModel([1] * len(TERMS), [], [], [])}
    stale = KernelModels(TERMS, gone, [], CHECKSUM + 1, waiting[:1])
    _profile.save(replace(profile, powers=[power], kernels=stale), path)

    def measure(earlier, deadline, samples):
        samples += [waiting.pop() for _ in range(5)]
        if len(earlier) == 10:
            raise KeyboardInterrupt
        return []

    def saved_after(**options):
        calibration.calibrate(5, time.monotonic(), sys.stdout, **options)
        return _profile.load(path).kernels

    monkeypatch.setattr(calibration, "measure", measure)
    monkeypatch.setattr(calibration, "writable_profile_path", lambda: path)
    assert not saved_after().times and "Run it again" in capsys.readouterr().out
    assert saved_after().times.keys() == {"near", "far"} and "10 of 56" in capsys.readouterr().out
    with pytest.raises(KeyboardInterrupt):
        saved_after()
    assert len(_profile.load(path).kernels.samples) == 15
    assert len(saved_after(afresh=True).samples) == 5
    assert _profile.load(path).powers == [power]


def test_the_command_says_what_is_wrong(home):
    assert "alone" in coala("calibrate", "kernels", "dgemm", status=2).err
    outcome = coala("calibrate", "Kernels", OCL_ICD_VENDORS="none.icd", status=1)
    assert "there is no OpenCL device" in outcome.err and not list(home.glob("*.profile"))
