import ctypes
import gc
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest
from running import COALA, debian_blas, run

from coala._install import RUNTIME, native_file

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

for variable in [name for name in os.environ if name.startswith("COALA_")]:
    del os.environ[variable]

# The tests start Python hundreds of times, and each would compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# OpenBLAS's idle threads would spin on the cores that the other test process needs.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# PoCL would compile each of CLBlast's kernels twice: for any grid, and for the one at hand.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
# nohup and a shell's `&` ignore these for every child too. A handler holds for this process alone.
for number in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

HAS_GPU = Path("/dev/nvidiactl").exists()
PROGRAMS = Path(__file__).parent / "programs"
AS_A_MODULE = """
import ctypes, sys, coala, coala._slots
words, module = [word.encode() for word in sys.argv[1:]], ctypes.CDLL(sys.argv[1])
coala.install()
coala._slots.redirect(sys.argv[1])
sys.exit(module.main(len(words), (ctypes.c_char_p * len(words))(*words)))
"""


def pytest_configure(config):
    config.addinivalue_line("markers", "alone: it needs all cores or the whole GPU to itself")
    config.addinivalue_line("markers", "every_door: its `door` is also the shim")
    config.addinivalue_line("markers", "at_both_ends: of the range of numpy and scipy, too")


def pytest_generate_tests(metafunc):
    if "door" in metafunc.fixturenames:
        shim = ["shim"] * bool(metafunc.definition.get_closest_marker("every_door"))
        metafunc.parametrize("door", ["launcher", "compiler", *shim], indirect=True)


def pytest_collection_modifyitems(items):
    """The two longest files first, so that `make test`'s two processes end together. Last come
    those that import PyTorch, Dask or PyOpenCL, which ends the tracking of writes for good."""

    def stage(item):
        name = item.path.stem.removeprefix("test_")
        is_late = name.startswith(("models", "predictors", "cluster", "executor", "kernel"))
        return 2 if is_late else name not in ("blas", "installing")

    items.sort(key=stage)


def pytest_collection_finish():
    assert "pyopencl" not in sys.modules, "it would turn tracking off for every test"
    gc.freeze()  # or each garbage collection would go through thousands of tests


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("there is no NVIDIA GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", "only GPU tests may be skipped"
    return report


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty folder for profiles. Tests also run outside the checkout, as users' programs do."""
    monkeypatch.setenv("COALA_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(scope="session", params=["clblast", pytest.param("cublas", marks=pytest.mark.gpu)])
def device_library(request):
    return request.param


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Builds a file of programs/, once for each set of arguments."""
    built = {}

    def build(source, *flags, compiler=("cc",), name=None):
        key = source, flags, tuple(compiler), name
        if key not in built:
            output = tmp_path_factory.mktemp("built") / (name or Path(source).stem)
            command = [*compiler, "-O1", "-Wall", "-Wextra", "-Werror", PROGRAMS / source]
            subprocess.run([*command, "-o", output, *flags, "-lm", "-pthread"], check=True)
            built[key] = output
        return built[key]

    return build


@pytest.fixture(scope="session")
def relay_to(build):
    """Builds relay.c, which then needs one of Debian's BLAS libraries by its path.

    By its usual name it would get whichever of them this process had loaded first.
    """

    def relay_to(name):
        flags = "-shared", "-fPIC"
        stand_in = build("relay.c", *flags, f"-Wl,-soname,{debian_blas(name)[0]}", name="blas.so")
        return build("relay.c", *flags, "-Wl,--no-as-needed", stand_in, name="relay.so")

    return relay_to


@pytest.fixture(scope="session")
def relay(relay_to):
    """For calls whose original is the reference BLAS."""
    ctypes.CDLL("libopenblas.so.0")  # first, to stay the original of calls straight from ctypes
    return ctypes.CDLL(relay_to("blas/libblas.so.3"))


@pytest.fixture(autouse=True)
def lazy_layer(build):
    """This process always has it, whichever test opens OpenCL. os.environ is not told, so the
    programs that a test runs meet the driver as it is."""
    layer = build("lazy_layer.c", "-shared", "-fPIC")
    os.putenv("OPENCL_LAYERS", layer)
    return layer


@pytest.fixture
def lazy_kernels(lazy_layer, monkeypatch):
    """Has PoCL compile only the kernels that run, in the test's programs too."""
    monkeypatch.setenv("OPENCL_LAYERS", str(lazy_layer))


@pytest.fixture
def quick_kernels(request, lazy_kernels, monkeypatch):
    """Has PoCL compile three times as fast, into slow code. A process compiles a routine only once,
    so this spares gemm and gemv, which other tests give large tasks. It spares scal too, whose
    kernel never ends when PoCL 6 compiles it so."""
    if not re.search("gem[mv]|scal", request.node.name):
        monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable")


@pytest.fixture
def copying(monkeypatch):
    """Has a coala.Kernel copy its arrays for PoCL, as it does for a GPU."""
    monkeypatch.setattr("coala._kernels.buffers.can_use_in_place", lambda *_: False)


@pytest.fixture
def layer(build):
    """For OPENCL_LAYERS."""
    faulty = build("faulty_layer.c", "-shared", "-fPIC", name="layer.so")
    return ":".join(filter(None, [str(faulty), os.environ.get("OPENCL_LAYERS")]))


@pytest.fixture
def door(request, build):
    """Builds a C program for one door, and gives the command that runs it through that door.
    The mark `every_door` adds the shim, to which the program is an extension module."""

    def command(source, *flags):
        if request.param == "compiler":
            return [build(source, *flags, compiler=(*COALA, "cc"))]
        if request.param == "shim":
            return [sys.executable, "-Pc", AS_A_MODULE, build(source, "-shared", "-fPIC", *flags)]
        return ["env", f"LD_PRELOAD={native_file(RUNTIME)}", build(source, *flags)]

    return command


@pytest.fixture
def soak(tmp_path_factory, lazy_kernels):
    """Runs benchmarks/soak.py, which checks all that it does."""
    command = sys.executable, PROGRAMS.parents[1] / "benchmarks" / "soak.py"
    programs = tmp_path_factory.getbasetemp() / "soak"

    def soak(*arguments):
        outcome = run(*command, "--patience", 280, "--programs", programs, *arguments)
        assert "It passed" in outcome.out
        assert outcome.err == ""

    return soak
