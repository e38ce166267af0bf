"""Turns measurements into a profile's models and buses."""

import multiprocessing
import random
import signal
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import sklearn.neural_network  # noqa: F401  (once, and not in each worker)
from threadpoolctl import threadpool_limits

from .._children import die_with_parent
from .._profile import ANY_FLOPS, MOST_SAMPLES, Bus, BusPoint, Model, Profile
from .._survey import Place
from ..policies.sparse import Array, planning_terms_of, terms_of
from ..policies.training import Fit, Terms, is_slow_to_train, train
from ..routines.table import OPERATIONS
from . import FEWEST_SAMPLES
from .borrow import with_borrowed
from .measure import Measurements
from .shapes import random_shapes

_LANDMARKS = 300
# One thread may win on the largest sample, and still be far behind on a larger task.
_SERIAL_REACH = 2
# How much longer a byte of the largest transfer may take than one of the next largest.
_MOST_SLOWING = 1.25


def bus_of(measurements: Measurements) -> Bus:
    """More bytes never take less time, so a point above a later one was a spike.

    The last has no later one, and stands for all larger transfers. It is held to the one before,
    except in pinning, which may really fail at that size.
    """
    rows = np.array(measurements.bus, dtype=float)
    if len(rows) > 1:
        before, last = rows[-2:, :-1]
        np.minimum(last, before * last[0] / before[0] * _MOST_SLOWING, out=last)
    sizes, *times = rows.T
    floors = [np.minimum.accumulate(column[::-1])[::-1] for column in times]
    points = [BusPoint(*point) for point in np.column_stack([sizes, *floors]).tolist()]
    place = measurements.place
    return Bus(place.device, place.description, place.memory_bytes, points, place.is_cpu)


@cache
def landmarks_of(name: str) -> Array:
    shapes = islice(random_shapes(OPERATIONS[name], random.Random(0)), _LANDMARKS)
    return np.array([shape.sizes + shape.options for shape in shapes], dtype=float)


def model_of(measurements: Measurements, name: str, old: Model | None, seconds: float) -> Model:
    place = measurements.place
    both = [*(old.samples if old else ()), *measurements.samples[name]]
    samples = list({tuple(sample.values): sample for sample in both}.values())[-MOST_SAMPLES:]

    def fitted(times: list[float], terms: Terms) -> Fit:
        return train(
            OPERATIONS[name],
            values=np.array([sample.values for sample in samples], dtype=float),
            rates=np.array([sample.flops for sample in samples]) / times,
            landmarks=landmarks_of(name),
            deadline=time.monotonic() + seconds,
            terms=terms,
        )

    fit = fitted([sample.seconds for sample in samples], terms_of)
    planning_times = [sample.planning_seconds for sample in samples]
    planning = fitted(planning_times, planning_terms_of) if all(planning_times) else None
    first, most_flops = measurements.first_seconds[name], max(sample.flops for sample in samples)
    return Model(
        operation=name,
        library=place.library,
        device=place.device,
        build=place.description,
        is_original=place.is_original,
        peak=fit.peak,
        cold_seconds=measurements.opening + max(measurements.warming, first),
        first_seconds=first,
        network=fit.network,
        held_out_r2=fit.held_out_r2,
        held_out_error=fit.held_out_error,
        samples=samples,
        sampling_seconds=measurements.spent.get(name, 0) + (old.sampling_seconds if old else 0),
        trusted_flops=_SERIAL_REACH * most_flops if place.is_serial else ANY_FLOPS,
        planning_peak=planning.peak if planning else 0,
        planning=planning.network if planning else None,
    )


def _start_worker() -> None:
    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends Ctrl-C to them all
    threadpool_limits(1)


@contextmanager
def workers(threads: int, jobs: int) -> Iterator[Executor]:
    """They are forked, so that each does not spend a second importing scikit-learn."""
    count = max(1, min(threads, jobs))
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start_worker)
    try:
        yield pool
    except BaseException:  # such as Ctrl-C, which is not to wait for the jobs that have begun
        for worker in multiprocessing.active_children():
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def learn(
    profile: Profile, everything: list[Measurements], places: list[Place], deadline: float
) -> Profile:
    """Trains what has new samples, and borrows anew for what has none at all."""
    buses = {bus.device: bus for bus in profile.buses}
    buses |= {each.place.device: bus_of(each) for each in everything if each.bus}
    models = {(each.place_key, each.operation): each for each in profile.models if each.samples}
    routines = [
        (measurements, name, models.get((measurements.place.key, name)))
        for measurements in everything
        if measurements.place.device in ("host", *buses)
        for name, samples in measurements.samples.items()
        if len(samples) >= FEWEST_SAMPLES
    ]
    slow_count = sum(
        is_slow_to_train(
            OPERATIONS[name], len(each.samples[name]) + len(old.samples if old else ())
        )
        for each, name, old in routines
    )
    count = max(1, min(profile.threads, len(routines)))
    seconds_each = 0.7 * (deadline - time.monotonic()) / max(1, -(-slow_count // count))
    with workers(profile.threads, len(routines)) as pool:
        futures = [
            pool.submit(
                model_of, replace(each, samples={name: each.samples[name]}), name, old, seconds_each
            )
            for each, name, old in routines
        ]
        trained = [future.result() for future in futures]
    models |= {(model.place_key, model.operation): model for model in trained}
    all_models = with_borrowed(list(models.values()), places)
    return replace(profile, buses=list(buses.values()), models=all_models)
