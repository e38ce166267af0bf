"""What `fastest` makes of a transform's lengths and of the time to plan it, at made-up costs."""

import random
import time
from dataclasses import replace
from itertools import islice

import made_up
import numpy as np
import scipy.fft
from running import calls, in_new_process
from running import coala as command

import coala
from coala import _profile
from coala._calibration.shapes import Shape, random_shapes
from coala._explain import Question, forecast
from coala.policies.training import features_of, log_utilisation, train
from coala.routines.table import OPERATIONS

ZFFT = OPERATIONS["zfft"]


def model(library, rate, **fields):
    accuracy = {"held_out_r2": 1.0, "held_out_error": 0.0}
    return made_up.model(library, rate, operation="zfft", **accuracy, **fields)


def with_fftw(planning_in_calls):
    """numpy is predicted to be far slower than it is, and FFTW to take no time but for its plan."""
    planning = {"planning": made_up.flat("zfft"), "planning_peak": 1e8 / planning_in_calls}
    models = [model("numpy", 1e8, is_original=True), model("fftw-serial", 1e15, **planning)]
    return made_up.save(made_up.profile(models))


def library_of(length):
    signal = np.random.default_rng(length).normal(size=2 * length).view(complex)
    with coala.use("fastest") as run:
        spectrum = np.fft.fft(signal)
    np.testing.assert_allclose(spectrum, np.fft.fft(signal), atol=1e-10)
    (row,) = run.report().rows
    return row["library"], row["reason"]


def repeat_one_length():
    with coala.use("prefer:fftw-serial"):
        np.fft.fft(np.ones(8))
    waiting = "numpy", "fftw-serial on host is faster, but not worth waiting for a plan"
    assert [library_of(length) for length in range(4000, 4010)] == [waiting] * 10
    assert [library_of(5000) for _ in range(2)] == [waiting] * 2
    deadline = time.monotonic() + 60
    while library_of(5000)[0] != "fftw-serial":
        assert time.monotonic() < deadline


def test_a_plan_is_made_once_a_length_has_recurred_enough_to_repay_it():
    with_fftw(planning_in_calls=2.5)
    in_new_process(repeat_one_length)


def meet_a_length_once():
    with coala.use("prefer:fftw-serial"):
        np.fft.fft(np.ones(8))
    assert library_of(4000)[0] == "numpy"


def test_no_call_waits_for_a_plan_that_it_would_only_just_repay():
    with_fftw(planning_in_calls=0.8)
    in_new_process(meet_a_length_once)


def lacks_plan(n, m=1):
    return forecast(Question(ZFFT, [n, m, 1, 1, 1, 0, 0, 0]))[0][1].opening > 0


def use_many_lengths():
    assert library_of(4000)[0] == "fftw-serial"
    lengths = range(5000, 5100)
    with coala.use("prefer:fftw-serial") as run:
        for length in lengths:
            np.fft.fft(np.ones(length, complex))
            np.fft.fft(np.ones(4000, complex))
    assert calls(run.report().rows, library="fftw-serial") == 200
    assert [n for n in (4000, *lengths) if not lacks_plan(n)] == [4000, *lengths[-63:]]


def test_a_plan_that_one_call_repays_is_made_at_once_and_the_latest_are_kept():
    with_fftw(planning_in_calls=0.1)
    in_new_process(use_many_lengths)


def transform_without_a_trace():
    coala.install("fastest")
    for function, length in ((np.fft.fft, 5000), (np.fft.fftn, 6000), (scipy.fft.fft, 7000)):
        for is_first in (True, False):
            function(np.ones(length, complex))
            assert lacks_plan(length) == is_first
    np.fft.fft(np.ones(70_000, complex))
    assert not lacks_plan(70_000)
    np.fft.fft2(np.ones((15, 15)), s=(300, 400))
    assert not lacks_plan(400, 300)


def test_only_a_small_array_is_passed_by_and_only_at_first_sight():
    with_fftw(planning_in_calls=0.1)
    in_new_process(transform_without_a_trace)


def test_planning_is_saved_and_explained():
    profile = _profile.load(with_fftw(planning_in_calls=2.5))
    assert profile.models[1].planning == made_up.flat("zfft")
    explained = command("explain", "zfft", "n=4096", "count=2").out
    assert "Choice: numpy on host" in explained
    assert "After 3 such calls, fftw-serial" in explained


def seconds_of(shape):
    """Of a library that has kernels up to 7, and takes five times as long for other lengths."""
    lengths = np.array(shape.sizes[:3])
    is_rough = [pow(210, 30, int(length)) != 0 for length in lengths]
    return shape.flops / 1e10 * (1 + 4 * np.log(lengths) @ is_rough / np.log(lengths).sum())


def compare_with_training(values, expected):
    predicted = [forecast(Question(ZFFT, [*each, 0]))[0][0].compute for each in values]
    np.testing.assert_allclose(predicted, expected, rtol=1e-3)


def test_the_networks_learn_that_awkward_factors_cost_more():
    from coala._calibration.learn import landmarks_of  # which would slow each new process

    shapes = list(islice(random_shapes(ZFFT, random.Random(1)), 120))
    values = np.array([shape.sizes + shape.options for shape in shapes], float)
    rates = np.array([shape.flops / seconds_of(shape) for shape in shapes])
    fit = train(ZFFT, values, rates, landmarks_of("zfft"), deadline=0)

    def predicted(shapes):
        values = np.array([shape.sizes + shape.options for shape in shapes])
        utilisation = 2 ** log_utilisation(fit.network, features_of(ZFFT, values))
        return [shape.flops for shape in shapes] / (fit.peak * utilisation)

    neighbours = [Shape(ZFFT, [n, 1, 1, 1, 1], [0, 0]) for n in (65536, 65537, 65610)]
    smooth, prime, threes = predicted(neighbours)
    assert prime > 3 * max(smooth, threes)

    own = model("numpy", fit.peak, is_original=True)
    made_up.save(made_up.profile([replace(own, network=fit.network)]))
    in_new_process(compare_with_training, values.astype(int).tolist(), predicted(shapes).tolist())
