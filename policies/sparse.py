"""Networks for routines with few samples: only the output weights are learnt, in milliseconds.

The units are hinges at fixed places. They first take the form of a trend, in which time grows with
every size, and then bend towards the samples as far as those agree with each other.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

from ..routines.operation import Operation
from .network import Network

Array = NDArray[np.float64]

_STIFFNESS = 1.0  # against bending away from the trend
_TREND_WEIGHT = 3  # in samples, for all landmarks together
_GATE = 8  # no less than a quarter of any size's feature
_OUTLYING = 0.5  # doublings, beyond which a sample pulls no harder


def bounded_network(sizes: Array, output_bias: float, units: Array) -> Network:
    sums = sizes.sum(axis=1)
    return Network(
        *(sizes.min(axis=0).tolist(), sizes.max(axis=0).tolist()),
        lowest_sum=float(sums.min()),
        highest_sum=float(sums.max()),
        output_bias=float(output_bias),
        units=units.tolist(),
    )


def terms_of(operation: Operation, values: Array) -> Array:
    """What a task's time may be proportional to."""
    count, rows = len(operation.sizes), []
    for row in values.astype(int).tolist():
        sizes, options = row[:count], row[count:]
        flops, elements = operation.flops(sizes, options), sum(operation.elements(sizes, options))
        if operation.features:
            features = operation.features_of(sizes, options)
            rows.append([flops, *(flops * (np.log2(features) + 0.01)), *features[:2], 1])
        else:
            rows.append([flops, flops ** (2 / 3), elements, min(sizes[:2]), *sizes, 1])
    return np.array(rows)


def planning_terms_of(operation: Operation, values: Array) -> Array:
    """The same for making a transform's plan. That takes tables for each length and kernels for
    each kind of pass, however many points pass through them."""
    count, rows = len(operation.sizes), []
    for row in values.astype(int).tolist():
        _, longest, *kinds = operation.features_of(row[:count], row[count:])
        awkwardness, stride = np.log2(kinds) + 0.01
        rows.append([longest, longest * awkwardness, awkwardness, stride, 1])
    return np.array(rows)


def fit_trend(terms: Array, seconds: Array) -> Array:
    """The seconds for each unit of each term. They are positive, and spikes count for little."""
    costs: Array = (seconds[:, None] / terms).min(axis=0) / 2
    for _ in range(150):
        predicted = terms @ costs
        shares = terms / predicted[:, None]
        errors = np.log2(seconds / predicted).clip(-_OUTLYING, _OUTLYING)
        costs *= 4 ** (0.9 * errors @ shares / shares.sum(axis=0))
    return costs


def _hinges(features: Array, size_count: int) -> Array:
    """For each unit its bias, then a weight for each feature. They fill one to three groups."""
    axes = np.eye(features.shape[1])
    sizes, total = axes[:size_count], axes[:size_count].sum(axis=0)
    units = []

    def add(direction: Array, count: int) -> None:
        along = features @ direction
        for knot in np.linspace(along.min(), along.max(), count, endpoint=False):
            units.append([-knot, *direction])

    add(total, 10 if size_count == 1 else 6)
    for direction in sizes if size_count > 1 else ():
        add(direction, 5)
    knots = (-7, -4, -2, -1, 0, 1, 2, 4, 7) if size_count == 2 else (-5, -2, 0, 2, 5)
    for first, second in itertools.combinations(sizes, 2):
        units += [[-knot, *(first - second)] for knot in knots]
    for option in axes[size_count:]:
        # An option shifts the utilisation, and tilts it. Without it, these units are 0.
        units.append([0, *option])
        units += [[-_GATE, *(direction / 4 + _GATE * option)] for direction in sizes]
    return np.array(units)


def _ridge(inputs: Array, targets: Array, weights: Array, stiffness: float) -> Array:
    """The first input is the constant, which is free."""
    penalty = stiffness * np.diag([1e-6] + [1] * (inputs.shape[1] - 1))
    weighted = inputs.T * weights
    return np.linalg.solve(weighted @ inputs + penalty, weighted @ targets).astype(np.float64)


def fit_hinges(
    features: Array, targets: Array, landmarks: Array, trend: Array, size_count: int
) -> Network:
    hinges = _hinges(landmarks, size_count)
    both = np.vstack([features, landmarks])
    inputs = np.column_stack([np.ones(len(both)), (both @ hinges[:, 1:].T + hinges[:, 0]).clip(0)])
    count = len(features)
    outputs = _ridge(inputs[count:], trend, np.ones(len(trend)), stiffness=0.01)
    misses = np.append(targets - inputs[:count] @ outputs, np.zeros(len(trend)))
    weights = np.append(np.ones(count), np.full(len(trend), _TREND_WEIGHT / len(trend)))
    bend = np.zeros_like(outputs)
    for _ in range(3):
        pull = (_OUTLYING / np.abs(misses - inputs @ bend).clip(_OUTLYING)) ** 2
        bend = _ridge(inputs, misses, weights * pull, _STIFFNESS)
    outputs += bend
    units = np.column_stack([hinges[:, 0], outputs[1:], hinges[:, 1:]])
    return bounded_network(landmarks[:, :size_count], outputs[0], units)
