"""What a job would take on each lane: as profiles predict it, and as such jobs have gone."""

import math
from collections import OrderedDict, defaultdict, deque
from collections.abc import Hashable
from itertools import islice
from statistics import median_low
from typing import Any

import numpy as np

from .._kernels import predicting
from ..policies.scheduling import Mask
from .board import Lane, Times
from .crew import Crew
from .jobs import Job, found_in
from .known import Described
from .machines import Cost, Machine, Opened, costs_of

_FIRST_GUESS = 0.01  # seconds, for a function that has never run
_LEAST_SECONDS = 1e-5
_KEPT_TIMES, _MOST_KEYS = 5, 10_000
_LONG_SECONDS = 0.02  # beside which allocating and planning count for little
_PATIENCE = 32  # times what another try could lose, that staying away may have lost first

_Kind = tuple[Machine, str]

_missed: defaultdict[tuple[_Kind, str], float] = defaultdict(float)
"""What a library would have saved this process's executors so far, had it been open."""


class _History:
    """The last few figures under each key. Their median is not moved by a cold start or a spike."""

    def __init__(self) -> None:
        self._figures: OrderedDict[Hashable, deque[float]] = OrderedDict()
        self._medians: dict[Hashable, float] = {}

    def note(self, key: Hashable, *figures: float) -> None:
        kept = self._figures.setdefault(key, deque(maxlen=_KEPT_TIMES))
        kept += figures
        self._medians[key] = median_low(kept)
        self._figures.move_to_end(key)
        if len(self._figures) > _MOST_KEYS:
            del self._medians[self._figures.popitem(last=False)[0]]

    def forget(self, key: Hashable) -> None:
        self._figures.pop(key, None)
        self._medians.pop(key, None)

    def count(self, key: Hashable) -> int:
        return len(self._figures.get(key, ()))

    def recall(self, keys: list[Hashable]) -> float | None:
        """Under the first key that has any."""
        for key in keys:
            if (median := self._medians.get(key)) is not None:
                return median
        return None


def _identity_of(job: Job) -> Hashable:
    """Lambdas from one line of source are one function."""
    function = getattr(job.function, "func", job.function)
    return getattr(function, "__code__", None) or (getattr(function, "__module__", ""), job.name)


def bytes_of(job: Job) -> int:
    return sum(each.nbytes for each in found_in([job.seen, job.keywords], np.ndarray, Described))


def _likenesses_of(job: Job) -> list[Hashable]:
    """Its function: with its arrays' shapes and its numbers, with about its bytes, and alone."""
    identity = _identity_of(job)
    if job.steps:
        return [(identity, *job.steps), identity]
    parts = islice(found_in([job.seen, job.keywords], np.ndarray, Described, int, float), 16)
    signature = tuple(hash(each) if isinstance(each, int | float) else each.shape for each in parts)
    return [(identity, signature), (identity, (bytes_of(job) + 1).bit_length()), identity]


