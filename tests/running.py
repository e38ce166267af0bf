"""Runs programs and commands as a user would, and reads what they leave behind."""

import os
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

from coala import _trace
from coala._report import Report

COALA = [sys.executable, "-P", "-m", "coala"]
BLAS_DEVICES = {"clblast": "opencl:0", "cublas": "cuda:0"}
DEVICES = BLAS_DEVICES | {"clfft": "opencl:0", "cufft": "cuda:0"}


@dataclass
class Outcome:
    status: int
    out: str
    err: str
    rows: list

    def calls(self, **fields):
        return calls(self.rows, **fields)


def calls(rows, *, reason="", **fields):
    """How many calls the rows with these fields hold. Of the reason, a part is enough."""
    return sum(
        row["calls"]
        for row in rows
        if reason in row["reason"] and all(row[name] == fields[name] for name in fields)
    )


def rows_in(trace):
    return Report._of(_trace.read(trace)).rows


def run(*command, status=0, stdin="", traced=False, **variables):
    trace = Path(tempfile.mkdtemp(dir=Path.cwd())) / "trace" if traced else None
    environment = os.environ | ({"COALA_TRACE": trace} if traced else {}) | variables
    process = subprocess.run(
        list(map(str, command)),
        env={name: str(value) for name, value in environment.items() if value is not None},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert status in (None, process.returncode), process.stdout + process.stderr
    rows = rows_in(trace) if traced else []
    return Outcome(process.returncode, process.stdout, process.stderr, rows)


def coala(*arguments, **options):
    return run(*COALA, *arguments, **options)


def script(source, name="script.py"):
    path = Path(name)
    path.write_text(textwrap.dedent(source))
    return path


def python(source, **options):
    return run(sys.executable, script(source), **options)


def in_new_process(function, *arguments, **options):
    """Calls a function of the tests' in a process whose runtime has seen nothing yet."""
    module, folder = function.__module__, str(Path(__file__).parent)
    source = f"import sys; sys.path.insert(0, {folder!r}); import {module}"
    call = f"{module}.{function.__name__}(*{arguments!r})"
    return run(sys.executable, "-P", "-c", f"{source}; {call}", **options)


def total(rows, field):
    return sum(row[field] for row in rows)


def debian_blas(name):
    """The link flags for one of the BLAS libraries that Debian installs side by side."""
    (library,) = Path("/usr/lib").glob(f"*/{name}")
    return str(library), f"-Wl,-rpath,{library.parent}"
