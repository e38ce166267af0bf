"""C programs through both of their doors, at the edges of BLAS and of a process's life."""

import os
import signal
from pathlib import Path

import made_up
import pytest
from running import BLAS_DEVICES, COALA, DEVICES, coala, debian_blas, run

OPENBLAS = ("-lopenblas",)
REFERENCE_LAPACK = (*debian_blas("lapack/liblapack.so.3"), *debian_blas("blas/libblas.so.3"))


def prefer(library, *command, **options):
    return run(*command, traced=True, COALA_POLICY=f"prefer:{library}", **options)


def test_every_precision_layout_and_transpose(door, device_library):
    outcome = prefer(device_library, *door("every_gemm.c", *OPENBLAS))
    for precision in "sdcz":
        assert outcome.calls(operation=f"{precision}gemm", device=DEVICES[device_library]) == 27
    assert outcome.calls() == 4 * 27


def test_bundled_openblas_takes_over_from_the_reference_blas(door):
    """Whose CBLAS calls its own Fortran names, which must not be counted again."""
    outcome = prefer("openblas", *door("every_gemm.c", *debian_blas("blas/libblas.so.3")))
    assert outcome.calls(library="openblas", device="host") == outcome.calls() == 4 * 27
    outcome = run(*door("every_gemm.c", *debian_blas("blas/libblas.so.3")), traced=True)
    assert outcome.calls(library="blas", device="host") == outcome.calls() == 4 * 27


def test_a_second_openblas_is_not_loaded(door):
    outcome = prefer("openblas", *door("products.c", *OPENBLAS), 100)
    assert (outcome.calls(library="openblas"), outcome.out) == (1, "")


@pytest.mark.every_door
def test_invalid_arguments_reach_the_original(door, device_library):
    outcome = prefer(device_library, *door("edges.c", *OPENBLAS), "invalid")
    assert outcome.calls(device="host", reason="invalid") == 6
    assert outcome.calls(device=DEVICES[device_library]) == 1


@pytest.mark.every_door
def test_nothing_to_multiply(door, device_library):
    command = door("edges.c", *OPENBLAS)
    assert prefer(device_library, *command, "trivial").calls(reason="nothing to compute") == 3


@pytest.mark.every_door
def test_edges_on_a_device(door, device_library, quick_kernels):
    counts = {"fenced": 1, "hidden-lengths": 1, "unread-output": 3, "triangle": 1, "increments": 0}
    counts |= {"single-precision": 1, "environment": 8}
    outcome = prefer(device_library, *door("edges.c", *OPENBLAS), *counts)
    assert outcome.calls(device=DEVICES[device_library]) == sum(counts.values())
    assert outcome.calls(device="host") == outcome.calls(reason="negative or zero") == 2


@pytest.mark.every_door
def test_deciding_leaves_flags_and_errno_alone(door):
    made_up.with_device("clblast", host=1e9, device=1e8)
    outcome = run(*door("edges.c", *OPENBLAS), "environment", traced=True)
    assert outcome.calls(device="host", reason="predicted") == 8


@pytest.mark.every_door
def test_64_bit_integers(door, device_library):
    outcome = prefer(device_library, *door("wide.c", *debian_blas("blas64/libblas64.so.3")))
    assert outcome.out.split() == ["76", "76"]
    assert outcome.calls(device=DEVICES[device_library]) == outcome.calls(reason="too large") == 1


def test_a_function_of_the_programs_own_is_left_alone(door, build):
    library = build("own_dgemm.c", "-shared", "-fPIC", name="libown.so")
    outcome = prefer("clblast", *door("edges.c", str(library), *OPENBLAS), "fenced", status=99)
    assert outcome.out == "own dgemm\n"
    assert outcome.calls(reason="defines this function itself") == 1


@pytest.mark.parametrize("flags", [(), ("-fno-pie", "-no-pie")], ids=["pie", "no-pie"])
@pytest.mark.parametrize("launcher", [[], [*COALA, "run"]], ids=["alone", "launched"])
def test_a_compiled_call_is_counted_once(build, flags, launcher):
    program = build("edges.c", *flags, *OPENBLAS, compiler=(*COALA, "cc"))
    outcome = prefer("clblast", *launcher, program, "invalid")
    assert (outcome.calls(reason="invalid"), outcome.calls(device="opencl:0")) == (6, 1)