class Estimator:
    """Lanes of equal machines and devices are of one kind, and are predicted for once."""

    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._times, self._ratios = _History(), _History()
        self._forgone: dict[Hashable, float] = {}
        """What a kind might have saved on a job since it was found slow at that."""
        self._lanes: list[Lane] = []
        self._kinds: list[_Kind] = []
        self._kind_of = np.zeros(0, int)
        self._opened: dict[str, Opened] = {}
        self._closed: dict[tuple[str, ...], Mask] = {}
        """The lanes that are, by the library of each kind."""
        self.version = 0

    def take_stock(self, lanes: list[Lane]) -> None:
        """After any change to them. One that is gone is of the kind after the last."""
        kinds = {(lane.machine, lane.device): None for lane in lanes if lane.is_alive}
        positions = {kind: position for position, kind in enumerate(kinds)}
        self._lanes, self._kinds = lanes, list(kinds)
        self._kind_of = np.array(
            [
                positions[lane.machine, lane.device] if lane.is_alive else len(kinds)
                for lane in lanes
            ],
            int,
        )
        self._change()

    def _change(self) -> None:
        self.version += 1
        self._closed.clear()

    def note_opened(self, worker: str, opened: Opened) -> None:
        if not opened <= (known := self._opened.setdefault(worker, set())):
            known |= opened
            self._change()

    def note_opening(self, job: Job, lane: Lane) -> None:
        library = job.plain_costs[lane.machine][lane.device].library
        self.note_opened(lane.worker, {(library, lane.device)})

    def _closed_lanes(self, libraries: tuple[str, ...]) -> Mask:
        if libraries not in self._closed:
            self._closed[libraries] = np.array(
                [
                    lane.is_alive
                    and (libraries[kind], lane.device) not in self._opened.get(lane.worker, ())
                    for lane, kind in zip(self._lanes, self._kind_of, strict=True)
                ]
            )
        return self._closed[libraries]

    def _kernels_arguments(self, job: Job, machine: Machine) -> dict[str, Any]:
        devices = list(machine.opencl or ())
        resident = self._crew.resident(job)
        there = {
            each.name: resident.get(machine.first_name_of(each.name), set()) for each in devices
        }
        return job.keywords | {"profile": machine.profile, "devices": devices, "resident": there}

    def _of_history(self, job: Job) -> float:
        """That of equal arguments, or else in proportion to the arrays' bytes."""
        if seconds := self._times.recall(job.likenesses[:1]):
            return seconds
        pace = self._times.recall(job.likenesses[1:])
        return pace * (bytes_of(job) + 1) if pace else _FIRST_GUESS

    def _plain_costs(self, job: Job, machine: Machine) -> dict[str, Cost]:
        if kernel := job.kernel:
            seconds = predicting.seconds(kernel, job.seen, **self._kernels_arguments(job, machine))
            return {
                machine.first_name_of(name): Cost(each, library="opencl")
                for name, each in seconds.items()
            }
        if not job.steps:
            return {"host": Cost(self._of_history(job), library="python")}
        resident, costs = self._crew.resident(job), {}
        if not resident and len(job.steps) == 1:
            return costs_of(machine, job.steps[0], 0)
        for device in machine.devices:
            there = resident.get(device, ())
            parts = [
                costs_of(
                    machine, step, sum(1 << operand for i, operand in step.sources if i in there)
                ).get(device)
                for step in job.steps
            ]
            if len(known := [each for each in parts if each]) == len(parts):
                costs[device] = known[0]._replace(seconds=sum(each.seconds for each in known))
        return costs

    def _ratio_keys(self, job: Job, kind: _Kind, seconds: float) -> list[Hashable]:
        """Its function on that kind: predicted to take just as long, about as long, and alone.
        A known job also has something in common with any other there that is about as long, and a
        long one with any long one."""
        key, length = (job.likenesses[-1], kind), round(math.log(seconds + _LEAST_SECONDS, 4))
        about = key, length
        if not job.is_known:
            return [about, key]
        return [(about, seconds), about, key, kind if seconds > _LONG_SECONDS else (kind, length)]

    def costs(self, job: Job) -> Times:
        job.likenesses = job.likenesses or _likenesses_of(job)
        job.plain_costs = plain = {}
        seconds, at_best, opening, libraries = [], [], [], []
        for kind in self._kinds:
            machine, device = kind
            if machine not in plain:
                plain[machine] = self._plain_costs(job, machine)
            expected, first, library = plain[machine].get(device, (math.inf, 0, ""))
            ratio = 1.0
            if expected < math.inf:
                ratio = self._ratios.recall(self._ratio_keys(job, kind, expected)) or 1
            seconds.append(expected * ratio + _LEAST_SECONDS)
            at_best.append(expected * min(ratio, 1) + _LEAST_SECONDS)
            opening.append(first if first and first > _missed[kind, library] else 0)
            libraries.append(library)
        network = self._crew.network_seconds(job)
        openings = np.array([*opening, 0.0])[self._kind_of]
        if any(opening):
            openings *= self._closed_lanes(tuple(libraries))
        both = np.array([[*seconds, math.inf], [*at_best, math.inf]])[:, self._kind_of] + network
        return Times(both[0], openings, both[1])

    def seconds_on(self, job: Job, lane: Lane) -> float:
        if not (cost := job.plain_costs.get(lane.machine, {}).get(lane.device)):
            return job.predicted - job.opening
        keys = self._ratio_keys(job, (lane.machine, lane.device), cost.seconds)
        return cost.seconds * (self._ratios.recall(keys) or 1) + _LEAST_SECONDS

    def vote(self, job: Job) -> Mask | None:
        if not (kernel := job.kernel):
            return None
        votes = {
            machine: predicting.vote(kernel, job.seen, **self._kernels_arguments(job, machine))
            for machine, _ in self._kinds
        }
        picked = [
            device == machine.first_name_of(votes[machine] or "") for machine, device in self._kinds
        ]
        return np.array([*picked, False])[self._kind_of] if any(picked) else None

    def _note_ratio(self, job: Job, kind: _Kind, plain: float, seconds: float) -> list[Hashable]:
        """A first run may have had to allocate or plan, so it takes two to seem slow, or for
        a long job, over twice as slow."""
        keys, changed = self._ratio_keys(job, kind, plain), []
        for position, key in enumerate(keys):
            before, count = self._ratios.recall(keys[position:]) or 1, self._ratios.count(key)
            most = before * (1 + (plain > _LONG_SECONDS))
            self._ratios.note(key, *[most] * (not count), seconds / plain)
            if count == _KEPT_TIMES and key is keys[0]:  # It has no more to teach about others.
                break
            if count < _KEPT_TIMES and not 0.9 < (self._ratios.recall([key]) or 1) / before < 1.1:
                changed.append(job.likenesses[-1 if position > 1 else 0])
        return changed

    def _regret(self, job: Job, kind: _Kind, cost: Cost, seconds: float) -> None:
        """For a kind that the profile has for faster than the job was. Once that has added up to
        enough, its opening is taken as paid, or it is tried again."""
        if (missed := _missed[kind, cost.library]) < cost.opening:
            _missed[kind, cost.library] += seconds - cost.seconds
            if missed + seconds - cost.seconds >= cost.opening:
                self._change()
        keys = self._ratio_keys(job, kind, cost.seconds)
        if (risk := cost.seconds * (self._ratios.recall(keys) or 1) - seconds) > 0:
            forgone = self._forgone.pop(keys[1], 0) + seconds - cost.seconds
            if forgone < _PATIENCE * max(risk, seconds):
                self._forgone[keys[1]] = forgone
                return
            for key in keys:
                self._ratios.forget(key)

    def learn(self, job: Job, lane: Lane, seconds: float) -> list[Hashable]:
        """Returns those of its likenesses for which the first few runs have changed the picture."""
        own = lane.machine, lane.device
        if not job.is_known:
            plain = self._of_history(job)
            new = [each for each in job.likenesses if not self._times.count(each)]
            self._times.note(job.likenesses[0], seconds + _LEAST_SECONDS)
            for likeness in job.likenesses[1:]:
                self._times.note(likeness, seconds / (bytes_of(job) + 1))
            if not new:
                self._note_ratio(job, own, plain, seconds)
            return new
        changed = []
        for kind in self._kinds:
            if not (cost := job.plain_costs.get(kind[0], {}).get(kind[1])) or not cost.seconds:
                continue
            if kind == own:
                changed = self._note_ratio(job, kind, cost.seconds, seconds)
            elif cost.seconds < seconds:
                self._regret(job, kind, cost, seconds)
        return changed
