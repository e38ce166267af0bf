"""A real device, behind a layer that makes some of its driver's calls fail."""

import itertools
import os

import made_up
import pytest
from faults import FOR_EVER, Program, build_faulty_cuda
from gemm_calls import Gemm
from running import COALA, DEVICES, calls, in_new_process, run

import coala
from coala._install import RUNTIME, native_file

pytestmark = pytest.mark.usefixtures("lazy_kernels")

SHARED = "-shared", "-fPIC"
DROPPED = "failed 3 times in a row"


def on_gpu(*values):
    return pytest.param(*values, marks=pytest.mark.gpu)


@pytest.fixture(scope="module")
def faulty_cuda(tmp_path_factory):
    return build_faulty_cuda(tmp_path_factory.mktemp("cuda"))


@pytest.fixture
def start(request, layer):
    programs = []

    def start(library, *command, **variables):
        if library.startswith("cl"):
            variables.setdefault("OPENCL_LAYERS", layer)
        else:
            folders = request.getfixturevalue("faulty_cuda"), os.environ.get("LD_LIBRARY_PATH")
            variables["LD_LIBRARY_PATH"] = ":".join(map(str, filter(None, folders)))
        programs.append(Program(*command, COALA_POLICY=f"prefer:{library}", **variables))
        return programs[-1]

    yield start
    for program in programs:
        program.close()


def sweep(program, device, case, reset=("small",)):
    """Fails each call that a case makes: that one alone, and all from there on."""
    program.do(case)
    program.do(case, "any", FOR_EVER)
    assert program.plan.count >= 6, case
    for lasts in (False, True):
        for number in itertools.count(1):
            # A success keeps the device in use, and a shortage has it free its buffers.
            for each in reset:
                program.do(each)
            assert program.do("large", "allocate")
            before = calls(program.rows(), device=device) if lasts and number == 1 else None
            if not program.do(case, "any", number, FOR_EVER if lasts else number):
                break
            assert before is None or calls(program.rows(), device=device) == before, case
    assert not calls(program.rows(), reason=DROPPED), case


def check_places(program, library, *operations):
    rows = program.rows()
    for operation in operations:
        assert calls(rows, operation=operation, device=DEVICES[library]) > 2, rows
        assert calls(rows, operation=operation, device="host", reason="failed") > 6, rows


def test_every_call_of_gemms_pipeline(start, device_library):
    program = start(device_library)
    for case in ("panels", "panels_of_a_sum", "pinned", "stack", "resident"):
        sweep(program, DEVICES[device_library], case)
    check_places(program, device_library, "dgemm", "dgemv")


def test_every_call_of_whole_tasks(start, device_library, quick_kernels):
    program = start(device_library)
    for case in ("triangle", "solver", "vector"):
        sweep(program, DEVICES[device_library], case)
    check_places(program, device_library, "dsyrk", "dtrsm", "daxpy")


def test_every_call_of_tiles(start, device_library):
    program = start(device_library, COALA_DEVICE_MEMORY="1M")
    for case in ("tiles", "tiles_that_are_not_read"):
        sweep(program, DEVICES[device_library], case)


def test_every_call_of_a_split_and_of_pinning_for_a_task(start, device_library):
    bus = {"bytes_a_second": 1e9, "direct": 1e10, "pinning": 1e12}
    made_up.with_device(device_library, host=1e6, device=3e6, **bus)
    program = start(device_library)
    for case in ("split", "pinned_for_the_task"):
        sweep(program, DEVICES[device_library], case)
    assert any("split" in row["reason"] and row["bytes_to_host"] for row in program.rows())


@pytest.mark.parametrize("library", ["clfft", on_gpu("cufft")])
def test_every_call_of_a_transform(start, library, quick_kernels):
    program = start(library)
    sweep(program, DEVICES[library], "transform")
    check_places(program, library, "zfft")


@pytest.mark.gpu
def test_every_call_of_a_solver(start):
    program = start("cusolver")
    sweep(program, "cuda:0", "system")
    assert calls(program.rows(), operation="dgesv", reason="cusolver on cuda:0 failed") > 6


@pytest.fixture(params=["held", "retargeted"])
def compiled(request, build):
    flags = ["-lopenblas"] if request.param == "held" else ["-DRETARGETED", "-lcublas", "-lcudart"]
    return build("on_request.c", *flags, compiler=(*COALA, "cc"))


