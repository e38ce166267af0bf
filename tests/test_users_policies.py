"""Policies that users write, in Python and in C, through each door."""

import sys
from pathlib import Path

import made_up
import pytest
from running import COALA, DEVICES, coala, python, run, script

import coala as package

EXAMPLES = Path(__file__).parents[1] / "examples"
PRODUCTS = """
    import sys
    import numpy as np

    for n in map(int, sys.argv[1:]):
        a, b = np.random.default_rng(n).integers(-9, 9, (2, n, n)).astype(float)
        assert np.array_equal(a @ b, np.einsum("ik,kj", a, b))
"""


def policy(body, settings=""):
    """It says each time that it is asked."""
    source = f"""
        import time
        import coala

        def named(candidates, library):
            return next(each for each in candidates if each.library == library)

        @coala.policy("mine", {settings})
        def choose(task, candidates):
            print("asked", task.shape.m, flush=True)
            {body}
    """
    return f"{script(source, 'my policy.py')}:choose"


@pytest.fixture(params=["compiler", "launcher", "shim"])
def products(request, build):
    """Checked products of some sizes, under a policy."""
    if request.param == "compiler":
        command = [build("products.c", "-lopenblas", compiler=(*COALA, "cc"))]
    elif request.param == "launcher":
        command = [*COALA, "run", build("products.c", "-lopenblas")]
    else:
        command = [sys.executable, script("\n    import coala; coala.install()" + PRODUCTS)]

    def products(name, *sizes, traced=True, **variables):
        outcome = run(*command, *sizes, traced=traced, COALA_POLICY=name, **variables)
        outcome.asked = [int(line[6:]) for line in outcome.out.splitlines() if "asked" in line]
        return outcome

    return products


def test_one_policy_drives_every_door_and_is_asked_once(products, device_library):
    name = policy(
        f"return named(candidates, '{device_library}') if task.shape.m == 50 else candidates[0]"
    )
    outcome = products(name, 50, 8, 50, 60, 8, 50, 60)
    assert (outcome.asked, outcome.err) == ([50, 8, 60], "")
    assert outcome.calls(library=device_library, device=DEVICES[device_library]) == 3
    assert outcome.calls(operation="dgemm", device="host", reason="policy.py:choose chose it") == 4


def test_a_policy_that_asks_for_it_is_asked_exactly_once_a_call(products):
    """Also for operands that could be resident, and while a routine is being opened."""
    name = policy("return named(candidates, 'openblas-serial')", "remember=False")
    assert products(name, 8, 8, 200, 200, traced=False).asked == [8, 8, 200, 200]


def test_a_thousand_answers_are_remembered():
    outcome = python("""
        import numpy as np
        import coala

        asked = []
        coala.install(lambda task, candidates: asked.append(task.shape.n) or candidates[0])
        x = np.ones(1002)
        for n in 2 * [*range(2, 1002)]:
            x[:n] @ x[:n]
        print(len(asked))
    """)
    assert outcome.out == "1000\n"


def test_small_calls_that_pass_unread_are_not_taken_for_others(build):
    name = policy("return named(candidates, 'clblast') if task.shape.m == 9 else candidates[0]")
    program = build("products.c", "-lopenblas")
    outcome = coala("run", "--policy", name, program, 8, 8, 9, 8, 10, 10)
    assert outcome.out.splitlines()[:3] == ["asked 8", "asked 9", "asked 10"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return 1 / 0", "ZeroDivisionError"),
        ("return 'cublas'", "returned 'cublas', and none of: openblas on host"),
        ("while True: time.monotonic()", "has not answered in 2000 ms"),
    ],
)
def test_a_bad_policy_is_reported_once_and_fastest_takes_over(products, body, cause):
    made_up.save(
        made_up.profile([made_up.model("openblas", 1e6), made_up.model("openblas-serial", 1e9)])
    )
    outcome = products(policy(body, "timeout=2" * ("while" in body)), 64, 65, 8)
    assert outcome.asked == [64]
    assert outcome.err.count("coala: ") == outcome.err.count(cause) == 1
    assert "my policy.py" in outcome.err.partition("\n")[2]  # in the traceback
    assert outcome.calls(library="openblas-serial", reason="has failed; predicted to finish") == 2


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import nothing_such\ndef f(): pass", "No module named"),
        ("import os\ndef f(*_): os._exit(3)", "has ended its process"),
    ],
)
def test_a_program_outlives_its_policy(build, source, cause):
    name = f"{script(source)}:f"
    outcome = coala("run", "--policy", name, build("products.c", "-lopenblas"), 40, 41, traced=True)
    assert outcome.err.count("coala: ") == 1
    assert cause in outcome.err
    assert outcome.calls(reason="has failed") == 2


