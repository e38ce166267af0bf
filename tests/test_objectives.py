"""Throughput, energy, frozen runs, and the state of a GPU: on real libraries with made-up costs."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import made_up
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from running import DEVICES, coala, in_new_process, python, run

import coala as package
from coala import _meters, _profile, _runtime
from coala._calibration.measure import find_powers
from coala._explain import Question, forecast
from coala._survey import survey
from coala.routines.table import OPERATIONS


@pytest.fixture
def products(build):
    program = build("products.c", "-lopenblas")
    return lambda policy, *sizes, **more: coala(
        "run", "--policy", policy, program, *sizes, traced=True, **more
    )


@pytest.mark.parametrize(
    ("device", "rival", "is_cpu"),
    [("cuda:7", "openblas", False), ("host", "clblast", False), ("host", "clblast", True)],
)
def test_throughput_counts_what_other_threads_have_queued(device, rival, is_cpu):
    """The routine that holds one thread up is the fastest, by 1.8 times."""
    speeds = {"openblas": 1e3, "mine": 1.8e6} | {rival: 1e6}
    models = [made_up.model(*each) for each in speeds.items()]
    made_up.save(made_up.profile(models, [replace(made_up.bus("clblast"), is_cpu=is_cpu)]))
    outcome = python(f"""
        import time
        from threading import Event, Thread
        import numpy as np
        import coala

        has_begun, may_end = Event(), Event()

        @coala.routine("dgemm", library="mine", device={device!r})
        def gemm(a, b):
            if len(a) == 80:
                has_begun.set()
                may_end.wait()
            return a @ b

        def where(n):
            with coala.use(policy) as run:
                a, b = np.random.default_rng(n).integers(-9, 9, (2, n, n)).astype(float)
                assert np.array_equal(a @ b, np.einsum("ik,kj", a, b))
            row = run.report().rows[0]
            was_chosen = "too many threads are in it" in row["reason"]
            return row["reason"].split()[0] if was_chosen else row["library"]

        policy = "throughput"
        print(where(64))
        time.sleep(0.14)  # after which a thread no longer counts
        (other := Thread(target=where, args=[80])).start()
        assert has_begun.wait(100)
        print(where(65))
        policy = "fastest"
        print(where(66))
        may_end.set()
        other.join()
        time.sleep(0.14)
        policy = "throughput"
        print(where(67))
    """)
    assert outcome.out.split() == ["mine", "mine" if is_cpu else rival, "mine", "mine"]


def among_idle_threads():
    def where(n):
        a, b = np.random.default_rng(n).integers(-9, 9, (2, n, n)).astype(float)
        with package.use("throughput") as run:
            assert np.array_equal(a @ b, np.einsum("ik,kj", a, b))
        return run.report().rows[0]["library"]

    assert where(50) == "openblas"
    with ThreadPoolExecutor(1) as pool:
        # Only threads that have had a task of late count, and this machine may stall.
        after_others = (pool.submit(where, 8).result() and where(n) for n in range(51, 56))
        assert "openblas-serial" in after_others
    time.sleep(0.14)
    assert where(56) == "openblas"


def test_throughput_leaves_cores_to_threads_that_are_between_tasks():
    """The pool would take 0.25 ms, and one thread 1 ms."""
    models = [made_up.model("openblas", 1e9), made_up.model("openblas-serial", 2.5e8)]
    made_up.save(made_up.profile(models))
    in_new_process(among_idle_threads)


@pytest.mark.parametrize(("speed", "watts", "where"), [(2e6, 900, "host"), (0.8e6, 2, "device")])
def test_energy_and_speed_may_disagree(products, device_library, speed, watts, where):
    device = DEVICES[device_library]
    models = [made_up.model("openblas", 1e6), made_up.model(device_library, speed)]
    powers = [
        _profile.Power("host", "RAPL", 10, 20, 100),
        _profile.Power(device, "NVML", 1, 1, watts),
    ]
    made_up.save(made_up.profile(models, [made_up.bus(device_library)], powers=powers))
    (row,) = products("energy", 40).rows
    assert (row["device"], row["reason"]) == (
        {"device": device}.get(where, where),
        "predicted to use the least energy",
    )
    assert products("frozen", 40).rows[0]["device"] != row["device"]


@pytest.mark.parametrize(
    ("warm", "serial", "sizes", "on_pool"),
    [
        (50, 3e6, [40, "pause", 41, "pause", 42], 0),
        (50, 3e6, [80], 1),
        (1, 6.4e4, [40, 41], 0),
        (1, 6.4e4, [40, 41, 42], 1),
        (1, 6.4e4, [40, 41, 42, "pause", "pause", 43], 1),
    ],
    ids=["rare", "large", "too few", "enough in a row", "and then rare"],
)
def test_energy_wakes_a_pool_only_if_that_repays_its_spinning(
    products, warm, serial, sizes, on_pool
):
    """A whole spin takes 5 J, and the pool saves under 2.5 J on a product of about 40."""
    models = [made_up.model("openblas", 5e7), made_up.model("openblas-serial", serial)]
    power = _profile.Power("host", "RAPL", 1, warm, warm + 50)
    made_up.save(made_up.profile(models, powers=[power]))
    outcome = products("energy", *sizes)
    others = len(set(sizes) - {"pause"}) - on_pool
    assert outcome.calls(library="openblas") == on_pool
    assert outcome.calls(library="openblas-serial", reason="would go on spinning") == others


def test_frozen_energy_ignores_the_spinning(products):
    models = [made_up.model("openblas", 1e7), made_up.model("openblas-serial", 6.4e4)]
    made_up.save(made_up.profile(models, powers=[_profile.Power("host", "RAPL", 1, 1, 51)]))
    assert products("frozen:energy", 40).calls(library="openblas") == 1


def test_a_pool_does_not_keep_energy_from_opening_a_cheaper_device(products):
    """A product takes 2 J on one thread, and 0.7 J on the pool or the device. The third would repay
    the pool's spinning, and does repay the opening."""
    models = [made_up.model("openblas", 1e7), made_up.model("openblas-serial", 6.4e4)]
    models.append(made_up.model("clblast", 3.7e5, opening=0.069))
    powers = [
        _profile.Power("host", "RAPL", 1, 1, 51),
        _profile.Power("opencl:0", "NVML", 0.01, 0.01, 1),
    ]
    made_up.save(made_up.profile(models, [made_up.bus("clblast")], powers=powers))
    outcome = products("energy", 40, 41, 42, *["pause"] * 10)
    assert outcome.calls(library="openblas-serial", reason="not yet repaid being opened") == 3
    assert "libOpenCL" in outcome.out


