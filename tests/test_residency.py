"""What is on a device, and unchanged on the host, is not sent again.

Where the kernel does not let a process track its writes, the same tests require every copy.
"""

import ctypes
import json
import mmap
import os
import re
import resource
import sys
import threading
import time
from contextlib import nullcontext
from pathlib import Path

import made_up
import numpy as np
import pytest
import scipy.linalg
from changes import can_track, download_with_cupy, run_machine
from running import COALA, DEVICES, calls, in_new_process, run, total

import coala
from coala import _runtime
from coala.passes import nvidia

generator = np.random.default_rng(0)


def integers(*shape):
    return generator.integers(1, 9, shape).astype(float)


def product(a, b=None, policy="prefer:clblast", *, is_refused=False):
    """Checks it and where it ran, and returns its row of the report."""
    b = integers(a.shape[1]) if b is None else b
    with coala.use(policy) as block:
        c = a @ b
    assert np.array_equal(c, np.einsum("ik,k...->i...", a, b))
    (row,) = block.report().rows
    if library := policy.partition("prefer:")[2]:
        assert row["device"] == ("host" if is_refused else DEVICES[library]), row
    return row | {"result": c, "is_sent": row["bytes_to_device"] >= a.nbytes}


def sendings(a, count, policy="prefer:clblast"):
    return sum(product(a, policy=policy)["is_sent"] for _ in range(count))


@pytest.mark.parametrize("seed", [1, 2])
def test_however_the_host_changes_a_matrix(device_library, seed):
    in_new_process(run_machine, device_library, seed, 2)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["pool", "malloc"])
def test_a_download_by_cupy(kind):
    in_new_process(download_with_cupy, kind)


def test_compiled_programs(door, device_library):
    rounds, matrix, vectors = 8, 400 * 350 * 8, 350 * 2 * 8
    command = door("reuse.c", "-lopenblas")
    outcome = run(*command, rounds, traced=True, COALA_POLICY=f"prefer:{device_library}")
    count = outcome.calls(device=DEVICES[device_library])
    assert count == 20 * rounds
    sent = (total(outcome.rows, "bytes_to_device") - count * vectors) / matrix
    assert sent == (rounds if can_track() else count)


def chain(library):
    policy = f"prefer:{library}"
    c = product(integers(300, 9), integers(9, 400), policy)["result"]
    assert sendings(c, 3, policy) == (0 if can_track() else 3)
    c[123, 45] += 1
    assert product(c, policy=policy)["is_sent"]


def test_a_result_stays(device_library):
    in_new_process(chain, device_library)


def rewritten_every_time():
    a, faults = integers(1000, 500), []
    for _ in range(40):
        assert product(a)["is_sent"]
        before = page_faults()
        a[:, 1] += 1  # which leaves the sampled elements alone, but not the pages
        faults.append(page_faults() - before)
    assert sum(count > 100 for count in faults) <= 5, faults


def page_faults():
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt


def test_what_keeps_changing_is_soon_not_watched():
    in_new_process(rewritten_every_time)


def rewritten_slowly():
    a = integers(4000, 4000)
    assert sendings(a, 3) == (1 if can_track() else 3)
    a[:100] += 1
    time.sleep(1)
    before = page_faults()
    a[100:] += 1
    assert page_faults() - before < 100
    assert sendings(a, 1) == 1


def test_a_watch_ends_once_writing_has_begun():
    in_new_process(rewritten_slowly)


def least_recently_used():
    a, b, c, d = (integers(500, 250) for _ in range(4))
    sent = [product(each)["is_sent"] for each in (a, b, c, a, d, a, c, b)]
    assert sent == [True, True, True, False, True, False, False, True] or not can_track(), sent


def test_the_least_recently_used_copy_gives_way():
    """There is room for three matrices, beside the vectors' buffers."""
    in_new_process(least_recently_used, COALA_DEVICE_MEMORY="3M")