def test_a_policy_that_calls_numpy_does_not_recurse(products):
    body = "import numpy as np; np.linalg.inv(np.eye(70) @ np.eye(70)); return candidates[0]"
    outcome = products(policy(body, "timeout=300"), 40)
    assert (outcome.asked, outcome.err) == ([40], "")
    assert outcome.calls(operation="dgemm") == outcome.calls(reason="chose it") == 1


def test_the_policys_process_is_none_of_the_programs_business(door):
    name = policy("return named(candidates, 'openblas-serial')")
    outcome = run(*door("family.c", "-lopenblas"), traced=True, COALA_POLICY=name)
    assert (outcome.calls(library="openblas-serial"), outcome.err) == (4, "")


def test_what_a_policy_is_told():
    made_up.with_device("clblast", host=1e9, device=1e12, opening=3, bytes_a_second=1e8)
    python(
        """
        import numpy as np
        import pytest
        import coala

        told = []
        with coala.use(lambda task, candidates: told.append((task, candidates)) or candidates[0]):
            np.ones((5, 30, 40)) @ np.ones((5, 40, 20))
        ((task, (original, *others)),) = told
        assert (*task[:3], task.shape.k) == ("dgemm", (20, 30, 40), 5, 40)
        assert (task.flops, task.bytes, task.site) == (240_000, 104_000, f"{__file__}:8")
        assert original[:3] == ("openblas", "host", True)
        assert original[3:] == pytest.approx((240e-6, 240e-6 * (60 + 2), 0), rel=0.01)
        (device,) = (each for each in others if not each.is_host)
        assert (device.library, device.device) == ("clblast", "opencl:0")
        assert device.opening_seconds == pytest.approx(3 + 15)  # with a stack's kernels
        assert device.seconds == pytest.approx(1.04e-3, rel=0.05)
        assert {each.seconds for each in others if each.is_host} == {float("inf")}
        """,
        COALA_WATTS="host=60, opencl:0=2-100",
    )


def test_threads_forks_and_ctrl_c_in_python():
    outcome = python(
        """
        import os, signal, time
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        import coala

        asked = []

        @coala.policy
        def Mine(task, candidates):
            asked.append(task.shape.m)
            if task.shape.m == 99:
                os.kill(os.getpid(), signal.SIGINT)
            return next(each for each in candidates if each.library == "openblas-serial")

        def square(n):
            assert (np.ones((n, n)) @ np.ones((n, n)) == n).all()

        with coala.use(" MINE ") as run, ThreadPoolExecutor(4) as pool:
            list(pool.map(square, range(40, 60)))
        assert sorted(asked) == list(range(40, 60))
        assert {row["library"] for row in run.report().rows} == {"openblas-serial"}
        coala.install("mine")
        if os.fork() == 0:
            square(61)
            os._exit(asked[-1])
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 61
        try:
            square(99)
            time.sleep(300)
        except KeyboardInterrupt:
            square(40)  # which a new block or install asks about again
            print(asked[-2:])
    """,
        PYTHONWARNINGS="ignore",
    )
    assert (outcome.out, outcome.err) == ("[99, 40]\n", "")


def test_a_policy_may_be_any_callable_and_leaves_the_path_alone():
    script("def first(task, candidates): return candidates[0]", "p.py")
    outcome = python("""
        import dataclasses, sys
        import numpy as np
        import coala

        @dataclasses.dataclass
        class Named:
            library: str

            def __call__(self, task, candidates):
                return next(each for each in candidates if each.library == self.library)

        before = sys.path.copy()
        for policy in (Named("openblas-serial"), Named("openblas"), "p.py:first"):
            with coala.use(policy) as run:
                np.ones((8, 8)) @ np.ones((8, 8))
            print(run.report().rows[0]["library"])
        assert sys.path == before
    """)
    assert (outcome.out.split(), outcome.err) == (["openblas-serial", "openblas", "openblas"], "")


def test_a_traceback_starts_in_the_policy_whatever_its_folder_is_called(build):
    Path("policies").mkdir()
    name = f"{script('def f(*_): raise KeyError', 'policies/p.py')}:f"
    lines = coala("run", "--policy", name, build("products.c", "-lopenblas"), 8).err.splitlines()
    assert lines[2].endswith('policies/p.py", line 1, in f')


def test_a_policys_threads_do_not_keep_the_programs_output_open(build):
    name = policy(
        "import threading; threading.Timer(99, print, ['late']).start(); return candidates[0]"
    )
    out = coala("run", "--policy", name, build("products.c", "-lopenblas"), 8).out
    assert "asked 8" in out
    assert "late" not in out


def test_explain_gives_a_policys_own_reason_and_no_library_that_is_missing():
    task = "explain", "dgemm", "m=99", "n=99", "k=99", "--policy"
    assert "choose chose it" in coala(*task, policy("return candidates[0]")).out
    assert "is not available" in coala(*task, "prefer:cublas", CUDA_VISIBLE_DEVICES="").out