def test_calls_before_and_after_main(door, device_library):
    outcome = prefer(device_library, *door("lifetime.c", *OPENBLAS), "ends", status=7)
    assert outcome.calls(device=DEVICES[device_library]) == outcome.calls(reason="exiting") == 1


@pytest.mark.parametrize(
    ("case", "on_device", "on_host"),
    [("fork-before", 1, 0), ("fork-after", 2, 1), ("fork-during", 2001, 20), ("threads", 800, 0)],
)
@pytest.mark.every_door
def test_forks_and_threads(door, device_library, case, on_device, on_host):
    outcome = prefer(device_library, *door("lifetime.c", *OPENBLAS), case, status=7)
    assert outcome.calls(device=DEVICES[device_library]) == on_device
    assert outcome.calls(device="host") == outcome.calls(reason="forked") == on_host


@pytest.mark.every_door
def test_the_hosts_path_takes_no_lock(door, build):
    """Tiny calls and others, once each site and shape has been met."""
    made_up.with_device("clblast", host=1e9, device=1e5)
    counter = build("counted_locks.c", "-shared", "-fPIC", "-ldl")
    command = door("products.c", *OPENBLAS)
    if command[0] == "env":
        command[1] += f":{counter}"

    def locks(rounds, **variables):
        outcome = run(*command, *[8, 64] * rounds, LD_PRELOAD=counter, **variables)
        return int(outcome.out.split()[-1])

    assert locks(1) == locks(100) < locks(1, COALA_POLICY="prefer:clblast")


@pytest.mark.parametrize("library", ["openblas", "clblast"])
def test_forking_and_cancelling_in_the_middle_of_a_task(door, library):
    command = door("lifetime.c", *debian_blas("blas/libblas.so.3"))
    assert prefer(library, *command, "fork-and-cancel", status=7).calls(library=library) >= 12


def test_a_first_call_in_a_child_that_was_forked_beside_the_loader(door):
    command = door("lifetime.c", *OPENBLAS)
    outcome = run(*command, "fork-beside-the-loader", status=7, traced=True)
    assert outcome.calls(library="openblas") == 1


def test_a_child_that_was_forked_beside_the_loader_loads_nothing(door):
    command = door("lifetime.c", *debian_blas("blas/libblas.so.3"))
    outcome = prefer("openblas", *command, "fork-beside-the-loader", status=7)
    assert outcome.calls(library="blas", reason="forked while") == outcome.calls() == 1


@pytest.mark.parametrize(
    ("library", "case", "has_child_left_it"),
    [
        ("fftw", "transform brief", False),
        ("fftw", "transform stuck", True),
        ("openblas", "product brief", True),  # since the fork has skipped its handlers
        ("openblas", "product stuck", True),
        ("clblast", "product brief", True),
    ],
)
def test_a_fork_while_a_library_is_being_opened(door, library, case, has_child_left_it):
    flags = "-rdynamic", "-ldl", "-lfftw3", *debian_blas("blas/libblas.so.3")
    outcome = prefer(library, *door("fork_in_opening.c", *flags), *case.split())
    assert outcome.calls(reason="forked") == has_child_left_it
    assert outcome.calls(library=library, reason="prefer") == 3 - has_child_left_it
    assert outcome.calls() == 3


def test_signal_handlers_are_kept(door, device_library):
    command = "env", "--default-signal", *door("lifetime.c", *OPENBLAS), "handlers"
    assert prefer(device_library, *command, status=7).calls(device=DEVICES[device_library]) == 1


def test_a_memory_limit_keeps_the_bundled_openblas_out(door):
    command = door("products.c", *debian_blas("blas/libblas.so.3"))
    outcome = prefer("openblas", "prlimit", "--as=100000000", *command, 300)
    assert (outcome.calls(library="blas", reason="ulimit"), outcome.err) == (1, "")


@pytest.mark.parametrize("stack", [[32], [128], [8192, "coroutine"]], ids=str)
def test_a_small_stack_keeps_calls_with_the_original(door, stack):
    command = door("small_stack.c", *REFERENCE_LAPACK)
    for library in ("clblast", "blis", "openblas"):
        outcome = prefer(library, *command, *stack)
        assert outcome.calls(reason="too little stack") == outcome.calls() >= 2
    made_up.with_device("clblast", host=1e5, device=1e12)
    assert run(*command, *stack).err == ""