def beside(library, reason):
    a = integers(300, 400)
    assert sendings(a, 3) == (1 if can_track() else 3)
    ctypes.CDLL(library)
    assert sendings(a, 3) == 3
    assert reason in product(a)["reason"]
    with coala.resident(a):
        assert sendings(a, 3) == 1
        assert sendings(a[10:200], 3) == 1
        assert "cannot stay" not in product(a)["reason"]
    a[150, 7] += 1
    assert sendings(a, 3) == 3


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("libmpi.so.40", []),
        ("libibverbs.so.1", []),
        ("solver.so", ["-Wl,--no-as-needed", "-l:libOpenCL.so.1"]),
    ],
    ids=["MPI", "RDMA", "a GPU's client"],
)
def test_tracking_is_off_beside_hardware_that_writes(build, name, flags):
    library = build("own_dgemm.c", "-shared", "-fPIC", *flags, name=name)
    in_new_process(beside, str(library), f"{name} can have hardware write the memory unseen")


def beside_mapped(paths):
    """They are only mapped, since most cannot be loaded without a GPU."""
    regions = [
        mmap.mmap(os.open(path, os.O_RDONLY), 0, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)
        for path in paths
    ]
    a = integers(300, 400)
    assert sendings(a, 3) == (1 if can_track() else 3), product(a)["reason"]
    for region in regions:
        region.close()


def test_the_libraries_that_coala_loads_are_no_other_clients(build):
    """Nor are those that they need. One that is not installed has a client stand in for it."""
    folders = [*nvidia.folders("lib"), Path(sys.prefix, "headers/nvidia/cu13/lib")]
    files = {path.name: path for folder in folders for path in Path(folder).iterdir()}
    names = {name for name in files if re.match(r"lib(cublas|cufft|cusolver)\.so", name)}
    assert len(names) == 3
    for name in list(names):
        names |= set(
            re.findall(r"NEEDED.*\[(lib(?:cu|nv).*)]", run("readelf", "-d", files[name]).out)
        )
    flags = "-shared", "-fPIC", "-Wl,--no-as-needed", "-l:libOpenCL.so.1"
    paths = [files.get(name) or build("own_dgemm.c", *flags, name=name) for name in names]
    in_new_process(beside_mapped, list(map(str, paths)))


def around_solvers(library, solver):
    """A solver writes over its input's copy on the device, which must then not be used."""
    a, b, policy = integers(400, 400) + 4000 * np.eye(400), integers(400), f"prefer:{library}"
    for _ in range(3):
        assert sendings(a, 3, policy) in ((0, 1) if can_track() else (3,))
        with coala.use(f"prefer:{solver}") as block:
            x, values = np.linalg.solve(a, b), np.linalg.svd(a, compute_uv=False)
        assert calls(block.report().rows, library=solver) == 2
        np.testing.assert_allclose(np.einsum("ij,j", a, x), b)
        np.testing.assert_allclose(np.sum(values**2), np.sum(a**2))


def through_solvers(library, solver):
    """Each step's input is the last one's result, and most steps write over it."""
    steps = [
        np.linalg.inv,
        lambda a: scipy.linalg.lu_factor(a.T, overwrite_a=True)[0].T,
        lambda a: scipy.linalg.cho_factor(a.T, overwrite_a=True)[0].T,
        lambda a: scipy.linalg.lapack.dgeqrf(a.T, lwork=64 * len(a), overwrite_a=True)[0].T,
        lambda a: scipy.linalg.lapack.dtrtrs(a.T, a.T)[0].T,
    ]
    a, b = generator.normal(size=(1100, 1100)) / 200 + np.eye(1100), integers(1100)
    for step in steps:
        with coala.use("host"):
            expected = step(a.copy())
        with coala.use(f"prefer:{solver}") as block:
            a = step(a)
        assert calls(block.report().rows, library=solver) == 1
        np.testing.assert_allclose(a, expected, atol=1e-10)
        with coala.use(f"prefer:{library}") as block:
            for _ in range(3):
                np.testing.assert_allclose(a @ b, np.einsum("ij,j", expected, b), atol=1e-7)
        assert calls(block.report().rows, device=DEVICES[library]) == 3


@pytest.mark.parametrize("program", [around_solvers, through_solvers])
def test_operands_stay_once_a_solver_has_run(device_library, program):
    solver = "cusolver" if device_library == "cublas" else "openblas-serial"
    in_new_process(program, device_library, solver)


def driver_loaded_first():
    ctypes.CDLL("libOpenCL.so.1")
    a = integers(300, 400)
    assert sendings(a, 3) == 3
    assert "libOpenCL.so.1 can have hardware write" in product(a)["reason"]


def test_a_driver_that_the_program_has_loaded_is_a_client():
    in_new_process(driver_loaded_first)


