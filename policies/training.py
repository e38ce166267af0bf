"""Trains a routine's network on its samples."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..routines.operation import Operation
from .network import LANES, Network
from .sparse import Array, bounded_network, fit_hinges, fit_trend, terms_of

Terms = Callable[[Operation, Array], Array]

_UNITS = 3 * LANES
_FOLDS = 5
_FEWEST_FOR_DESCENT = {"gemm": 60, "gemv": 150}  # samples, by family
# A sample this many doublings slower than its neighbours suggest is taken for a disturbance.
_SPIKE = 3


@dataclass(frozen=True)
class Fit:
    network: Network
    peak: float
    held_out_r2: float
    held_out_error: float


def is_slow_to_train(operation: Operation, sample_count: float) -> bool:
    """Learning the hidden layer too takes many samples, and far longer."""
    return sample_count >= _FEWEST_FOR_DESCENT.get(operation.family, np.inf)


def features_of(operation: Operation, values: Array) -> Array:
    count = len(operation.sizes)
    magnitudes = [
        operation.features_of(row[:count], row[count:]) for row in values.astype(int).tolist()
    ]
    return np.hstack([np.log2(magnitudes), values[:, count:] != 0])


def flops_of(operation: Operation, values: Array) -> Array:
    count = len(operation.sizes)
    return np.array(
        [operation.flops(row[:count], row[count:]) for row in values.astype(int).tolist()]
    )


def log_utilisation(network: Network, features: Array) -> Array:
    """What the runtime computes."""
    count = len(network.lowest)
    sizes = features[:, :count].clip(network.lowest, network.highest)
    unscaled_sum = sizes.sum(axis=1, keepdims=True)
    sizes *= network.highest_sum / unscaled_sum.clip(network.highest_sum)
    sizes += (network.lowest_sum - unscaled_sum).clip(0) / count
    units = np.array(network.units)
    hidden = np.hstack([sizes, features[:, count:]]) @ units[:, 2:].T + units[:, 0]
    output: Array = hidden.clip(0) @ units[:, 1] + network.output_bias
    return output.clip(-40, 0)


def _fit_by_descent(features: Array, targets: Array, size_count: int) -> Network:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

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
    return bounded_network(
        features[:, :size_count],
        output_bias=regressor.intercepts_[1][0] + targets.mean(),
        units=np.column_stack([biases, regressor.coefs_[1], weights.T]),
    )


class _Samples:
    def __init__(
        self, operation: Operation, values: Array, rates: Array, landmarks: Array, terms: Terms
    ) -> None:
        self.size_count = len(operation.features or operation.sizes)
        self.features, self.rates = features_of(operation, values), rates
        self.peak = float(rates.max()) * 1.1
        self.targets = np.log2(rates / self.peak)
        self.by_descent = is_slow_to_train(operation, len(rates))
        if not self.by_descent:
            self.flops, self.terms = flops_of(operation, values), terms(operation, values)
            far = np.vstack([values, landmarks[flops_of(operation, landmarks) <= self.flops.max()]])
            self.far_flops, self.far_terms = flops_of(operation, far), terms(operation, far)
            self.far_features = features_of(operation, far)

    def fit(self, chosen: NDArray[np.bool_]) -> Network:
        features, targets = self.features[chosen], self.targets[chosen]
        if self.by_descent:
            return _fit_by_descent(features, targets, self.size_count)
        costs = fit_trend(self.terms[chosen], self.flops[chosen] / self.rates[chosen])
        trend = np.log2(self.far_flops / (self.far_terms @ costs) / self.peak).clip(max=0)
        return fit_hinges(features, targets, self.far_features, trend, self.size_count)

    def fit_without_spikes(self) -> tuple[Network, NDArray[np.bool_]]:
        """Also says which samples are none."""
        network = self.fit(np.full(len(self.rates), True))
        is_sound = self.targets > log_utilisation(network, self.features) - _SPIKE
        return network if is_sound.all() else self.fit(is_sound), is_sound


def fit_network(
    operation: Operation, values: Array, rates: Array, landmarks: Array
) -> tuple[Network, float]:
    """The network and the peak that `train` gives, without their accuracy."""
    samples = _Samples(operation, values, rates, landmarks, terms_of)
    return samples.fit_without_spikes()[0], samples.peak


def train(
    operation: Operation,
    values: Array,
    rates: Array,
    landmarks: Array,
    deadline: float,
    terms: Terms = terms_of,
) -> Fit:
    """Learns from each sample's sizes and options, and its flops a second.

    The landmarks are shapes from all over, at which a network with few samples follows their trend.
    That is a sum of the terms.
    The accuracy is cross-validated, over as many folds as there is time for, and counts spikes.
    """
    samples = _Samples(operation, values, rates, landmarks, terms)
    network, is_sound = samples.fit_without_spikes()
    measured, predicted = np.empty(0), np.empty(0)
    for fold in range(_FOLDS):
        start = time.monotonic()
        held_out = np.arange(len(rates)) % _FOLDS == fold
        trial = samples.fit(is_sound & ~held_out)
        measured = np.append(measured, 2 ** samples.targets[held_out])
        predicted = np.append(predicted, 2 ** log_utilisation(trial, samples.features[held_out]))
        if samples.by_descent and 2 * time.monotonic() - start > deadline:
            break
    return Fit(
        network,
        samples.peak,
        held_out_r2=float(1 - np.mean((measured - predicted) ** 2) / (measured.var() + 1e-12)),
        held_out_error=float(np.median(np.abs(measured / predicted - 1))),
    )
