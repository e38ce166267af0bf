"""Trains a routine's network on its samples."""

import time
import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.neural_network import MLPRegressor

from .network import LANES, Network

Array = NDArray[np.float64]

_UNITS = 3 * LANES
_FOLDS = 5
_LOWEST_SUM = 15  # no shape under 32 x 32 x 32 is sampled
# A sample this many doublings slower than its neighbours suggest is taken for a disturbance.
_SPIKE = 3


@dataclass(frozen=True)
class Fit:
    network: Network
    peak: float
    held_out_r2: float
    held_out_error: float


def features_of(values: Array, size_count: int) -> Array:
    return np.hstack([np.log2(values[:, :size_count]), values[:, size_count:] != 0])


def log_utilisation(network: Network, features: Array) -> Array:
    """What the runtime computes."""
    count = len(network.lowest)
    sizes = features[:, :count].clip(network.lowest, network.highest)
    unscaled_sum = sizes.sum(axis=1, keepdims=True)
    sizes *= network.highest_sum / unscaled_sum.clip(network.highest_sum)
    sizes += (_LOWEST_SUM - unscaled_sum).clip(0) / count
    units = np.array(network.units)
    hidden = np.hstack([sizes, features[:, count:]]) @ units[:, 2:].T + units[:, 0]
    output: Array = hidden.clip(0) @ units[:, 1] + network.output_bias
    return output.clip(-40, 0)


def _fit(features: Array, targets: Array, size_count: int) -> Network:
    centre, spread = features.mean(axis=0), features.std(axis=0) + 1e-3
    spread[size_count:] *= 3  # options matter less than sizes, and would be fitted to noise
    # Shapes with high utilisation are the large ones, where a wrong choice costs the most.
    emphasis = 2 ** (targets / 3)
    regressor = MLPRegressor(
        hidden_layer_sizes=(_UNITS,), solver="lbfgs", alpha=0.5, max_iter=400, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        regressor.fit(
            (features - centre) / spread,
            targets - targets.mean(),
            sample_weight=emphasis / emphasis.mean(),
        )
    weights = regressor.coefs_[0] / spread[:, None]
    biases = regressor.intercepts_[0] - centre @ weights
    sizes = features[:, :size_count]
    return Network(
        lowest=sizes.min(axis=0).tolist(),
        highest=sizes.max(axis=0).tolist(),
        highest_sum=float(sizes.sum(axis=1).max()),
        output_bias=float(regressor.intercepts_[1][0] + targets.mean()),
        units=np.column_stack([biases, regressor.coefs_[1], weights.T]).tolist(),
    )


def train(values: Array, rates: Array, size_count: int, deadline: float) -> Fit:
    """Learns from each sample's sizes and options, and its flops a second.

    The accuracy is cross-validated, over as many folds as there is time for, and counts spikes.
    """
    features = features_of(values, size_count)
    peak = float(rates.max()) * 1.1
    targets = np.log2(rates / peak)
    network = _fit(features, targets, size_count)
    is_sound = targets > log_utilisation(network, features) - _SPIKE
    if not is_sound.all():
        network = _fit(features[is_sound], targets[is_sound], size_count)

    measured, predicted = np.empty(0), np.empty(0)
    for fold in range(_FOLDS):
        start = time.monotonic()
        held_out = np.arange(len(rates)) % _FOLDS == fold
        rest = is_sound & ~held_out
        trial = _fit(features[rest], targets[rest], size_count)
        measured = np.append(measured, 2 ** targets[held_out])
        predicted = np.append(predicted, 2 ** log_utilisation(trial, features[held_out]))
        if 2 * time.monotonic() - start > deadline:
            break
    return Fit(
        network,
        peak,
        held_out_r2=float(r2_score(measured, predicted)),
        held_out_error=float(np.median(np.abs(measured / predicted - 1))),
    )
