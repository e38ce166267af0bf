"""Training, on made-up samples."""

import math
import random
from itertools import islice

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from coala._calibration.learn import landmarks_of, model_of
from coala._calibration.measure import Measurements
from coala._calibration.shapes import Shape, growing_squares, random_shapes
from coala._profile import Sample
from coala._survey import Place
from coala.policies.training import features_of, log_utilisation, train
from coala.routines.table import OPERATIONS

DGEMM = OPERATIONS["dgemm"]


@pytest.fixture(autouse=True)
def one_thread():
    """As in calibration's workers."""
    with threadpool_limits(1):
        yield


def made_up_samples(count):
    """Of a routine with a fixed cost, a peak rate and a memory of limited speed."""
    shapes = list(islice(random_shapes(DGEMM, random.Random(0)), count))
    values = np.array([shape.sizes + shape.options for shape in shapes], float)
    seconds = [5e-6 + max(each.flops / 5e11, sum(each.operand_bytes) / 5e10) for each in shapes]
    return values, np.array([shape.flops for shape in shapes]) / seconds


@pytest.mark.parametrize("spikes", [0, 0.05])
def test_training_finds_the_rate_in_spite_of_spikes(spikes):
    values, rates = made_up_samples(700)
    disturbed = np.where(np.random.default_rng(0).random(700) < spikes, rates / 400, rates)
    fit = train(DGEMM, values[:500], disturbed[:500], landmarks_of("dgemm"), deadline=math.inf)
    predicted = fit.peak * 2 ** log_utilisation(fit.network, features_of(DGEMM, values[500:]))
    assert np.quantile(abs(predicted / rates[500:] - 1), 0.9) < 0.15
    # The stated accuracy does count them.
    assert (fit.held_out_r2 > 0.98) == (spikes == 0)


def test_sizes_beyond_the_samples_grow_with_their_flops():
    values, rates = made_up_samples(300)
    network = train(DGEMM, values, rates, landmarks_of("dgemm"), deadline=0).network
    far = features_of(DGEMM, np.array([[1e6, 1e6, 1e6, 0, 0], [1e9, 1e8, 1e7, 0, 0]]))
    first, second = log_utilisation(network, far)
    assert first == pytest.approx(second)


def seconds_on_a_gpu(shapes):
    """Of a routine that waits for each of its steps."""
    return np.array([3e-5 + 4e-6 * min(each.sizes[:2]) + each.flops / 2e13 for each in shapes])


@pytest.mark.parametrize("name", ["dsyevd", "dgetrf", "dgesv", "dgelsd", "dtrsm"])
def test_a_few_samples_with_a_spike_give_sane_times(name):
    operation = OPERATIONS[name]
    squares = list(islice(growing_squares(operation), 11))
    shapes = squares + list(islice(random_shapes(operation, random.Random(1)), 20))
    seconds = seconds_on_a_gpu(shapes) * 2 ** np.random.default_rng(0).normal(0, 0.15, len(shapes))
    seconds[5] *= 400

    def values_and_flops(shapes):
        values = [shape.sizes + shape.options for shape in shapes]
        return np.array(values, float), np.array([shape.flops for shape in shapes])

    def predicted(shapes):
        values, flops = values_and_flops(shapes)
        features = features_of(operation, values)
        return flops / fit.peak / 2 ** log_utilisation(fit.network, features)

    values, flops = values_and_flops(shapes)
    fit = train(operation, values, flops / seconds, landmarks_of(name), deadline=0)
    sides = np.geomspace(40, 16384, 30).astype(int).tolist()
    growing = [Shape(operation, [n] * len(operation.sizes), squares[0].options) for n in sides]
    assert (np.diff(predicted(growing)) > 0).all()
    unseen = list(islice(random_shapes(operation, random.Random(2)), 200))
    assert np.median(abs(np.log2(predicted(unseen) / seconds_on_a_gpu(unseen)))) < 0.3


def test_the_planning_of_a_large_transform_does_not_grow_with_its_points():
    """As in cuFFT, which compiles a kernel for some plans, and is sampled on few large ones."""
    operation, generator = OPERATIONS["zfft"], random.Random(0)
    shapes = [each for each in islice(random_shapes(operation, generator), 80) if each.flops < 1e8]
    shapes += islice(growing_squares(operation), 7)
    samples = [
        Sample(each.sizes + each.options, each.flops, 1e-3, 0.15 if each.sizes[1] > 1 else 0.002)
        for each in shapes
    ]
    place = Place("cufft", "cuda:0", "", "", is_cpu=False)
    measurements = Measurements(place, samples={"zfft": samples}, first_seconds={"zfft": 0})
    model = model_of(measurements, "zfft", None, 0)
    cube = Shape(operation, [256, 256, 256, 1, 1], [0, 0])
    assert cube.flops < max(each.flops for each in shapes) * 1.1
    features = features_of(operation, np.array([cube.sizes + cube.options], float))
    seconds = cube.flops / (model.planning_peak * 2 ** log_utilisation(model.planning, features))
    assert 0.05 < seconds < 0.45
