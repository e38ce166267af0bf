"""The default policy's board, on which a job's lane is not final until it starts."""

import math
from itertools import islice

import numpy as np

from ..policies.balance import Array
from ..policies.scheduling import DEFAULT
from .board import Board, Lane, Times, bits_of
from .jobs import Job, Quote

_MOST_CONSIDERED = 64  # of the last jobs in a queue, for another lane to take over
_FOR_EVER = 1e30  # seconds
_LEAST_GAIN = 0.95
# A lane that is many times slower can save little, and loses much if its time is underestimated.
_FAR_SLOWER, _MARGIN = 4, 0.5
# The host's cores also feed its devices, which a job on the host slows to about half their speed.
_SLOWING, _FAR_LONGER = 2, 8
# Its threads take about a millisecond to wake, and then spin for tens of them.
_WAKING, _LONG_QUEUE = 0.001, 0.05
_MOST_REPLANNED, _MOST_PLANS = 10, 1024
_PATIENCE = 0.005  # seconds, in which about as many jobs are accepted
_WEIGHT_OF_WORK = 0.1  # beside the time to the end, since busy lanes slow each other down


def _likeliest(quote: Quote) -> int:
    """The lane for the job, if all were idle."""
    return int(np.where(quote.is_slower, np.inf, quote.seconds).argmin())


