"""The manual: its examples run, its links lead somewhere, and its figures have a command."""

import os
import re
import shutil
import sys
from pathlib import Path

import made_up
import pytest
from rivals import profile_of, rivals
from running import COALA, calls, python, rows_in, run, total
from test_users_routines import PRODUCT

from coala.passes.clang import find_clang
from coala.routines.coverage import coverage_table

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# These run the tests themselves, or need a network, other machines or a Fortran compiler.
NOT_RUN = (
    "make demo|make test|pip install|dask |each of the others|flang|solver.bc|gfortran|benchmarks/"
)
# The long commands are cut short. On a loaded machine, five seconds may not reach a first sample.
SHORTCUTS = """
coala() {
    case "$*" in
    calibrate*) command coala "$@" --seconds 5 2>errors ||
        grep -E "in 5 s|too few|ran out" errors || ! cat errors >&2 ;;
    models) command coala models --only stump ;;
    *) command coala "$@" ;;
    esac
}
"""
SOLVER = """
#include <cblas.h>
static double a[40 * 40] = {2}, c[40 * 40];
int main(void) {
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, 40, 40, 40, 1, a, 40, a, 40, 0, c, 40);
    return c[0] != 4;
}
"""
AROUND_THE_CHAIN = """
#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>
#define print(x) printf("%g", x[1])
int main(void) {
    int n = 384;
    double *a = calloc(n * n, 8), *x = calloc(n * n, 8), *y = calloc(n * n, 8);
    for (int i = 0; i < n; i++)
        a[i * n + i] = 2, x[i] = i;
    CHAIN
}
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.S | re.M)


def commands(page):
    return [
        line
        for block in blocks(page, "sh")
        for line in block.splitlines()
        if line and not re.search(NOT_RUN, line)
    ]


def pages_with(examples):
    return list(filter(examples, PAGES))


def run_commands(lines):
    outcome = run("bash", "-e", "-c", "\n".join([SHORTCUTS, *lines]))
    assert not re.search("^coala: |Traceback", outcome.err, re.M), outcome.err


@pytest.fixture
def users_files(build, monkeypatch):
    """What the examples take a reader to have."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("examples").symlink_to(ROOT / "examples")
    Path("solver.c").write_text(SOLVER)
    Path("mine.py").write_text(*blocks("routines", "python"))
    Path("Makefile").write_text("solver:\n")
    for name in ("script.py", "analysis.py"):
        Path(name).write_text("import numpy as np; np.linalg.eigh(np.eye(99) @ np.ones((99, 99)))")
    shutil.copy(made_up.save(profile_of(rivals())), "theirs.profile")
    shutil.copy(build(Path("solver.c").absolute(), "-lblas", compiler=(*COALA, "cc")), "solver")
    run(*find_clang(), "-S", "-emit-llvm", "solver.c", "-o", "kernel.ll")


@pytest.mark.usefixtures("users_files", "lazy_kernels")
@pytest.mark.parametrize("page", pages_with(commands))
def test_the_commands_run(page):
    run_commands(commands(page))


@pytest.mark.gpu
@pytest.mark.usefixtures("users_files", "lazy_kernels")
def test_the_commands_for_a_routine_run_with_cupys_too():
    text = "\n".join(commands("routines")).replace("mine.py", "examples/routine_cupy.py")
    run_commands([text.replace("prefer:mine", "prefer:cupy --trace trace")])
    assert calls(rows_in(Path("trace")), library="cupy", device="cuda:0") >= 1


@pytest.mark.parametrize("page", pages_with(lambda page: blocks(page, "python")))
def test_the_python_runs(page):
    source = "\n".join(["import numpy as np", "import coala", *blocks(page, "python")])
    script = f"if __name__ == '__main__':\n    exec({source!r})"
    # Dask logs this of any worker that closes while its heartbeat is under way.
    heartbeat = r"scheduler during heartbeat\.\n.*?\ndistributed\.comm\.core\.CommClosedError"
    errors = re.sub(heartbeat, "", python(script).err, flags=re.S)
    assert not re.search("^coala: |Traceback", errors, re.M), errors


def test_the_routine_computes_a_product():
    Path("mine.py").write_text(*blocks("routines", "python"))
    source = "\n    import mine, coala; coala.install('prefer:mine')" + PRODUCT
    assert python(source, traced=True).calls(library="mine", device="host") == 1


@pytest.mark.usefixtures("lazy_kernels")
def test_the_chain_moves_what_its_comment_says():
    (chain,) = blocks("memory", "c")
    Path("chain.c").write_text(AROUND_THE_CHAIN.replace("CHAIN", chain))
    run(*COALA, "cc", "-O2", "chain.c", "-o", "chain", "-lblas")
    outcome = run("./chain", traced=True, COALA_POLICY="prefer:clblast")
    assert (outcome.out, outcome.calls(device="opencl:0")) == ("256", 8)
    moved = [total(outcome.rows, f"bytes_to_{end}") / (8 * 384**2) for end in ("device", "host")]
    assert moved == [2, 1]


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES.values():
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken


def test_the_architecture_names_files_that_exist():
    folders = "benchmarks", "coala", "passes", "policies", "routines", "runtime", "tests"
    files = "".join(f"{path}\n" for folder in folders for path in (ROOT / folder).rglob("*.*"))
    names = re.findall(r"`([a-z_/]+\.(?:c|h|py))`", PAGES["architecture"].read_text())
    assert names
    assert not [name for name in names if f"/{name}\n" not in files]


def test_one_command_runs_every_benchmark_that_a_page_names():
    lines = [line.split() for line in (ROOT / "benchmarks/figures.py").read_text().splitlines()]
    for page in PAGES.values():
        for script, parts in re.findall(r"benchmarks/(\w+\.py)((?: \w[\w-]*)*)", page.read_text()):
            words = {word for line in lines if line[:1] == [script] for word in line}
            named = {script, *filter(str.islower, parts.split())}
            assert script == "figures.py" or named <= words, page.name


def test_the_coverage_table_is_the_operation_tables():
    assert f"\n\n{coverage_table()}\n\n" in PAGES["operations"].read_text()