def vouching_across_fork():
    a = np.frombuffer(mmap.mmap(-1, 300 * 400 * 8)).reshape(300, 400)
    coala.install("prefer:clblast")
    with coala.resident(a):
        if (child := os.fork()) == 0:
            os._exit(sendings(a, 3))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3


def test_a_promise_is_not_inherited():
    """The child would not hear of its end."""
    in_new_process(vouching_across_fork)


def beside_the_loaders_lock():
    """As under threadpoolctl, another thread runs Python inside dl_iterate_phdr."""
    inside, done = threading.Event(), threading.Event()
    visit = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)(
        lambda *_: inside.set() or print(done.wait(20)) or 1
    )
    coala.install("prefer:clblast")
    sendings(integers(400, 400), 3)
    ctypes.CDLL("libgfortran.so.5")
    threading.Thread(target=ctypes.CDLL(None).dl_iterate_phdr, args=[visit, None]).start()
    inside.wait()
    sendings(integers(400, 400), 3)
    done.set()


def test_no_task_waits_for_the_loader():
    assert in_new_process(beside_the_loaders_lock).out == "True\n"


def test_a_static_array_and_a_cancelled_thread(door):
    made_up.with_device("clblast", host=1e5, bytes_a_second=1.1e5)
    outcome = run(*door("static_matrix.c", "-lopenblas"), traced=True)
    assert outcome.calls(device="opencl:0") == (8 if can_track() else 0)
    assert total(outcome.rows, "bytes_to_device") < 2 * 400 * 400 * 8


def test_a_shared_mapping_is_copied_and_the_report_says_so():
    a = np.frombuffer(mmap.mmap(-1, 300 * 400 * 8)).reshape(300, 400)
    a[...] = integers(300, 400)
    assert sendings(a, 3) == 3
    assert ("the memory is shared" if can_track() else "cannot stay") in product(a)["reason"]
    with coala.resident(a):
        assert sendings(a, 3) == 1


def test_where_tracking_is_forbidden(build):
    forbidding, reason = build("no_tracking.c"), "userfaultfd is not allowed here"
    assert f"Residency: off, since {reason}" in run(forbidding, *COALA, "info").out
    program = *COALA, "run", "--policy", "prefer:clblast", build("reuse.c", "-lopenblas")
    outcome = run(forbidding, *program, 1, traced=True)
    assert outcome.calls(device="opencl:0", reason=reason) == 19
    assert total(outcome.rows, "bytes_to_device") > 20 * 400 * 350 * 8
    memory = json.loads(run(*COALA, "info", "--json").out)["memory"]
    assert (memory["residency_problem"] is None) == can_track()


def closing_descriptors():
    a = integers(300, 400)
    sendings(a, 3)
    for name in os.listdir("/proc/self/fd"):  # noqa: PTH208
        if os.path.realpath(f"/proc/self/fd/{name}").endswith(("pagemap", "[userfaultfd]")):
            os.close(int(name))
    a[150, 7] += 1
    assert sendings(a, 3) == 3


def test_a_program_that_closes_our_descriptors():
    in_new_process(closing_descriptors)


def test_resident_names_what_it_cannot_take():
    a = np.ones((9, 9))
    with pytest.raises(coala.Error, match="takes numpy arrays, not a list"):
        coala.resident([1.0])
    with pytest.raises(coala.Error, match="contiguous"):
        coala.resident(a[:, :3])
    with pytest.raises(coala.Error, match="at most 256"), coala.resident(*[a] * 257):
        pass
    with coala.resident(*[a.T] * 256):
        pass


def investing(library):
    a = integers(500, 500)
    with coala.resident(a) if not can_track() else nullcontext():
        rows = [product(a, policy="fastest") for _ in range(5)]
    assert [row["device"] for row in rows] == ["host"] * 2 + [DEVICES[library]] * 3
    assert [row["is_sent"] for row in rows[2:]] == [True, False, False]
    assert "reused enough to repay its upload" in rows[1]["reason"]


def test_an_upload_is_made_once_reuse_would_have_repaid_it(device_library):
    """The host takes 1 s, the upload 3.5 s, and the device next to nothing."""
    made_up.with_device(device_library, host=5e5, bytes_a_second=2e6 / 3.5)
    in_new_process(investing, device_library)


