"""Trains a multilayer perceptron with three hidden layers, by gradient descent on minibatches."""

import sys
from itertools import pairwise

import numpy as np

FEATURES, CLASSES, RATE = 784, 10, 0.02


def load(width, batch, steps):
    generator = np.random.default_rng(0)
    labels = generator.integers(CLASSES, size=4 * batch)
    centres = generator.standard_normal((CLASSES, FEATURES))
    inputs = 0.3 * centres[labels] + generator.standard_normal((len(labels), FEATURES))
    sizes = [FEATURES, width, width, width, CLASSES]
    weights = [generator.normal(0, np.sqrt(2 / m), (m, n)) for m, n in pairwise(sizes)]
    return inputs, labels, batch, steps, *weights


def run(inputs, labels, batch, steps, *weights):
    biases = [np.zeros(weight.shape[1]) for weight in weights]
    losses = []
    for step in range(steps):
        first = step * batch % len(inputs)
        layers, wanted = [inputs[first : first + batch]], labels[first : first + batch]
        for weight, bias in zip(weights[:-1], biases, strict=False):
            layers.append(np.maximum(layers[-1] @ weight + bias, 0))
        logits = layers[-1] @ weights[-1] + biases[-1]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        gradient = odds / odds.sum(axis=1, keepdims=True)
        losses.append(-np.log(gradient[np.arange(batch), wanted]).mean())

        gradient[np.arange(batch), wanted] -= 1
        gradient /= batch
        for depth in reversed(range(len(weights))):
            weight, bias, layer = weights[depth], biases[depth], layers[depth]
            change = layer.T @ gradient
            bias -= RATE * gradient.sum(axis=0)
            if depth:
                gradient = (gradient @ weight.T) * (layer > 0)
            weight -= RATE * change
    return losses[0], losses[-1]


if __name__ == "__main__":
    print(*run(*load(*map(int, sys.argv[1:]))))