def test_watts_that_are_given_are_an_estimate(products):
    made_up.with_device("clblast", device=2e6)
    assert products("energy", 40).calls(device="opencl:0", reason="set COALA_WATTS=host=") == 1
    assert products("energy", 40, COALA_WATTS="host=90").calls(device="host") == 1
    watts = {"COALA_WATTS": " Host = 30-90 W,OPENCL:0=1.5-900\r"}
    assert products("energy", 40, **watts).calls(device="host", reason="as estimated from") == 1
    # 2 s at 90 + 1.5 W, and 1 s at 900 W with one of the host's cores.
    one_core = 30 + 60 / _runtime.library().coala_thread_limit()
    out = coala("explain", "dgemm", "m=100", "n=100", "k=100", "--policy", "energy", **watts).out
    assert " 183 J  chosen" in out
    assert f" {900 + one_core:.0f} J" in out
    assert "opencl:0 draws 1.5 W idle, 1.5 W warm and 900 W busy, estimated from COALA_WATTS" in out


def test_measured_watts_come_before_given_ones():
    made_up.save(
        made_up.profile(
            [made_up.model("openblas", 1)], powers=[_profile.Power("host", "RAPL", 10, 20, 30)]
        )
    )
    power = json.loads(coala("info", "--json", COALA_WATTS="host=99").out)["power"]
    assert power[0] == {
        "device": "host",
        "idle": 10,
        "warm": 20,
        "busy": 30,
        "source": "measured with RAPL",
    }


@pytest.mark.parametrize(
    "watts", ["300", "host=", "host=0", "gpu=300", "host=90-20", "host=1e3", "host=-5", "host=1,5"]
)
def test_bad_watts(monkeypatch, watts):
    monkeypatch.setenv("COALA_WATTS", watts)
    with pytest.raises(package.Error, match=f'COALA_WATTS is "{watts}", and not like'):
        package.use("energy")