def test_an_entry_point(products, tmp_path):
    policy("return named(candidates, 'openblas-serial')")
    (folder := tmp_path / "packages/theirs-1.dist-info").mkdir(parents=True)
    Path("my policy.py").rename(folder.parent / "theirs.py")
    (folder / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (folder / "entry_points.txt").write_text("[coala.policies]\nTheir-Best = theirs:choose\n")
    outcome = products("their-best", 40, PYTHONPATH=folder.parent)
    assert outcome.calls(library="openblas-serial", reason="the policy their-best chose it") == 1


def test_an_entry_point_that_cannot_be_imported(tmp_path):
    (folder := tmp_path / "theirs-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (folder / "entry_points.txt").write_text("[coala.policies]\nlost = nowhere:choose\n")
    outcome = python("import coala; coala.use('lost').__enter__()", status=1, PYTHONPATH=tmp_path)
    assert "InvalidError: the policy lost, nowhere:choose, raised ModuleNotFound" in outcome.err


@pytest.mark.parametrize("timeout", [None, "5", 0, float("nan")])
def test_a_bad_timeout(timeout):
    with pytest.raises(package.Error, match="timeout must be over 0"):
        package.policy(timeout=timeout)(print)


def test_waiting_for_other_threads_answers_is_no_hang():
    outcome = python("""
        import time
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        import coala

        @coala.policy(timeout=1)
        def slow(task, candidates):
            time.sleep(0.1)
            return candidates[0]

        with coala.use("slow") as run, ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda n: np.ones((n, n)) @ np.ones((n, n)), range(40, 56)))
        print(sum(row["calls"] for row in run.report().rows if "chose it" in row["reason"]))
    """)
    assert (outcome.out, outcome.err) == ("16\n", "")


def test_a_file_as_people_save_it(products):
    source = "# -*- coding: latin-1 -*-\r\ndef élu(task, candidates):\r\n\treturn candidates[0]\r\n"
    Path("Règle 1.PY").write_bytes(source.encode("latin-1"))
    assert products(" Règle 1.PY:élu\r", 40).calls(reason="Règle 1.PY:élu chose it") == 1


def test_the_examples_agree(build):
    """The device is predicted to take 0.55 of the host's time at 40, and 0.37 at 60."""
    made_up.with_device("clblast", host=1e6, bytes_a_second=7.3e5)
    coala("cc", "-shared", "-fPIC", "-Wall", "-Werror", EXAMPLES / "thrifty.c", "-o", "thrifty.so")
    for name in (f"{EXAMPLES}/thrifty.py:thrifty", "thrifty.so"):
        outcome = coala(
            "run", "--policy", name, build("products.c", "-lopenblas"), 40, 60, 60, traced=True
        )
        assert (outcome.calls(device="host"), outcome.calls(device="opencl:0")) == (1, 2)


@pytest.fixture
def plugged(build):
    def plugged(*sizes, version=1, every_time=0, **variables):
        flags = f"-I{EXAMPLES.parent}/runtime", f"-DVERSION={version}", f"-DEVERY_TIME={every_time}"
        plugin = build("plugin.c", "-shared", "-fPIC", *flags, name="plugin.so")
        program = build("products.c", "-lopenblas")
        return coala("run", "--policy", plugin, program, *sizes, traced=True, **variables)

    return plugged


@pytest.mark.parametrize(("every_time", "asked", "elsewhere"), [(0, 1, 0), (1, 4, 2)])
def test_a_plug_in(plugged, every_time, asked, elsewhere):
    outcome = plugged(40, 40, 40, 40, every_time=every_time)
    assert outcome.out.count("dgemm k=40 of openblas\n") == outcome.out.count("dgemm") == asked
    assert (outcome.calls(), outcome.calls(library="openblas-serial")) == (4, elsewhere)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"ANSWER": 99}, "returned 99"),
        ({"ANSWER": -1}, "returned -1"),
        ({"version": 2}, "version 2"),
    ],
)
def test_a_bad_plug_in(plugged, settings, cause):
    outcome = plugged(40, 41, **settings)
    assert outcome.err.count("\n") == outcome.err.count(cause) == 1
    assert outcome.calls(reason="has failed") == 2


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.py:f", "missing.py: No such file"),
        ("good.py:chose", 'Did you mean "choose"?'),
        ("good.py", "as in good.py:choose"),
        ("bad.py:f", "bad.py is not valid Python"),
        ("./missing.so", "there is no plug-in ./missing.so"),
        ("frozen:enrgy", 'Did you mean "energy"?'),
    ],
)
def test_a_bad_name(name, message):
    script("def choose(task, candidates): pass", "good.py")
    script("def f(:", "bad.py")
    with pytest.raises(package.Error, match=message.replace("?", r"\?")):
        package.use(name)


@pytest.mark.parametrize(
    "settings", [{"name": "Fastest"}, {"name": "a:b"}, {"name": " "}, {"timeout": 0}]
)
def test_a_bad_registration(settings):
    with pytest.raises(package.Error):
        package.policy(**settings)(min)
