"""The quick part of Netlib's testers, through benchmarks/conformance.py."""

import re
import sys
from pathlib import Path

import pytest
from blas_calls import BLAS
from running import run

from coala.routines.table import OPERATIONS

pytestmark = pytest.mark.usefixtures("quick_kernels")

CONFORMANCE = sys.executable, Path(__file__).parents[1] / "benchmarks" / "conformance.py"


def taken_by(library, *arguments):
    """The script fails unless every tester gives the result that it gives without COALA."""
    out = run(*CONFORMANCE, "--policy", f"prefer:{library}", "--jobs", 1, *arguments).out
    assert all(re.search(r" [1-9]\d*/0 +[1-9]\d*/0 ", x) for x in re.findall("^x.*", out, re.M))
    return set(re.findall(r"\d+ (\w+)", re.search("^Taken by .*", out, re.M)[0]))


@pytest.mark.parametrize(("part", "precision"), [("blas", "z"), ("cblas", "s")])
def test_the_blas_testers_pass_on_the_device(device_library, part, precision):
    taken = taken_by(device_library, part, "--largest", 5, "--precisions", precision)
    assert taken == {name for name, each in BLAS.items() if each.precision.letter == precision}


def test_the_lapack_testers_pass_on_another_library():
    taken = taken_by("openblas-serial", "lapack", "--largest", 10, "--precisions", "dc")
    lapack = {
        name
        for name in OPERATIONS.keys() - BLAS.keys()
        if name[0] in "dc" and not name.endswith("fft")
    }
    assert taken >= lapack


def test_a_difference_is_reported():
    """By a tester that fails only beside the runtime."""
    tester = Path("testers/blas/xblat1d")
    tester.parent.mkdir(parents=True)
    for level in "23":
        tester.with_name(f"dblat{level}.in").touch()
    tester.write_text('#!/bin/sh\n[ -z "$COALA_POLICY" ] && echo - PASS - || echo FAIL\n')
    tester.chmod(0o755)
    options = "--testers", "testers", "--only", "xblat1", "--precisions", "d"
    outcome = run(*CONFORMANCE, "blas", "--policy", "host", *options, status=1)
    assert re.search(r"xblat1d +1/0 +0/1 .* DIFFERS\n +FAIL\n", outcome.out)


def test_a_library_that_takes_no_call_does_not_pass():
    options = "--policy", "prefer:fftw", "--only", "xblat1", "--precisions", "d"
    outcome = run(*CONFORMANCE, "blas", *options, status=1)
    assert "Jobs: 1 same" in outcome.out
    assert outcome.err == "Nothing was compared: prefer:fftw took no call.\n"
