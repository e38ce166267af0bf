"""The runtime, built with each sanitizer, under the soak and other broad work."""

import os
import shlex
import shutil
import sys
import sysconfig
from functools import cache
from pathlib import Path

import made_up
import pytest
from running import COALA, run, script
from test_retargeting import EXAMPLES, INTERFACES, SHARED, checked_sequences

TESTS = Path(__file__).parent
CHECKS = {"asan": "address,undefined,float-cast-overflow", "tsan": "thread"}
ASAN_OPTIONS = [
    "detect_leaks=0",  # That takes ptrace, which a container may forbid. The soak watches the heap.
    "handle_segv=0",  # The handler would loop where the sanitizer dies at its start.
    "verify_asan_link_order=0",  # It is preloaded under another name.
    "intercept_tls_get_addr=0",  # It misreads newer glibc's blocks.
    "new_delete_type_mismatch=0",  # Only C++ can do that, and clFFT does when it destroys a plan.
    "malloc_context_size=4",
]
OPTIONS = {
    "ASAN_OPTIONS": " ".join(ASAN_OPTIONS),
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": f"handle_segv=0 suppressions='{TESTS}/programs/vendors.supp'",
}
BROAD_TESTS = [
    "blas.py::test_any_call",
    "lapack.py",
    "linalg.py::test_functions_of_any_matrix",
    "transforms.py::test_any_layouts_in_one_buffer",
]


def compilers_file(name):
    return run("cc", f"-print-file-name={name}").out.strip()


@pytest.fixture(scope="module")
def runtime_with(tmp_path_factory):
    @cache
    def runtime_with(sanitizer):
        folder = tmp_path_factory.mktemp(sanitizer) / "runtime"
        settings = f"-DCOALA_SANITIZE={CHECKS[sanitizer]}", f"-DPython_EXECUTABLE={sys.executable}"
        run("cmake", "-S", TESTS.parent, "-B", folder, "-DCMAKE_RULE_MESSAGES=OFF", *settings)
        run("cmake", "--build", folder, "--target", "coala")
        return folder / "libcoala.so"

    return runtime_with


@pytest.fixture
def under(build, monkeypatch):
    """The start of a command that runs under a sanitizer, with some libraries preloaded."""
    for name, value in OPTIONS.items():
        monkeypatch.setenv(name, value)

    def under(sanitizer, *libraries):
        # A compiled program uses the pool only if its malloc is from a file with such a name.
        disguised = Path(f"libc.so.{sanitizer}").absolute()
        disguised.symlink_to(compilers_file(f"lib{sanitizer}.so"))
        # CLBlast throws, and the sanitizer looks for the function that does so only at its start.
        first = disguised, "libstdc++.so.6", build("sanitized.c", "-shared", "-fPIC")
        return "bash", f"{TESTS}/programs/sanitized.sh", ":".join(map(str, (*first, *libraries)))

    return under


@pytest.fixture
def under_asan(runtime_with, under, lazy_kernels, monkeypatch):
    """For C programs. This runtime is not installed, so it cannot find Python or OpenBLAS."""
    monkeypatch.setenv("_COALA_PYTHON", sys.executable)
    monkeypatch.setenv("_COALA_PACKAGES", sysconfig.get_path("platlib"))
    return under("asan", runtime_with("asan"))


@pytest.fixture
def in_python(runtime_with, under):
    """Runs a statement in a Python whose runtime has AddressSanitizer and UBSan."""

    def in_python(statement):
        runtime = runtime_with("asan")
        source = f"""
            import sys, coala, pytest
            coala.__path__.insert(0, {str(runtime.parents[1])!r})
            sys.path.insert(0, {str(TESTS)!r})
            {statement}
            assert {str(runtime)!r} in open("/proc/self/maps").read()
        """
        run(*under("asan"), sys.executable, script(source))

    return in_python


@pytest.mark.parametrize("way_in", ["compiler", "launcher"])
@pytest.mark.parametrize("sanitizer", CHECKS)
def test_a_soak(runtime_with, under, soak, sanitizer, way_in):
    """It does not fork, since a sanitizer's own locks may be held just then."""
    command = shlex.join(under(sanitizer, runtime_with(sanitizer)))
    soak("clblast", "--doors", way_in, "--calls", 5000, "--no-forks", "--under", command)


@pytest.mark.parametrize("interface", INTERFACES)
def test_retargeted_sequences(under_asan, build, interface):
    sequences = checked_sequences(build, interface, under_asan)
    assert sequences(1, 150, 6).calls(device="host") > 250
    assert sequences(2, 10, 200, COALA_POLICY="prefer:clblast").calls(device="opencl:0") > 15


@pytest.mark.parametrize("language", ["c", "python"])
def test_a_users_policy(under_asan, build, language):
    """The examples, which give the device only the larger of these sizes."""
    made_up.with_device("clblast", host=1e6, bytes_a_second=7.3e5)
    policy = f"{EXAMPLES}/thrifty.py:thrifty"
    if language == "c":
        policy = build(EXAMPLES / "thrifty.c", *SHARED, compiler=(*COALA, "cc"), name="thrifty.so")
    program = build("products.c", "-lopenblas")
    outcome = run(*under_asan, program, 40, 60, 60, traced=True, COALA_POLICY=policy)
    chosen = [outcome.calls(device=each, reason="chose it") for each in ("host", "opencl:0")]
    assert (chosen, outcome.err) == ([1, 2], "")


def test_every_operation_through_python(in_python, tmp_path):
    """Other files' tests, whose calls are on the host and in their own process."""
    words = [f"{TESTS}/test_{name}" for name in BROAD_TESTS]
    words += "-m", "not gpu", "-k", "not (blis or atlas or clblast or singular)", "--capture=sys"
    words += "-p", "no:cacheprovider", "--basetemp", str(tmp_path / "inner")
    in_python(f"assert pytest.main({words!r}) == 0")


def test_mutated_profiles(in_python):
    in_python("import test_fuzzed_profiles; test_fuzzed_profiles.predict_with_mutations()")


def test_mutated_shapes(in_python):
    in_python("import test_fuzzed_traces; test_fuzzed_traces.replay_any_shapes()")


@pytest.mark.gpu
def test_a_soak_under_compute_sanitizer(soak):
    """A driver's error is left to the soak, which fails if a task does. The libraries make calls
    that are meant to fail."""
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    tool = shutil.which("compute-sanitizer") or f"{toolkit}/bin/compute-sanitizer"
    log = Path("log")
    log.touch()
    command = shlex.join(
        [tool, "--error-exitcode", "1", "--report-api-errors", "no", "--log-file", str(log)]
    )
    options = "--calls", 3000, "--no-forks", "--no-faults", "--patience", 30
    try:
        soak("cublas", "--doors", "compiler", *options, "--under", command)
    finally:
        print(log.read_text())
    assert "ERROR SUMMARY: 0 errors" in log.read_text()
