"""A Kalman filter with eight states and four measurements: a loop of small matrices."""

import sys

import numpy as np


def load(steps):
    generator = np.random.default_rng(0)
    motion = 0.9 * np.eye(8) + 0.02 * generator.standard_normal((8, 8))
    return motion, generator.standard_normal((4, 8)), generator.standard_normal((steps, 4))


def run(motion, sensor, measurements):
    state, covariance = np.zeros(8), np.eye(8)
    drift, noise = 0.01 * np.eye(8), np.eye(4)
    for measurement in measurements:
        state = motion @ state
        covariance = motion @ covariance @ motion.T + drift
        gain = covariance @ sensor.T @ np.linalg.inv(sensor @ covariance @ sensor.T + noise)
        state = state + gain @ (measurement - sensor @ state)
        covariance = covariance - gain @ sensor @ covariance
    return state[0], covariance.trace()


if __name__ == "__main__":
    print(*run(*load(*map(int, sys.argv[1:]))))
