"""What is public has to work for good, so a change to it has to be made here too."""

import inspect
import pkgutil
import re
from concurrent import futures
from pathlib import Path

import pytest
from running import coala as command
from running import python, run

import coala
from coala._executor import advice, usage
from coala._install import RUNTIME, native_file
from coala._report import Report, ReportRow
from coala.policies import answering
from coala.routines.conventions import SYMBOLS
from coala.routines.fftw_symbols import FFTW_FUNCTIONS

CHECKOUT = Path(__file__).parents[1]

PYTHON = {
    "install": "policy=None",
    "uninstall": "",
    "use": "policy=None",
    "resident": "*arrays",
    "policy": "name=None, *, remember=True, timeout=5.0",
    "routine": "*operations, library, device='host'",
    "Executor": "client=None, *, policy=None",
    "Kernel": "source, name",
}
CANDIDATE = "library device is_host seconds joules opening_seconds"
FIELDS = {
    answering.Task: "operation shape batch flops bytes site",
    answering.Candidate: CANDIDATE,
    advice.Candidate: f"{CANDIDATE} worker queued_seconds queued_jobs",
    Report: "rows notes",
    ReportRow: """operation site library device calls seconds transfer_seconds
        bytes_to_device bytes_to_host reason""",
    usage.ExecutorReport: "policy devices seconds jobs_a_second imbalance mean_imbalance joules",
    usage.DeviceRow: "worker device jobs busy_seconds idle_seconds utilisation joules",
}
OPTIONS = {
    "run": "policy report trace",
    "calibrate": "seconds afresh trace html",
    "info": "json html",
    "explain": "policy",
    "report": "json html",
    "replay": "policy profile json",
    "models": "use only every-subset json",
}
# Plug-ins are compiled with each of these 8 bytes after the last.
PLUGIN_STRUCTURES = {
    "task": "operation site size_count size_names sizes batch flops bytes",
    "candidate": CANDIDATE,
    "plugin": "version choose is_asked_every_time",
}
# Programs that were compiled with one release call these in every later one.
BINARY_INTERFACE = """
    probe to_device run to_host result release run_nest end_nest run_fftw
    allocate pooled_bytes deallocate claim hold touch peek gpu_start gpu_enter
"""
VARIABLES = "DEVICE_MEMORY HOME KEEP_ON_HOST POLICY REPORT ROUTINES TRACE WATTS"


def text_of(*patterns):
    folders = [CHECKOUT / name for name in ("coala", "passes", "policies", "routines", "runtime")]
    return "".join(
        x.read_text() for folder in folders for each in patterns for x in folder.rglob(each)
    )


def parameters(function):
    signature = inspect.signature(function)
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature(plain))[1:-1]


def public_names(thing):
    return {name for name in dir(thing) if name[0] != "_"}


def test_pythons_names():
    assert {name: parameters(getattr(coala, name)) for name in PYTHON} == PYTHON
    assert set(coala.__all__) == {*PYTHON, "Error"}
    assert set(coala._IMPORTED_ON_USE) - set(coala.__all__) == {"DaskPlugin"}
    others = python("import coala; print(*set(vars(coala)) - set(coala.__all__))").out.split()
    for_ipython = {"load_ipython_extension", "unload_ipython_extension"}
    assert {name for name in others if name[0] != "_"} == {*for_ipython, "policies"}


def test_what_users_are_handed():
    for kind, names in FIELDS.items():
        assert list(kind.__annotations__) == names.split()
    assert parameters(coala.DaskPlugin) == "policy=None"
    assert parameters(coala.Kernel.__call__) == "self, *arguments, size, local_size=None"
    with coala.use() as run, coala.Executor() as executor:
        future = executor.submit(int)
    assert public_names(run) == {"report"}
    assert public_names(run.report()) == {"rows", "notes"}
    assert public_names(executor) == public_names(futures.Executor) | {"report"}
    assert public_names(future) == public_names(futures.Future)
    assert public_names(coala.Error) == public_names(Exception)
    assert public_names(coala) >= set(coala.__all__)


def test_a_plugins_structures():
    checks = (
        f'_Static_assert(offsetof(struct coala_policy_{kind}, {name}) == {8 * position}, "");'
        for kind, names in PLUGIN_STRUCTURES.items()
        for position, name in enumerate(names.split())
    )
    source = "\n".join(["#include <stddef.h>", "#include <coala_policy.h>", *checks])
    run("cc", "-fsyntax-only", "-I", native_file("include"), "-x", "c", "-", stdin=source)


@pytest.mark.parametrize("name", OPTIONS)
def test_a_commands_options(name):
    listed = re.findall(r"^  --([a-z-]+)", command(name, "--help").out, re.MULTILINE)
    assert set(listed) == set(OPTIONS[name].split())


def test_packages_without_an_underscore_say_that_they_are_private():
    names = {each.name for each in pkgutil.iter_modules([CHECKOUT / "coala"])}
    assert [name for name in names if name[0] != "_"] == []
    for name in ("passes", "policies", "routines"):
        assert "Private to COALA" in (CHECKOUT / name / "__init__.py").read_text()


def test_commands_and_the_compilers_options():
    listed = re.findall(r"^ +(\S+)  ", command("--help").out, re.MULTILINE)
    assert " ".join(listed) == "cc c++ opt run calibrate info explain report replay models"
    options = set(re.findall(r"--coala-[a-z-]+", text_of("*.py", "*.c")))
    assert options == {"--coala-lift", "--coala-remarks"}


def test_the_runtime_exports_only_what_somebody_calls():
    exported = set(run("nm", "-D", "--defined-only", "-j", native_file(RUNTIME)).out.split())
    for_programs = {f"coala_{name}" for name in BINARY_INTERFACE.split()}
    for_python = set(re.findall(r'[".](coala_\w+)', text_of("*.py")))  # which is installed with it
    assert exported - for_python - for_programs == {*SYMBOLS, *FFTW_FUNCTIONS}
    assert exported >= for_programs
    declared = (CHECKOUT / "runtime/coala.h").read_text() + (
        CHECKOUT / "runtime/coala_gpu.h"
    ).read_text()
    assert set(re.findall(r"^\w.*\b(coala_\w+)\(", declared, re.MULTILINE)) == for_programs


def test_installed_headers():
    """Two of them stand in for a system's, where that has none."""
    headers = {path.name for path in Path(native_file("include")).iterdir()}
    assert headers == {"coala_policy.h", "cblas.h", "lapacke.h"}


def test_environment_variables():
    read = set(re.findall(r'"COALA_([A-Z_]+)"', text_of("*.c")))
    read |= set(re.findall(r'(?:environ|variables).*"COALA_(\w+)"', text_of("*.py")))
    documented = re.findall(
        r"^\| `COALA_(\w+)`", (CHECKOUT / "docs/usage.md").read_text(), re.MULTILINE
    )
    assert sorted(read) == sorted(documented) == VARIABLES.split()
