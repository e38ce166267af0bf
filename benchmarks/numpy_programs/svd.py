"""The leading singular values of a matrix, by a randomised range finder with power iterations."""

import sys

import numpy as np

FACTORS, RANK, OVERSAMPLING, ITERATIONS = 200, 100, 10, 7


def load(rows, columns):
    generator = np.random.default_rng(0)
    left = generator.standard_normal((rows, FACTORS)) / np.arange(1, FACTORS + 1)
    right = generator.standard_normal((FACTORS, columns))
    return left, right, generator.standard_normal((columns, RANK + OVERSAMPLING))


def run(left, right, sketch):
    matrix = left @ right
    basis, _ = np.linalg.qr(matrix @ sketch)
    for _ in range(ITERATIONS):
        basis, _ = np.linalg.qr(matrix @ (matrix.T @ basis))
    small_vectors, values, _ = np.linalg.svd(basis.T @ matrix, full_matrices=False)
    vectors = basis @ small_vectors[:, :RANK]
    return values[0], values[RANK - 1], abs(vectors).max()


if __name__ == "__main__":
    print(*run(*load(*map(int, sys.argv[1:]))))