class MovingBoard(Board):
    _workers = np.zeros(0, int)
    """A number for each lane's."""
    _has_news = False
    _choice_from, _version = math.inf, 0
    """The least in the quotes since there was last no job waiting, and the version then."""

    def add(self, lanes: list[Lane]) -> None:
        super().add(lanes)
        self._workers = np.unique([lane.worker for lane in self.lanes], return_inverse=True)[1]

    def _least_on_devices_beside(self, figures: Array) -> Array:
        """For each lane of a host. Infinite for the others."""
        least = np.full(len(figures), np.inf)
        np.minimum.at(least, self._workers, np.where(self.is_host, np.inf, figures))
        return np.where(self.is_host, least[self._workers], np.inf)

    def _quote_of(self, times: Times) -> Quote:
        seconds, opening, at_best = times
        whole = seconds + opening
        is_slower = whole + _WAKING > self._least_on_devices_beside(whole)
        # A device that has been slow may have been so because the host was busy.
        hinders = whole > _SLOWING * self._least_on_devices_beside(at_best + opening)
        whole += _MARGIN * np.maximum(seconds - _FAR_SLOWER * seconds.min(initial=_FOR_EVER), 0)
        choice_from = 0.0
        if np.count_nonzero(whole[~is_slower] < np.inf) < 2:
            on_host = whole[is_slower].min(initial=np.inf) + _WAKING
            choice_from = min(_LONG_QUEUE, _FAR_LONGER * on_host)
        self._choice_from = min(self._choice_from, choice_from)
        return Quote(whole, opening, self._estimator.version, is_slower, hinders, choice_from)

    def _worthwhile(self, jobs: list[Job], loads: Array) -> Array:
        """Each one's seconds, but infinite on a host that should leave it to its devices."""
        quotes = [self._quote(job) for job in jobs]
        seconds = np.array([each.seconds for each in quotes])
        left_out = np.array([each.is_slower for each in quotes])
        if not left_out.any():
            return seconds
        if (longest := loads.max()) >= _LONG_QUEUE:
            queues = -self._least_on_devices_beside(-loads)
            left_out &= (queues < _LONG_QUEUE) | [each.hinders for each in quotes]
        if longest > _FAR_LONGER * (least := seconds[left_out].min(initial=np.inf) + _WAKING):
            ahead = np.where(self._due < np.inf, self._due - self._clock(), 0)
            stuck = np.maximum(ahead - self.lead, -ahead) / _FAR_LONGER
            if stuck.max() > least:
                for row, own in zip(left_out, seconds + _WAKING, strict=True):
                    row &= own > self._least_on_devices_beside(np.where(own < np.inf, stuck, own))
        seconds[left_out] = np.inf
        return seconds

    def _choose(self, job: Job, seconds: Array) -> int | None:
        self._has_news = True
        if (loads := self.loads()).max() < (quote := self._quote(job)).choice_from:
            return _likeliest(quote)
        seconds[np.isinf(self._worthwhile([job], loads)[0])] = np.inf
        return super()._choose(job, seconds)

    def _patience(self, job: Job) -> float:
        return 0 if self._quote(job).choice_from > job.predicted else _PATIENCE

    def _predict_anew(self, job: Job, position: int) -> None:
        super()._predict_anew(job, position)
        self._has_news = True

    def _move(self, job: Job, position: int) -> None:
        self.withdraw(job)
        self._book(job, position)

    def _replan(self) -> None:
        """If few jobs are waiting, they get the best of all their placements."""
        lanes = (self.lanes[position] for position in sorted(self._with_waiting))
        waiting = islice((job for lane in lanes for job in lane.waiting), _MOST_REPLANNED + 1)
        if not 2 <= len(jobs := list(waiting)) <= _MOST_REPLANNED:
            return
        if any(job.opening for job in jobs):
            return
        seconds = self._worthwhile(jobs, loads := self.loads())
        usable = np.flatnonzero((is_choice := np.isfinite(seconds)).any(axis=0))
        if is_choice.sum() <= len(jobs) or len(usable) ** len(jobs) > _MOST_PLANS:
            return
        present = loads[usable].max() + _WEIGHT_OF_WORK * loads[usable].sum()
        for job in jobs:
            loads[job.lane] -= job.predicted
        ends = loads[usable][:, np.newaxis]  # a column for each plan
        for row in seconds[:, usable]:
            ends = (ends[..., np.newaxis] + np.diag(row)[:, np.newaxis]).reshape(len(usable), -1)
        scores = ends.max(axis=0) + _WEIGHT_OF_WORK * ends.sum(axis=0)
        if scores[best := scores.argmin()] < 0.99 * present:
            plan = usable[list(np.unravel_index(best, [len(usable)] * len(jobs)))]
            for job, position in zip(jobs, plan.tolist(), strict=True):
                if job.lane != position:
                    self._move(job, position)

    def _take_over(self) -> bool:
        """A lane that is running out of work takes from the longest queue the job at which it is
        best by comparison, if it would be done before that queue is."""
        loads = self.loads()
        if not (bits := bits_of(is_short := self.is_alive & (loads <= self.lead))):
            return False
        short = np.flatnonzero(is_short)
        for source in sorted(self._with_waiting, key=lambda each: -loads[each])[:2]:
            if self._jobs[source] < 2 or loads[source] <= self.lead:
                continue
            last = islice(reversed(self.lanes[source].waiting), _MOST_CONSIDERED)
            if not (jobs := [job for job in last if bits & ~job.barred and not job.opening]):
                continue
            seconds = self._worthwhile(jobs, loads)[:, short]
            is_sooner = seconds + loads[short] < _LEAST_GAIN * loads[source]
            if is_sooner.any():
                ratios = (seconds + loads[short]) / [[job.predicted] for job in jobs]
                row, column = divmod(np.where(is_sooner, ratios, np.inf).argmin(), len(short))
                self._move(jobs[row], int(short[column]))
                return True
        return False

    def improve(self) -> None:
        """Moves waiting jobs to where they make all end sooner."""
        if not self._with_waiting:
            self._choice_from, self._version = math.inf, self._estimator.version
        elif self._version != self._estimator.version or self.loads().max() >= self._choice_from:
            if self._has_news:
                self._has_news = False
                self._replan()
            while self._take_over():
                pass

    def _hand_over(self, job: Job, position: int) -> int | None:
        """Before it starts: to a faster lane, if by now it would end sooner behind all of that
        one's jobs, or has become a hindrance where it is."""
        if job.opening:
            return None
        quote = self._quote(job)
        if not quote.is_slower[position] and (
            quote.seconds[position] <= quote.seconds[_likeliest(quote)]
        ):
            return None
        self._predict_anew(job, position)
        (seconds,) = self._worthwhile([job], loads := self.loads())
        # Its own move may have made the queue beside it short, so that is no reason to move back.
        if not (quote := self._quote(job)).hinders[position]:
            seconds[position] = quote.seconds[position]
        if not (faster := np.flatnonzero(seconds < seconds[position])).size:
            return None
        ends = (loads + seconds)[faster]
        if ends.min() >= self._left()[position] + seconds[position]:
            return None
        self._move(job, int(faster[ends.argmin()]))
        return job.lane


def board_class(policy: object) -> type[Board]:
    return MovingBoard if policy == DEFAULT else Board