@given(st.lists(st.sampled_from(["host", "cuda:0", "=", "-", ".", "9", " ", ",", "W", "é" * 20])))
def test_any_watts_are_read_or_refused(parts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COALA_WATTS", text := "".join(parts))
        is_read = not _runtime.library().coala_watts_problem()
    assert not is_read or text.count("=") <= min(
        text.count("9"), text.count("host") + text.count("cuda")
    )
    assert is_read or text.strip(" ,")


def test_rapl_counts_packages_and_memory_once_and_across_a_wrap(tmp_path):
    zones = {"0": "package-0", "0:0": "core", "0:1": "dram", "1": "psys"}
    for zone, name in zones.items():
        (folder := tmp_path / f"intel-rapl:{zone}").mkdir()
        for file, text in {
            "name": name,
            "energy_uj": 9_000_000,
            "max_energy_range_uj": 9_999_999,
        }.items():
            (folder / file).write_text(f"{text}\n")
    counter = _meters.host_counter(tmp_path)
    for file in tmp_path.glob("*/energy_uj"):
        file.write_text("2000000\n")
    assert counter() == 6
    (tmp_path / "intel-rapl:0:1/energy_uj").unlink()
    assert _meters.host_counter(tmp_path) is _meters.host_counter(tmp_path / "none") is None


def test_watts_come_from_a_counters_moves_and_work_that_went_unseen_is_done_again(monkeypatch):
    steps = [(0.0, 5.0), (0.5, 5.0), *((1 + i / 4, 9.0 + 30 * (i // 4)) for i in range(11))]
    attempts = iter([[steps[:3]], [steps]])
    monkeypatch.setattr(_meters, "_readings_during", lambda *_: next(attempts))
    assert _meters.watts_during(print, [time.monotonic], 0) == [30]


@pytest.fixture
def fake_nvml(build):
    library = build("fake_nvml.c", "-shared", "-fPIC", name="libnvidia-ml.so.1")
    return {"LD_LIBRARY_PATH": str(library.parent), "GPU_NAME": made_up.description("opencl:0")}


def test_calibration_reads_nvml(fake_nvml, monkeypatch, lazy_kernels):
    places = [each for each in survey() if each.library == "clblast" and not each.problem][:1]
    for name, value in fake_nvml.items():
        monkeypatch.setenv(name, value)
    (power,) = find_powers(places, time.monotonic() + 500)
    assert power[:2] == ("opencl:0", "NVML")
    assert 25 < power.idle <= power.warm <= power.busy < 400


@pytest.mark.gpu
@pytest.mark.alone
def test_a_gpu_draws_more_at_work():
    places = [each for each in survey() if each.library == "cublas" and not each.problem][:1]
    (power,) = (
        each for each in find_powers(places, time.monotonic() + 500) if each.meter == "NVML"
    )
    assert 1 < power.idle <= power.warm < power.busy < 2000


def on_device():
    with package.use("prefer:clblast") as run:
        np.ones((8, 8)) @ np.ones((8, 8))
    assert run.report().rows[0]["device"] == "opencl:0"


def follow_the_load():
    on_device()
    for load, seconds in [(0, 2), (100, 4), (5, 2)]:
        Path("load").write_text(str(load))
        deadline = time.monotonic() + 200
        while forecast(Question(OPERATIONS["dgemm"], [100, 100, 100, 0, 0, 0]))[0][
            1
        ].seconds != pytest.approx(seconds, rel=0.01):
            assert time.monotonic() < deadline, load
            time.sleep(0.02)


def test_a_gpu_that_another_process_keeps_busy_is_predicted_slower(fake_nvml):
    made_up.with_device("clblast", device=1e6)
    in_new_process(follow_the_load, **fake_nvml)


def pause_and_go_on():
    def predicted():
        told = []
        with package.use(lambda _, candidates: told.extend(candidates) or candidates[0]):
            np.ones((8, 8)) @ np.ones((8, 8))
        return round(next(each.seconds for each in told if each.library == "clblast"))

    on_device()
    time.sleep(1.05)
    assert predicted() == 7
    assert min(predicted() for _ in range(5)) == 0


def test_only_a_task_after_a_pause_pays_for_waking_a_gpu():
    path = made_up.with_device("clblast")
    made_up.save(
        replace(_profile.load(path), powers=[_profile.Power("opencl:0", "NVML", 1, 2, 3, 7)])
    )
    in_new_process(pause_and_go_on)


def test_a_frozen_run_ignores_time_and_opening_and_gives_the_same_bits(device_library):
    """The device is far slower than predicted, and would never repay being opened."""
    made_up.with_device(device_library, host=1e12, device=1e14, opening=100)
    source = """
        import hashlib, os
        import numpy as np
        import coala

        a, b = np.random.default_rng(0).normal(size=(2, 200, 200))
        coala.install("Frozen")
        with coala.resident(*[a, b][: int(os.environ["RESIDENT"])]):
            products = [a @ b for _ in range(5)]
        assert np.allclose(products[0], np.einsum("ik,kj", a, b))
        print(*{hashlib.sha256(each).hexdigest() for each in products}, sep="\\n")
    """
    outcomes = [python(source, traced=True, RESIDENT=count) for count in (0, 2)]
    assert [each.calls(operation="dgemm", device=DEVICES[device_library]) for each in outcomes] == [
        5,
        5,
    ]
    assert len({digest for each in outcomes for digest in each.out.split()}) == 1


def test_frozen_holds_for_a_compiled_program_and_any_policy(build):
    made_up.with_device("clblast", opening=100)
    Path("p.py").write_text(
        "f = lambda _, cs: min(cs, key=lambda c: c.seconds + c.opening_seconds)"
    )
    program = build("products.c", "-lopenblas")
    preload = {"LD_PRELOAD": _runtime.native_file(_runtime.RUNTIME), "traced": True}
    for name, device in [
        ("p.py:f", "host"),
        ("FROZEN : p.py:f", "opencl:0"),
        ("frozen:host", "host"),
    ]:
        assert run(program, 40, COALA_POLICY=name, **preload).calls(device=device) == 1
