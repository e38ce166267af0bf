"""Inverts a small and a large matrix by Newton's iteration. Nothing here knows about COALA.

coala run --report inverse.py
"""

import numpy as np


def inverse(a):
    x = a.T / (np.linalg.norm(a, 1) * np.linalg.norm(a, np.inf))
    while True:
        residual = np.eye(len(a)) - a @ x
        if np.abs(residual).max() < 1e-12:
            return x
        x += x @ residual


generator = np.random.default_rng(0)
for n in (6, 2500):
    a = generator.normal(size=(n, n)) + 3 * np.sqrt(n) * np.eye(n)
    print(f"trace of the inverse, n = {n}: {np.trace(inverse(a)):.8f}")
