"""A real OpenCL device, behind a layer that makes some of its calls fail."""

import json
from pathlib import Path

import pytest
from running import COALA, python, run

CALL = """
    import json, sys
    sys.path.insert(0, {tests!r})
    import coala
    from gemm_calls import Gemm

    with coala.use("prefer:clblast") as run:
        for settings in {calls!r}:
            Gemm(**settings).call_and_check()
    print(json.dumps(run.report().rows))
"""


@pytest.fixture
def with_fault(layer):
    def call(fault, *calls):
        source = CALL.format(tests=str(Path(__file__).parent), calls=list(calls))
        outcome = python(source, OPENCL_LAYERS=layer, FAULT=fault)
        outcome.rows = json.loads(outcome.out)
        return outcome

    return call


@pytest.mark.parametrize(
    "fault",
    [
        *("allocate 1 1", "allocate 3 3", "upload 1 1", "upload 9 9", "wait-upload 4 4"),
        *("launch 1 1", "wait-launch 1 1", "download 1 1", "download 5 5", "wait-download 3 3"),
    ],
)
def test_the_host_finishes_and_c_is_updated_once(with_fault, fault):
    call = {"m": 700, "n": 500, "k": 30, "beta": 1, "padding": (1, 2, 3)}
    outcome = with_fault(fault, call, call)
    assert outcome.calls(device="host", reason="clblast on opencl:0 failed") == 1
    assert outcome.calls(device="opencl:0") == 1


@pytest.mark.parametrize(
    "call",
    [
        {"precision": "z", "convention": "row-major", "transa": "C", "m": 333, "n": 257},
        {"precision": "s", "convention": "column-major", "transb": "T", "m": 200_001, "n": 2},
        {"precision": "d", "transa": "T", "transb": "T", "m": 3, "n": 60_001},
        {"precision": "d", "m": 4001, "n": 3001},
    ],
    ids=["row-major", "panels inside a column", "short columns", "more panels than slots"],
)
def test_a_download_that_breaks_off_anywhere(with_fault, call):
    call |= {"k": 5, "alpha": 2 - 1j, "beta": 0.5 + 1j, "padding": (3, 2, 1)}
    assert with_fault("wait-download 2 3", call).calls(device="host", reason="failed") == 1


def test_a_device_that_keeps_failing_is_dropped(with_fault):
    outcome = with_fault("upload 1 1000000", *[{}] * 6)
    assert outcome.calls(reason="failed: OpenCL error") == 3
    assert outcome.calls(reason="failed 3 times in a row") == 3


def test_a_device_that_cannot_be_opened(with_fault):
    assert with_fault("pin 1 1", {}, {}).calls(device="host", reason="cannot take it") == 2


def test_idle_buffers_give_way(with_fault):
    outcome = with_fault("allocate 4 4", {}, {"m": 600, "n": 600})
    assert outcome.calls(device="opencl:0") == 2


def test_buffers_are_used_again(layer, build):
    variables = {"OPENCL_LAYERS": layer, "FAULT": "count", "COALA_POLICY": "prefer:clblast"}
    command = [*COALA, "run", build("products.c", "-lopenblas"), 400, 100, 399, 50, 400]
    outcome = run(*command, traced=True, **variables)
    assert outcome.calls(device="opencl:0") == 5
    assert "buffers 3\n" in outcome.out
