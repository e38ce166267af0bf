"""Races two builds of Darknet on random weights and images, and compares what they compute.

Each is the path of a libdarknet.so: one built by clang, and one by coala-cc. The networks are read
from the folder cfg beside the first. Run `coala calibrate` first.
"""

import argparse
import ctypes
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from ctypes import POINTER, c_float, c_int, c_void_p
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from coala._tables import table

NETWORKS = ("yolov3-tiny", "yolov3", "vgg-16", "cifar")
TRAINED, BATCH = "cifar", 128
HEADER_BYTES, TOLERANCE = 20, 1e-4


class Matrix(ctypes.Structure):
    _fields_ = (("rows", c_int), ("columns", c_int), ("starts", c_void_p))

    @classmethod
    def of(cls, array):
        starts = np.array([row.ctypes.data for row in array])
        matrix = cls(*array.shape, starts.ctypes.data)
        matrix.kept = array, starts
        return matrix


class Data(ctypes.Structure):
    _fields_ = (
        ("size", c_int * 2),
        ("inputs", Matrix),
        ("labels", Matrix),
        ("unused", c_void_p * 3),
    )


class Network:
    """There is one in each process, since both builds have the same names."""

    def __init__(self, library, configuration):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # where Darknet lists its layers
        self.darknet, self.folder = ctypes.CDLL(library), tempfile.TemporaryDirectory()
        self.darknet.load_network.restype = c_void_p
        self.darknet.network_predict.restype = POINTER(c_float)
        self.generator, self.file = np.random.default_rng(5), Path(self.folder.name, "weights")
        self.net = c_void_p(self.darknet.load_network(bytes(configuration), None, 0))
        # Darknet draws the weights, and leaves the biases, means and variances at zero.
        weights = self.weights()
        is_zero = weights == 0
        weights[is_zero] = self.generator.uniform(0.5, 1.5, is_zero.sum())
        weights.flush()
        self.first_weights = self.file.rename(self.file.with_name("first"))
        self.darknet.load_weights(self.net, bytes(self.first_weights))

    def weights(self):
        self.darknet.save_weights(self.net, bytes(self.file))
        return np.memmap(self.file, np.float32, "r+", HEADER_BYTES)

    def images(self, count):
        return self.generator.random((count, self.darknet.network_inputs(self.net)), np.float32)

    def predict(self):
        self.darknet.set_batch_network(self.net, 1)
        image, start = self.images(1), time.perf_counter()
        output = self.darknet.network_predict(self.net, image.ctypes)
        seconds = time.perf_counter() - start
        return seconds, np.array(output[: self.darknet.network_outputs(self.net)])

    def train(self):
        """Each step starts from the same weights. Over several, rounding grows in any build."""
        self.darknet.load_weights(self.net, bytes(self.first_weights))
        classes = np.eye(self.darknet.network_outputs(self.net), dtype=np.float32)
        matrices = Matrix.of(self.images(BATCH)), Matrix.of(self.generator.choice(classes, BATCH))
        start = time.perf_counter()
        self.darknet.train_network(self.net, Data((0, 0), *matrices))
        return time.perf_counter() - start, np.array(self.weights())


def load(*arguments):
    global network
    network = Network(*arguments)


def one_pass(name):
    return network.train() if name == TRAINED else network.predict()


def race(name, libraries, passes):
    configuration = libraries[0].parent / "cfg" / f"{name}.cfg"
    process = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"), load)
    times, errors = [], []
    with (
        process((libraries[0], configuration)) as plain,
        process((libraries[1], configuration)) as ours,
    ):
        for _ in range(passes):
            turns = [each.submit(one_pass, name).result() for each in (plain, ours)]
            seconds, (expected, result) = zip(*turns, strict=True)
            assert len(np.unique(expected)) > 100, "the output is saturated"
            errors.append(abs(result - expected).max() / abs(expected).max())
            assert errors[-1] < TOLERANCE, f"{name} differs by {errors[-1]}"
            times.append(seconds)

    def cells(plain, ours):
        return f"{plain:.3g}", f"{ours:.3g} ({plain / ours:.1f}x)"

    later = map(median, zip(*times[1:], strict=True))
    return [name, *cells(*later), *cells(*times[0]), f"{max(errors):.0e}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plain", type=Path)
    parser.add_argument("ours", type=Path)
    parser.add_argument("--only", nargs="+", choices=NETWORKS, default=NETWORKS)
    parser.add_argument("--passes", type=int, default=3, choices=range(2, 100), metavar="N")
    options = parser.parse_args()
    libraries = [options.plain.resolve(), options.ours.resolve()]
    for library, is_ours in zip(libraries, (False, True), strict=True):
        if not library.is_file() or (b"coala_" in library.read_bytes()) != is_ours:
            parser.error(f"{library} is no library built {'with' if is_ours else 'without'} COALA")
    rows = [race(name, libraries, options.passes) for name in options.only]
    headings = ">plain", ">COALA", ">first pass: plain", ">COALA", ">largest difference"
    print(table(["seconds", *headings], rows))


if __name__ == "__main__":
    main()