@pytest.mark.parametrize(("kib", "solved"), [(1024, 0), (8192, 1)])
def test_a_threaded_solver_needs_a_large_stack(door, kib, solved):
    command = door("small_stack.c", *REFERENCE_LAPACK)
    outcome = prefer("openblas", *command, kib, OPENBLAS_NUM_THREADS=2)
    assert outcome.calls(operation="dgemm", library="openblas") >= 1
    assert outcome.calls(operation="dgesv", library="openblas") == solved
    assert outcome.calls(operation="dgesv", reason="needs more stack") == 1 - solved


def test_a_program_that_only_looks_for_a_blas(build):
    program = build("optional_blas.c")
    assert run(program).out == ""
    assert coala("run", "--policy", "host", program).out == "14\n5\n3 1 2 2 0\n"


def test_a_killed_program_leaves_its_counts(door):
    outcome = run(*door("lifetime.c", *OPENBLAS), "killed", traced=True, status=-signal.SIGKILL)
    assert outcome.calls() == 2


@pytest.mark.parametrize("place", ["unset", "empty", "missing", "not a folder"])
@pytest.mark.every_door
def test_a_bare_machine_is_silent(door, place):
    Path("empty").mkdir()
    folder = {"unset": None, "not a folder": os.devnull}.get(place, Path(place).absolute())
    variables = {"HOME": folder, "COALA_HOME": None, "XDG_CACHE_HOME": None}
    outcome = run(*door("products.c", *OPENBLAS), 8, 300, **variables)
    assert (outcome.out, outcome.err) == ("", "")
    assert [path.name for path in Path().rglob("*")] == ["empty"]


def test_the_report_says_why_calls_stayed(door):
    command = door("products.c", *OPENBLAS)
    outcome = run(*command, 8, 8, 100, traced=True)
    assert (outcome.calls(reason="too small"), outcome.calls(reason="no profile")) == (2, 1)
    assert outcome.err == ""
    outcome = run(*command, 100, traced=True, COALA_POLICY="fastset")
    assert (outcome.calls(reason='no policy named "fastset"'), outcome.err) == (1, "")
    outcome = run(*command, 100, traced=True, COALA_POLICY=" Host\r\n")
    assert outcome.calls(reason="the policy is host") == 1


def test_a_missing_device_leaves_calls_on_the_host(door):
    Path("vendors").mkdir()
    command = door("products.c", *OPENBLAS)
    for library in BLAS_DEVICES:
        hidden = {"OCL_ICD_VENDORS": Path("vendors").absolute(), "CUDA_VISIBLE_DEVICES": ""}
        outcome = prefer(library, *command, 100, 100, **hidden)
        assert outcome.calls(device="host", reason=f"{library} on {DEVICES[library]} cannot") == 2
        assert outcome.err == ""


@pytest.mark.parametrize("missing", ["not a library", "lacks the symbol"])
@pytest.mark.every_door
def test_a_broken_library_is_no_candidate(door, build, missing):
    fake = Path("libclblast.so.1")
    library = build("own_dgemm.c", "-shared", "-fPIC", "-Wl,--no-as-needed", "-lOpenCL")
    fake.write_bytes(library.read_bytes() if missing == "lacks the symbol" else b"text")
    Path("libclblast.so").symlink_to(fake)
    outcome = prefer("clblast", *door("products.c", *OPENBLAS), 100, LD_LIBRARY_PATH=Path.cwd())
    reason = "lacks CLBlastDgemm" if missing == "lacks the symbol" else "libclblast.so.1"
    assert (outcome.calls(device="host", reason=reason), outcome.err) == (1, "")


@pytest.mark.every_door
def test_the_report_at_exit(door):
    command = door("products.c", *OPENBLAS)
    lines = run(*command, 8, 9, 64, COALA_REPORT=1).err.splitlines()
    assert lines[0].split()[:5] == ["operation", "site", "library", "device", "calls"]
    counts = {line.split(None, 7)[7][:9]: line.split()[4] for line in lines[1:]}
    assert counts == {"too small": "2", "there is ": "1"}
    assert "no call was intercepted" in run(*command, COALA_REPORT="yes").err
    assert run(*command, 8, COALA_REPORT=0).err == ""


def test_a_trace_is_added_to_and_other_files_are_left_alone(door):
    command = door("products.c", *OPENBLAS)
    for _ in range(2):
        run(*command, 8, COALA_TRACE="trace é.bin")
    assert coala("report", "trace é.bin").out.splitlines()[1].split()[4] == "2"
    Path("notes.txt").write_text("mine")
    assert run(*command, 8, COALA_TRACE="notes.txt").err == ""
    assert Path("notes.txt").read_text() == "mine"