def wasting(keeps):
    coala.install()
    devices, kept = [], []
    for _ in range(2):
        a = integers(500, 500)
        devices += [product(a, policy="fastest")["device"] for _ in range(2)]
        kept += [a] * keeps
        del a
    assert devices == ["host", "opencl:0" if can_track() else "host", "host", "host"]


@pytest.mark.parametrize("keeps", [False, True], ids=["freed", "kept"])
def test_an_upload_that_was_not_repaid_is_not_made_again(keeps):
    made_up.with_device("clblast", host=5e5, bytes_a_second=2e6 / 1.5)
    in_new_process(wasting, keeps)


def cycling():
    matrices, x, y = [integers(300, 300) for _ in range(6)], integers(300), np.empty(300)
    n, step, one, zero = (np.array(value) for value in (np.int32(300), np.int32(1), 1.0, 0.0))
    with coala.use() as block:
        for a in matrices * 48:
            arrays = n, n, one, a, n, x, step, zero, y, step
            _runtime.library().dgemv_(b"N", *(ctypes.c_void_p(each.ctypes.data) for each in arrays))
            assert np.array_equal(y, np.einsum("ji,j", a, x))
    uploads = total(block.report().rows, "bytes_to_device") / a.nbytes
    assert 2 <= uploads < 36 if can_track() else uploads == 0, block.report()


def test_less_and_less_is_spent_on_matrices_that_do_not_all_fit(build, layer):
    """There is room for two of six. The host takes 4 ms and an upload 24, in the profile too."""
    made_up.with_device("clblast", host=4.5e7, device=6e8, bytes_a_second=3e7)
    blas = str(build("slow_blas.c", "-shared", "-fPIC", name="libslow.so"))
    variables = {"OPENCL_LAYERS": layer, "FAULT": "slow 30 0", "COALA_DEVICE_MEMORY": "1500K"}
    in_new_process(cycling, LD_PRELOAD=blas, **variables)


def overlapping():
    whole = integers(400, 600)
    views = whole[:, :300], whole[:, 300:], whole[:390], whole
    for _ in range(2):
        sent = [product(view)["is_sent"] for view in views * 20]
        assert sum(sent) == (4 if can_track() else 80)
        whole[200, 299:301] += 1


def test_overlapping_views_all_stay():
    in_new_process(overlapping)


def resized_in_the_block():
    coala.install("prefer:clblast")
    a = integers(600, 600)
    address = a.ctypes.data
    with coala.resident(a):
        a.resize((590, 600), refcheck=False)
    del a
    b = np.ones((590, 600))
    assert b.ctypes.data == address
    for _ in range(3):
        product(b)
        b[301, 7] += 1


def test_a_promise_ends_with_its_block():
    in_new_process(resized_in_the_block)


def never_the_same():
    a = integers(500, 500)
    with coala.use() as block:
        for _ in range(20):
            a += 1
            a @ a[0]
    assert calls(block.report().rows, device="host") == 20
    assert "libOpenCL" not in Path("/proc/self/maps").read_text()


def test_nothing_is_invested_in_a_matrix_that_changes():
    made_up.with_device("clblast", host=5e5, bytes_a_second=2e6 / 3.5, opening=0.01)
    in_new_process(never_the_same)


def test_explain_knows_what_is_resident_and_pinned():
    made_up.with_device("clblast", host=1e9, bytes_a_second=1e8, direct=4e8)

    def transfer(*settings):
        out = run(*COALA, "explain", "dgemv", "m=1000", "n=1000", *settings).out
        (line,) = (line for line in out.splitlines() if line.startswith("clblast"))
        return " ".join(line.split()[2:4]), line.endswith("chosen")

    assert transfer() == ("80.2 ms", False)
    assert transfer("pinned=a") == ("20.2 ms", False)
    assert transfer("Resident = A, x") == ("160 us", True)


def test_a_large_stack_of_windows_within_one_page(device_library):
    page = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE, mmap.MAP_PRIVATE))[520:1000]
    windows = np.lib.stride_tricks.as_strided(page, (200, 16, 16), (8, 128, 8))
    b = integers(16, 16)
    for _ in range(3):
        page[...] = integers(len(page))
        with coala.use(f"prefer:{device_library}") as block:
            results = [windows @ b for _ in range(4)]
        assert (results == np.einsum("sik,kj->sij", windows, b)).all()
        assert calls(block.report().rows, device=DEVICES[device_library]) == 4
    if can_track():
        assert calls(block.report().rows, reason="covers no whole page")
