"""Whole programs that are written for cuBLAS or CLBlast: how they link, and where they run."""

import os
from pathlib import Path

import made_up
import numpy as np
import pytest
from running import COALA, DEVICES, coala, run, total

from coala._install import RUNTIME, native_file
from coala.passes import nvidia
from coala.passes.clang import find_clang

EXAMPLES = Path(__file__).parents[1] / "examples"
SOURCES = Path(__file__).parent / "programs" / "gpu"
OURS, PLAIN = (*COALA, "cc"), tuple(find_clang())
CUBLAS, CLBLAST = ("-lcublas", "-lcudart"), ("-lclblast", "-lOpenCL")
INTERFACES = "-DOPENCL", "-DCUDA"
SHARED = "-shared", "-fPIC"
KEPT = "the program keeps its own libraries, as "


def largest_eigenvalue(n):
    return np.linalg.eigvalsh(1 / (1 + np.add.outer(range(n), range(n))))[-1]


def mean_temperature(n):
    smoothing = np.linalg.matrix_power((2 * np.eye(n) + np.eye(n, k=1) + np.eye(n, k=-1)) / 4, 4)
    return (100 * smoothing[:, : n // 2].sum()) * smoothing[: n // 2].sum() / n**2


@pytest.fixture(params=["power_cublas.c", "heat_clblast.c"])
def example(request, build):
    """Runs an example at order 8 and another, checks its output, and gives its products' rows."""
    is_cublas = "cublas" in request.param
    source = EXAMPLES / request.param
    program = build(source, *(CUBLAS if is_cublas else CLBLAST), compiler=OURS)
    lines = enumerate(source.read_text().splitlines(), start=1)
    (site,) = (f"{source.name}:{number}" for number, line in lines if "Dgemm(" in line)

    def run_example(order, **variables):
        outcome = run(program, order, traced=True, **variables)
        printed = [float(line.split()[-1]) for line in outcome.out.splitlines()]
        expected = map(largest_eigenvalue if is_cublas else mean_temperature, (8, order))
        assert printed == pytest.approx(list(expected), rel=1e-9)
        outcome.moved = [total(outcome.rows, f"bytes_to_{end}") for end in ("device", "host")]
        outcome.rows = [row for row in outcome.rows if row["operation"] == "dgemm"]
        assert outcome.calls() == 16
        assert {Path(row["site"]).name for row in outcome.rows} == {site}
        return outcome

    return run_example


def test_an_example_runs_on_the_host(example):
    outcome = example(200, LD_DEBUG="files")
    assert outcome.calls(device="host") == 16
    assert "libcoala.so" in outcome.err
    assert "libcuda" not in outcome.err and "libcublas" not in outcome.err


def test_an_example_has_its_large_calls_on_a_device_and_its_small_ones_on_the_host(
    example, device_library
):
    models = [made_up.model("openblas", 1e6), made_up.model(device_library, 1e15)]
    made_up.save(made_up.profile(models, [made_up.bus(device_library)]))
    outcome = example(200)
    assert outcome.calls(device=DEVICES[device_library], library=device_library) == 8
    assert outcome.calls(device="host", reason="too small") == 8
    assert total(outcome.rows, "bytes_to_device") > 0


@pytest.mark.parametrize(
    ("example", "matrices"),
    [("power_cublas.c", [1, 0]), ("heat_clblast.c", [2, 1])],
    indirect=["example"],
)
def test_a_chain_moves_only_what_it_reads_and_what_is_read_back(example, matrices, device_library):
    outcome = example(200, COALA_POLICY=f"prefer:{device_library}")
    assert outcome.calls(device=DEVICES[device_library]) == 16
    assert [each / (8 * 200**2) for each in outcome.moved] == pytest.approx(matrices, abs=0.1)


@pytest.mark.parametrize("example", ["heat_clblast.c"], indirect=True)
def test_with_no_profile_large_calls_go_to_clblast_only_on_a_gpu(example, build):
    layer = build("gpu/gpu_layer.c", *SHARED, name="layer.so")
    outcome = example(420, OPENCL_LAYERS=layer)
    assert outcome.calls(device="opencl:0", reason="written for it") == 8
    assert outcome.calls(device="host") == 8
    assert example(420, OCL_ICD_VENDORS="pocl.icd").calls(device="host") == 16


@pytest.mark.parametrize("has_gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("example", ["power_cublas.c"], indirect=True)
def test_with_no_profile_large_calls_go_to_cublas_if_there_is_a_gpu(example, has_gpu):
    outcome = example(420, CUDA_VISIBLE_DEVICES=None if has_gpu else "")
    assert outcome.calls(device="cuda:0", reason="written for it") == 8 * has_gpu
    assert outcome.calls(device="host") == 16 - 8 * has_gpu


def test_small_calls_of_cublas_open_no_device(build, device_library):
    made_up.with_device(device_library)
    program = build(EXAMPLES / "power_cublas.c", *CUBLAS, compiler=OURS)
    outcome = run(program, 8, traced=True, LD_DEBUG="files")
    assert outcome.calls(device="host") == outcome.calls() == 32
    assert not any(name in outcome.err for name in ("libcuda", "libcublas", "libOpenCL"))


def checked_sequences(build, interface, under=()):
    """Checks a run against the plain build's, or for CUDA against a model's."""
    is_cuda, copies = interface == "-DCUDA", SOURCES / "sequences_copies.c"
    flags = copies, interface, *(CUBLAS if is_cuda else CLBLAST)
    program = build("gpu/sequences.c", *flags, compiler=OURS)
    reference = build("gpu/sequences.c", *flags[: 1 if is_cuda else None], compiler=PLAIN)

    def check(*arguments, **variables):
        outcome = run(*under, program, *arguments, traced=True, **variables)
        assert outcome.out == run(reference, *arguments).out
        assert is_cuda or outcome.calls(device="opencl", reason="bound") > 0
        return outcome

    return check


@pytest.fixture(params=INTERFACES)
def sequences(request, build):
    return checked_sequences(build, request.param)


def test_generated_sequences_on_the_host(sequences):
    outcome = sequences(1, 150, 6)
    assert outcome.calls(device="host") > 250
    assert len({line for line in outcome.out.splitlines() if "status" in line}) >= 3


def test_generated_sequences_on_a_device(sequences, device_library):
    """With buffers that are large enough to stay there."""
    outcome = sequences(2, 10, 200, COALA_POLICY=f"prefer:{device_library}")
    assert outcome.calls(device=DEVICES[device_library]) > 15


@pytest.mark.parametrize(
    "flag",
    ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM", pytest.param("-DREAL", marks=pytest.mark.gpu)],
)
def test_the_rest_of_cuda_and_cublas(build, flag):
    outcome = run(build("gpu/cuda_api.c", flag, *CUBLAS, compiler=OURS), traced=True)
    assert outcome.calls(device="cuda" if flag == "-DREAL" else "host") == outcome.calls() > 800


@pytest.fixture(scope="module")
def fake_cuda(build):
    """The options that link it in place of NVIDIA's libraries."""
    library = build(
        "gpu/fake_cuda.c", *SHARED, "-Wl,-soname,libcublas.so.13", name="libcublas.so.13"
    )
    for name in ("libcublas.so", "libcudart.so", "libcudart.so.13"):
        library.with_name(name).symlink_to(library)
    return f"-L{library.parent}", f"-Wl,-rpath,{library.parent}", *CUBLAS


def test_a_cuda_program_with_a_kernel_keeps_the_real_libraries(fake_cuda):
    source = SOURCES / "cuda_escape.c"
    said = coala("cc", "--coala-remarks", "-DKERNEL", source, *fake_cuda).err
    assert f"a.out: remark: {KEPT}it has kernels of its own" in said
    outcome = run("./a.out", traced=True, GPUS=1)
    assert outcome.out == "real cudaMalloc\n7\n"
    assert outcome.calls(library="cublas", device="cuda", reason="kernels of its own") == 1
    assert outcome.rows[0]["site"].endswith("cuda_escape.c:14")


def test_a_cuda_program_that_loads_code_is_retargeted_only_with_no_gpu(build, fake_cuda):
    program = build("gpu/cuda_escape.c", "-DPLUGIN", *fake_cuda, compiler=OURS)
    outcome = run(program, traced=True, GPUS=1)
    assert outcome.out == "real cudaMalloc\n6\n"
    assert outcome.calls(device="cuda", reason=f"{KEPT}it calls dlopen") == 1
    outcome = run(program, traced=True, GPUS=0)
    assert (outcome.out, outcome.calls(device="host")) == ("6\n", 1)


def test_a_cuda_program_that_can_have_no_blas_on_the_host_keeps_its_gpu(build, fake_cuda):
    program = build("gpu/cuda_escape.c", *fake_cuda, compiler=OURS)
    outcome = run("prlimit", f"--as={2**36}", program, traced=True, GPUS=1)
    assert outcome.out == "real cudaMalloc\n6\n"
    assert outcome.calls(device="cuda", reason="ulimit") == 1


def test_a_cuda_program_may_choose_any_gpu_that_the_machine_has(build, fake_cuda):
    program = build("gpu/cuda_escape.c", "-DSECOND_GPU", *fake_cuda, compiler=OURS)
    assert run(program, GPUS=2).out == "6\n"
    run(program, GPUS=1, status=1)


def test_a_cuda_buffer_that_reaches_a_shared_library_is_real(build, fake_cuda):
    """Also where the library has begun to use CUDA only since the link."""
    library = Path("libelsewhere.so").absolute()
    Path("idle.c").write_text("void elsewhere(void) {}")
    source = SOURCES / "cuda_escape.c"
    run("cc", *SHARED, "idle.c", "-o", library)
    coala("cc", "-DLIBRARY", source, library, *fake_cuda, "-o", "early")
    assert run("./early", GPUS=1).out == "6\n"
    run("cc", *SHARED, SOURCES / "cuda_elsewhere.c", "-o", library, *fake_cuda)
    coala("cc", "-DLIBRARY", source, library, *fake_cuda, "-o", "late")
    for program in ("./early", "./late"):
        outcome = run(program, traced=True, GPUS=1)
        assert outcome.out == "real cudaMalloc\n0\n"
        assert outcome.calls(reason=f"{KEPT}libelsewhere.so calls cudaMemset") == 1


def test_without_the_runtime_a_program_uses_the_real_libraries(build, fake_cuda):
    program = build("gpu/cuda_escape.c", *fake_cuda, compiler=OURS).read_bytes()
    runtime = os.fsencode(native_file(RUNTIME))
    Path("moved").write_bytes(program.replace(runtime, runtime[:-1] + b"?"))
    Path("stranded").write_bytes(Path("moved").read_bytes().replace(b".so.13\0", b".so.99\0"))
    run("chmod", "+x", "moved", "stranded")
    assert run("./moved", PATH="").out == "real cudaMalloc\n6\n"
    assert "cannot find cublasCreate_v2" in run("./stranded", status=127, PATH="").err


def test_libraries_may_be_named_by_their_files_and_come_before_the_program(fake_cuda):
    folder = fake_cuda[0].removeprefix("-L")
    libraries = f"{folder}/libcublas.so.13", f"-L{folder}", "-l:libcudart.so"
    coala("cc", "-fuse-ld=gold", *libraries, SOURCES / "cuda_escape.c", "-o", "libcuda")
    assert run("./libcuda").out == "6\n"


def test_a_shared_library_keeps_the_real_libraries(fake_cuda):
    said = coala("cc", "--coala-remarks", *SHARED, SOURCES / "cuda_escape.c", *fake_cuda).err
    assert f"{KEPT}it is a shared library" in said
    assert " U cudaMalloc" in run("nm", "--dynamic", "a.out").out


def test_another_driver_can_link_an_object_with_sites(fake_cuda):
    coala("cc", "-c", SOURCES / "cuda_escape.c")
    run("cc", "cuda_escape.o", *fake_cuda)
    assert run("./a.out").out == "real cudaMalloc\n6\n"


def test_a_program_that_needs_the_real_libraries_gets_the_wheels():
    coala("cc", "-DKERNEL", SOURCES / "cuda_escape.c", *CUBLAS)
    assert "libcublas.so" in run("ldd", "a.out").out
    assert "not found" not in run("ldd", "a.out").out


@pytest.fixture
def without_wheels():
    Path("hiding/nvidia").mkdir(parents=True)
    Path("hiding/nvidia/__init__.py").touch()
    return {"PYTHONPATH": "hiding"}


def test_missing_wheels_are_named(without_wheels):
    source, hidden = SOURCES / "cuda_escape.c", {"status": 1, **without_wheels}
    said = coala("cc", "-c", source, **hidden).err
    assert "'cublas_v2.h' file not found" in said and nvidia.INSTALL in said
    coala("cc", "-c", "-DKERNEL", source)
    said = coala("cc", "cuda_escape.o", *CUBLAS, **hidden).err
    assert "kernels of its own" in said and nvidia.INSTALL in said


def test_a_cublas_program_links_and_runs_with_none_of_nvidias_libraries(without_wheels):
    coala("cc", "-c", SOURCES / "cuda_escape.c")
    coala("cc", "cuda_escape.o", *CUBLAS, **without_wheels)
    assert run("./a.out").out == "6\n"


SQUARE_OF_FLIPPED = "162 243 378 567\n"


@pytest.fixture
def with_foreign_kernel(build):
    other = build("gpu/opencl_escape.c", "-DELSEWHERE", "-c", name="elsewhere.o")
    return build("gpu/opencl_escape.c", other, *CLBLAST, compiler=OURS)


def test_a_buffer_is_bound_for_an_object_of_another_compilers(with_foreign_kernel):
    outcome = run(with_foreign_kernel, traced=True)
    assert outcome.out == SQUARE_OF_FLIPPED
    assert outcome.calls(device="host") == outcome.calls(device="opencl", reason="bound") == 1


def test_a_program_whose_buffers_keep_going_to_its_kernels_gets_real_ones(build):
    other = build("gpu/opencl_escape.c", "-DELSEWHERE", "-c", name="elsewhere.o")
    program = build("gpu/opencl_escape.c", "-DMANY", other, *CLBLAST, compiler=OURS)
    outcome = run(program, traced=True)
    assert (outcome.out, outcome.calls(device="opencl")) == (SQUARE_OF_FLIPPED, 2)


def test_other_threads_tasks_do_not_keep_a_buffer_from_being_bound(build):
    outcome = run(build("gpu/opencl_busy.c", *CLBLAST, compiler=OURS), traced=True)
    assert outcome.calls(device="host") == outcome.calls() > 0


def test_a_failed_binding_is_reported_and_loses_nothing(with_foreign_kernel, layer):
    outcome = run(with_foreign_kernel, OPENCL_LAYERS=layer, FAULT="upload 1 2")
    assert outcome.out == "status -5\n" * 2 + SQUARE_OF_FLIPPED


def test_an_opencl_buffer_that_may_reach_a_shared_library_is_real(build):
    other = build("gpu/opencl_escape.c", "-DELSEWHERE", *SHARED, "-lOpenCL", name="libother.so")
    outcome = run(build("gpu/opencl_escape.c", other, *CLBLAST, compiler=OURS), traced=True)
    assert outcome.out == SQUARE_OF_FLIPPED
    assert outcome.calls(device="opencl", reason=f"{KEPT}libother.so calls cl") == 2


def test_a_program_with_user_events_keeps_the_real_libraries(build):
    outcome = run(
        build("gpu/opencl_escape.c", "-DUSER_EVENT", *CLBLAST, compiler=OURS), traced=True
    )
    assert outcome.out == "6 8 12 22\n"
    assert outcome.calls(device="opencl", reason="clCreateUserEvent") == 2