def test_every_call_on_held_memory(start, device_library, compiled, request):
    program = start(device_library, compiled)
    sweep(program, DEVICES[device_library], "chain", reset=("small", "unread"))
    assert any("computed again" in row["reason"] for row in program.rows())
    if "retargeted" in request.node.name:
        sweep(program, DEVICES[device_library], "stack")
    check_places(program, device_library, "dgemm")


@pytest.mark.parametrize(
    ("library", "fault"),
    [
        *(("clblast", name) for name in ("allocate-broken", "upload", "launch", "download")),
        *(on_gpu("cublas", name) for name in ("enter", "upload", "mark", "download")),
    ],
)
@pytest.mark.parametrize("compiled", ["held"], indirect=True)
def test_a_device_that_keeps_failing_is_dropped_and_its_memory_freed(
    start, compiled, library, fault
):
    """Also where only the downloads fail, which come after tasks that have succeeded."""
    program = start(library, compiled)
    program.do("small")
    for _ in range(3):
        program.do("unread", fault)
        program.do("chain", fault)
    before = calls(program.rows(), reason=DROPPED)
    assert not program.do("chain", "any")
    assert calls(program.rows(), device="host", reason=DROPPED) == before + 2
    assert program.plan.held == 0


@pytest.mark.parametrize("fault", ["upload", "launch"])
def test_a_device_that_fails_under_each_new_plan_is_dropped(start, quick_kernels, fault):
    program = start("clfft")
    program.do("transforms", fault)
    assert calls(program.rows(), reason=DROPPED) >= 1


def test_a_device_that_is_short_of_memory_stays_in_use(start, device_library):
    program = start(device_library)
    for _ in range(5):
        assert program.do("small", "allocate")
    program.do("small")
    assert program.do("large", "allocate", 1, 1)  # and then idle buffers give way
    # The second use of a block would pin it, which takes no call of PoCL.
    has_struck = [program.do("pinned", "register") for _ in range(3)]
    assert any(has_struck) == (device_library == "cublas")
    assert calls(program.rows(), device="host", reason="too little of its memory is free") == 5
    assert calls(program.rows(), device=DEVICES[device_library]) == 5


@pytest.mark.every_door
def test_each_door_gets_its_output_updated_once(start, door):
    program = start("clblast", *door("on_request.c", "-lopenblas"))
    for fault in ("allocate", "upload", "launch", "wait-launch", "download", "wait-download"):
        program.do("small")
        program.do("large", "allocate")
        assert program.do("chain", fault, 2 if "load" in fault else 1)
    assert calls(program.rows(), reason="failed") >= 6 + 6


def test_every_call_that_opens_a_device(layer, build):
    """A context, three queues, and the ring with its mapping."""
    variables = {"OPENCL_LAYERS": layer, "COALA_POLICY": "prefer:clblast", "traced": True}
    command = "env", f"LD_PRELOAD={native_file(RUNTIME)}", build("products.c", "-lopenblas"), 9, 9
    for number in range(1, 7):
        outcome = run(*command, FAULT=f"open {number} 9", **variables)
        assert outcome.calls(device="host", reason="cannot take it: OpenCL error") == 2
        assert outcome.err == ""


def fail_once(settings):
    with coala.use("prefer:clblast") as run:
        Gemm(k=5, alpha=2 - 1j, beta=0.5 + 1j, padding=(3, 2, 1), **settings).call_and_check()
    assert calls(run.report().rows, device="host", reason="failed") == 1


@pytest.mark.parametrize(
    "call",
    [
        {"precision": "z", "convention": "row-major", "transa": "C", "m": 333, "n": 257},
        {"precision": "s", "convention": "column-major", "transb": "T", "m": 200_001, "n": 2},
        {"precision": "d", "transa": "T", "transb": "T", "m": 3, "n": 60_001},
        {"precision": "d", "m": 2101, "n": 2001},
    ],
    ids=["row-major", "panels inside a column", "short columns", "more panels than slots"],
)
def test_a_download_that_breaks_off_anywhere(layer, call):
    in_new_process(fail_once, call, OPENCL_LAYERS=layer, FAULT="wait-download 2 3")


def test_buffers_are_used_again(layer, build):
    variables = {"OPENCL_LAYERS": layer, "FAULT": "count", "COALA_POLICY": "prefer:clblast"}
    command = [*COALA, "run", build("products.c", "-lopenblas"), 400, 100, 399, 50, 400]
    outcome = run(*command, traced=True, **variables)
    assert outcome.calls(device="opencl:0") == 5
    assert "buffers 3\n" in outcome.out
