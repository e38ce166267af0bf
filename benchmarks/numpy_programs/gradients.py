"""Kernel ridge regression, solved by conjugate gradients."""

import sys

import numpy as np

DIMENSIONS, RIDGE, TOLERANCE = 8, 1e-4, 1e-10


def load(count, most_iterations):
    generator = np.random.default_rng(0)
    points = generator.random((count, DIMENSIONS))
    targets = np.sin(points.sum(axis=1)) + 0.1 * generator.standard_normal(count)
    return points, targets, most_iterations


def run(points, targets, most_iterations):
    norms = (points**2).sum(axis=1)
    kernel = np.exp(2 * points @ points.T - norms[:, None] - norms)

    weights, residual, direction = np.zeros_like(targets), targets.copy(), targets.copy()
    square = residual @ residual
    for _ in range(most_iterations):
        image = kernel @ direction + RIDGE * direction
        step = square / (direction @ image)
        weights += step * direction
        residual -= step * image
        square, before = residual @ residual, square
        if square < TOLERANCE**2:
            break
        direction = residual + square / before * direction
    # The energy, which each iteration lowers.
    return (weights @ (kernel @ weights + RIDGE * weights) / 2 - weights @ targets,)


if __name__ == "__main__":
    print(*run(*load(*map(int, sys.argv[1:]))))
