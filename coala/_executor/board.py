"""The board: an executor's lanes, and which job waits for or runs on which."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from ..policies.balance import Array
from ..policies.scheduling import Mask, Offer, Place
from .jobs import Job, Quote
from .machines import Machine

_MOST_PASSED = 64  # of the jobs that have no lane, in search of one for an idle lane
_MOST_STARTED = 128
_TOPPING_UP = 1.4  # times the lead, so that short jobs start together and not in a trickle


@dataclass(eq=False)
class Lane:
    worker: str
    """Dask's address; empty for this process."""
    device: str
    number: int
    """Among the host's lanes."""
    machine: Machine
    is_alive: bool = True
    waiting: OrderedDict[Job, None] = field(default_factory=OrderedDict)
    """A plain dictionary takes ever longer to find its first key, as those are deleted."""
    started: list[Job] = field(default_factory=list)
    has_ended_any: bool = False

    @property
    def title(self) -> str:
        return f"{self.worker} {self.device}{f' #{self.number + 1}' * bool(self.number)}".strip()


def bits_of(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


class Times(NamedTuple):
    """Of one job, on each lane."""

    seconds: Array
    opening: Array
    """For the lane's device, first."""
    at_best: Array
    """The seconds, or the profile's if those are fewer."""


class Predicting(Protocol):
    version: int
    """Changes when lanes come, go or open."""

    def costs(self, job: Job) -> Times: ...

    def seconds_on(self, job: Job, lane: Lane) -> float:
        """Of a known job that has started there."""

    def note_opening(self, job: Job, lane: Lane) -> None:
        """The job will pay for that."""

    def vote(self, job: Job) -> Mask | None: ...


class Board:
    """A lane keeps its position for good. The arrays have an element for each."""

    def __init__(
        self,
        place: Place,
        lanes: list[Lane],
        estimator: Predicting,
        *,
        depth: int = 1,
        lead: float = 0,
        batch: float = 0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.lanes, self._estimator = lanes, estimator
        self.is_alive, self.is_host = np.zeros(0, bool), np.zeros(0, bool)
        self._place, self._clock = place, clock
        self._depth, self.lead, self._batch = depth, lead, batch
        self._booked, self._jobs, self._speeds = np.zeros(0), np.zeros(0), np.zeros(0)
        # Of the jobs that have started: when the first began, when news of its end is overdue, and
        # the predicted seconds of all.
        self._since, self._due, self._expected = np.zeros(0), np.zeros(0), np.zeros(0)
        self._unplaced: OrderedDict[Job, None] = OrderedDict()
        self._alike: dict[Hashable, set[Job]] = {}
        """The jobs that have a lane, under each of their likenesses."""
        self._with_waiting: set[int] = set()
        self.start_by = math.inf
        """The time until which `due` can be put off, for more jobs to be placed first."""

    def add(self, lanes: list[Lane]) -> None:
        self.lanes += lanes
        self.is_alive = np.append(self.is_alive, np.ones(len(lanes), bool))
        self.is_host = np.array([lane.device == "host" for lane in self.lanes], bool)
        self._speeds = np.append(
            self._speeds, [lane.machine.speed_of(lane.device) for lane in lanes]
        )
        self._booked, self._jobs, self._since, self._due, self._expected = (
            np.pad(each, (0, len(lanes)))
            for each in (self._booked, self._jobs, self._since, self._due, self._expected)
        )
        for position in range(len(self.lanes) - len(lanes), len(self.lanes)):
            self._start_clock(position)

    def remove(self, position: int) -> None:
        """Its waiting jobs are placed again. Those that have started are their crew's to see to."""
        lane = self.lanes[position]
        lane.is_alive = self.is_alive[position] = False
        for job in list(lane.waiting):
            self.withdraw(job)
            self._unplaced[job] = None
        for job in self._unplaced:  # so that each is offered, and may turn out to have no lane left
            job.barred = 0

    def _left(self) -> Array:
        """Of the started jobs. One that is overdue is taken to go on for as long again."""
        overrun = np.maximum((now := self._clock()) - self._due, 0)
        left: Array = np.maximum(self._expected - (now - overrun - self._since), 0) + overrun
        return left

    def loads(self) -> Array:
        loads: Array = np.maximum(self._booked - self._expected, 0) + self._left()
        return loads

    def _start_clock(self, position: int) -> None:
        started, now = self.lanes[position].started, self._clock()
        self._since[position] = now if started else -math.inf
        self._due[position] = now + started[0].predicted + self.lead if started else math.inf
        self._expected[position] = sum(each.predicted for each in started)

    def _requote(self, job: Job) -> Array:
        """Returns its seconds without the opening."""
        job.quote = self._quote_of(times := self._estimator.costs(job))
        return times.seconds

    def _quote_of(self, times: Times) -> Quote:
        return Quote(times.seconds + times.opening, times.opening, self._estimator.version)

    def _quote(self, job: Job) -> Quote:
        if not job.quote or job.quote.version != self._estimator.version:
            self._requote(job)
        assert job.quote
        return job.quote

    def _quoted(self, job: Job, position: int) -> float:
        """A device that has failed since the job was placed has no time. Another does its jobs."""
        seconds = float(self._quote(job).seconds[position])
        return seconds if seconds < math.inf else job.predicted

    def _book(self, job: Job, position: int) -> None:
        seconds = self._quoted(job, position)
        job.opening = float(self._quote(job).opening[position])
        if job.opening:
            self._estimator.note_opening(job, self.lanes[position])
        job.lane, job.predicted = position, seconds
        self.lanes[position].waiting[job] = None
        self._with_waiting.add(position)
        self._booked[position] += seconds
        self._jobs[position] += 1
        for likeness in job.likenesses:
            self._alike.setdefault(likeness, set()).add(job)

    def withdraw(self, job: Job) -> None:
        """For a job that has ended or been cancelled, wherever it is."""
        self._unplaced.pop(job, None)
        if (position := job.lane) is None:
            return
        lane = self.lanes[position]
        lane.waiting.pop(job, None)
        if not lane.waiting:
            self._with_waiting.discard(position)
        if job in lane.started:
            lane.started.remove(job)
            lane.has_ended_any = True
            self._start_clock(position)
        self._jobs[position] -= 1
        self._booked[position] = (self._booked[position] - job.predicted) * bool(
            self._jobs[position]
        )
        job.lane = None
        for likeness in job.likenesses:
            self._alike[likeness].remove(job)
            if not self._alike[likeness]:
                del self._alike[likeness]

    def _predict_anew(self, job: Job, position: int) -> None:
        self._requote(job)
        seconds = self._quoted(job, position) - float(self._quote(job).opening[position])
        seconds += job.opening
        self._booked[position] += seconds - job.predicted
        job.predicted = seconds

    def revise(self, likenesses: Iterable[Hashable]) -> None:
        """Predicts anew for the jobs that have any of these."""
        for job in {job for likeness in likenesses for job in self._alike.get(likeness, ())}:
            position = job.lane or 0
            if job in (lane := self.lanes[position]).waiting:
                self._predict_anew(job, position)
            elif job.is_known and lane.is_alive:
                more = self._estimator.seconds_on(job, lane) + job.opening - job.predicted
                job.predicted += more
                self._booked[position] += more
                self._expected[position] += more
                self._due[position] += more * (job is lane.started[0])

    def _choose(self, job: Job, seconds: Array) -> int | None:
        opening, vote = self._quote(job).opening, partial(self._estimator.vote, job)
        return self._place(
            Offer(seconds, opening, self.loads(), self._jobs, self._speeds, self.is_host, job, vote)
        )

    def offer(self, job: Job) -> bool:
        """Has the policy place a job that is ready. False if no lane could ever run it."""
        seconds, has_lanes = self._requote(job), self.is_alive.any()
        job.barred = bits_of(np.isinf(seconds))
        if has_lanes and job.barred.bit_count() == len(seconds):
            return False
        position = self._choose(job, seconds) if has_lanes else None
        if position is None:
            self._unplaced[job] = None
        else:
            self._unplaced.pop(job, None)
            self._book(job, position)
            # A lane with little or nothing under way should not wait, once it has a batch.
            started = self._expected[position]
            if started <= 2 * self._batch and self._booked[position] - started >= self._batch:
                self.start_by = min(self.start_by, self._clock() + self._patience(job))
        return True

    def _patience(self, job: Job) -> float:
        """The seconds for which it may keep its lane idle, since its place is not final."""
        return 0

    def offer_again(self) -> Iterator[Job]:
        """The jobs that have no lane, in their order. Yields those that can never have one."""
        passed = 0
        while self._unplaced and passed < _MOST_PASSED and self.is_alive.any():
            idle = bits_of(self._idle())
            for job in islice(self._unplaced, passed, _MOST_PASSED):
                if not job.barred or idle & ~job.barred:
                    break
                passed += 1
            else:
                return
            if not self.offer(job):
                del self._unplaced[job]
                yield job
            elif job.lane is None:
                if not idle:
                    return
                passed += 1

    def _idle(self) -> Mask:
        idle: Mask = self.is_alive & (self._jobs == 0)
        return idle

    def improve(self) -> None:
        """A chance to move waiting jobs."""

    def _hand_over(self, job: Job, position: int) -> int | None:
        """A chance to move one whose turn has come. Returns where to."""
        return None

    def _has_room(self, position: int, job: Job, lead: float) -> bool:
        if not (started := self.lanes[position].started):
            return True
        is_shallow = len(started) < self._depth
        if not all(each.is_known for each in (job, *started[: self._depth])):
            return is_shallow
        lead += job.travel * is_shallow
        # Until one has ended, nothing shows that a lane's jobs go as fast as predicted.
        is_untried = not self.lanes[position].has_ended_any
        if is_untried and self._expected[position] - started[0].predicted >= lead:
            return False
        return len(started) < _MOST_STARTED and bool(self._left()[position] < lead)

    def due(self) -> Iterator[tuple[Job, Lane]]:
        """The jobs to start now. A known one starts `lead` seconds before its lane runs out of
        work. Where times rest on history alone, a lane has `depth` under way."""
        positions, self.start_by = list(self._with_waiting), math.inf
        for position in positions:
            lane, lead = self.lanes[position], self.lead
            while lane.waiting:
                if not self._has_room(position, job := next(iter(lane.waiting)), lead):
                    break
                if (other := self._hand_over(job, position)) is not None:
                    positions.append(other)
                    continue
                del lane.waiting[job]
                lead = _TOPPING_UP * self.lead
                lane.started.append(job)
                self._expected[position] += job.predicted
                if len(lane.started) == 1:
                    self._start_clock(position)
                yield job, lane
            if not lane.waiting:
                self._with_waiting.discard(position)

    def seconds_until_due(self) -> float:
        """Until `due` would have another job, if none ended first."""
        if not self._with_waiting:
            return math.inf
        early = self._left()[list(self._with_waiting)] - self.lead
        return float(early.min(where=early > 0, initial=math.inf))
