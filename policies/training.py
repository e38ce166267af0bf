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

_MEMBERS = 4
_HELD_OUT_SHARE = 5  # one sample in this many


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
    sizes *= network.highest_sum / sizes.sum(axis=1, keepdims=True).clip(network.highest_sum)
    units = np.array(network.units)
    hidden = np.hstack([sizes, features[:, count:]]) @ units[:, 2:].T + units[:, 0]
    output: Array = hidden.clip(0) @ units[:, 1] + network.output_bias
    return output.clip(-40, 0)


def _fit_network(features: Array, targets: Array, size_count: int, members: int) -> Network:
    centre, spread = features.mean(axis=0), features.std(axis=0) + 1e-9
    units, biases = [], []
    for seed in range(members):
        member = MLPRegressor((LANES,), solver="lbfgs", alpha=0.1, max_iter=200, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            member.fit((features - centre) / spread, targets)
        weights = member.coefs_[0] / spread[:, None]
        bias = member.intercepts_[0] - centre @ weights
        units += np.column_stack([bias, member.coefs_[1][:, 0] / members, weights.T]).tolist()
        biases.append(member.intercepts_[1][0])
    sizes = features[:, :size_count]
    return Network(
        lowest=sizes.min(axis=0).tolist(),
        highest=sizes.max(axis=0).tolist(),
        highest_sum=float(sizes.sum(axis=1).max()),
        output_bias=float(np.mean(biases)),
        units=units,
    )


def train(values: Array, rates: Array, size_count: int, deadline: float) -> Fit:
    features = features_of(values, size_count)
    peak = float(rates.max()) * 1.1
    targets = np.log2(rates / peak)
    held_out = np.arange(len(rates)) % _HELD_OUT_SHARE == 0
    members = _MEMBERS if time.monotonic() < deadline else 1
    network = _fit_network(features[~held_out], targets[~held_out], size_count, members)
    predicted = log_utilisation(network, features[held_out])
    return Fit(
        network,
        peak,
        held_out_r2=float(r2_score(2 ** targets[held_out], 2**predicted)),
        held_out_error=float(np.median(np.abs(2 ** (targets[held_out] - predicted) - 1))),
    )
