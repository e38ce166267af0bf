"""The crew of a Dask cluster. Dask moves the data, holds the results, and recovers them.

An array goes into Dask's graph as a task of its own, and is not scattered, so that whatever a dead
worker had can be computed again. Short known calls for one lane share a task, since each task
costs Dask a few milliseconds.
"""

import math
import operator
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count, zip_longest
from statistics import median_low
from threading import Event, Thread
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import distributed
import numpy as np

from .._errors import InvalidError
from ..policies.balance import Array
from .board import Lane
from .costs import bytes_of
from .holdings import Hold, Holdings
from .jobs import Job, Kept, Outcome, Result, found_in, replaced
from .known import Described, steps_of
from .machines import Machine, Opened, interned
from .plugin import Call, CarriedError, DaskPlugin, Errand, Slot, as_it_is, describe_held, publish

_SMALLEST_SHARED = 64 << 10  # a smaller array travels with each call
_NEWS_SECONDS = 2  # for which news of a call that has ended is waited for
_BANDWIDTH_SECONDS = 10  # between two questions, each of which the scheduler logs
_LEAST_LEAD, _MOST_LEAD = 0.04, 0.5
_ERRAND_SECONDS = 0.03
_ERRAND_BYTES = (
    64 << 20
)  # of inputs, as a guess at the results, which are fetched and freed together
_DASK = "dask"

_Finish = Callable[[Job, Outcome], None]


@dataclass(eq=False)
class _Remote(Kept):
    future: distributed.Future | None
    described: Described | None = None
    places: set[str] = field(default_factory=set)
    _value: Any = None

    def expose(self, timeout: float | None = None) -> Any:
        if future := self.future:
            self._value, self.future = future.result(timeout), None
        return self._value


@dataclass(eq=False)
class _Part(Kept):
    """One of the results of an errand with several."""

    whole: _Remote | None
    position: int
    described: Described | None
    _alone: _Remote | None = None
    _value: Any = None

    def expose(self, timeout: float | None = None) -> Any:
        if whole := self.whole:
            self._value, self.whole, self._alone = whole.expose(timeout)[self.position], None, None
        return self._value

    def alone(self, client: distributed.Client) -> Kept:
        """As a later job's input, for which the others need not travel."""
        if not (whole := self.whole) or not (future := whole.future):
            return self
        self._alone = alone = self._alone or _Remote(
            client.submit(operator.getitem, future, self.position, pure=False),
            self.described,
            set(whole.places),
        )
        return alone


class _Prepared(NamedTuple):
    job: Job
    inputs: list[Any]
    """Its arguments and its keywords, with Dask's futures for what Dask brings."""
    holds: dict[int, Hold]
    finish: _Finish


@dataclass
class _News:
    sent: float = field(default_factory=time.monotonic)
    has_come: Event = field(default_factory=Event)
    fields: dict[str, Any] = field(default_factory=dict)


def _bandwidth(dask_scheduler: distributed.Scheduler) -> float:
    return float(dask_scheduler.bandwidth)


def _is_shared(array: np.ndarray[Any, Any]) -> bool:
    return type(array) is np.ndarray and array.nbytes >= _SMALLEST_SHARED


def _in_errands(jobs: list[_Prepared]) -> list[list[_Prepared]]:
    errands: list[list[_Prepared]] = []
    seconds = size = math.inf
    for each in jobs:
        own = each.job.predicted if each.job.steps else math.inf, bytes_of(each.job)
        seconds, size = seconds + own[0], size + own[1]
        if seconds > _ERRAND_SECONDS or size > _ERRAND_BYTES:
            errands.append([])
            seconds, size = own
        errands[-1].append(each)
    return errands


class Cluster:
    depth = 2  # so that the next job's inputs travel while one runs
    lead, batch = _LEAST_LEAD, _LEAST_LEAD / 2

    def __init__(self, client: distributed.Client) -> None:
        if not isinstance(client, distributed.Client) or client.asynchronous:
            raise InvalidError(
                f"an Executor takes a synchronous distributed.Client, not {client!r}"
            )
        self._client, self._topic, self._numbers = client, f"coala-{uuid.uuid4().hex}", count()
        self._machines: dict[str, Machine] = {}
        self._opened: dict[str, Opened] = {}
        self._round_trips: deque[float] = deque(maxlen=9)
        self._unsent: dict[Lane, list[_Prepared]] = {}
        self._bandwidth, self._bandwidth_until = math.inf, 0.0
        self.threads: list[Thread] = []
        self._lanes_of: dict[str, list[int]] = {}
        self._lane_count = 0
        self._holdings = Holdings()
        self._holds: dict[Job, dict[int, Hold]] = {}
        self._inputs: dict[Job, list[Any]] = {}
        self._news: dict[str, _News] = {}
        self._dasks: WeakKeyDictionary[distributed.Future, tuple[Described | None, set[str]]]
        self._dasks = WeakKeyDictionary()
        plugin = DaskPlugin()
        plugin.idempotent = True  # one that the program has registered stays
        client.register_plugin(plugin)
        client.subscribe_topic(self._topic, self._hear)

    def _hear(self, event: tuple[float, dict[str, Any]]) -> None:
        if news := self._news.get(event[1]["key"]):
            news.fields = event[1]
            news.has_come.set()

    def survey(self, *, with_kernels: bool) -> dict[str, Machine]:
        workers = self._client.nthreads()
        if time.monotonic() > self._bandwidth_until:
            self._bandwidth = self._client.run_on_scheduler(_bandwidth)
            self._bandwidth_until = time.monotonic() + _BANDWIDTH_SECONDS
        known = {name: each for name, each in self._machines.items() if name in workers}
        if new := [
            w for w in workers if w not in known or (with_kernels and known[w].opencl is None)
        ]:
            answers = self._client.run(
                publish, with_kernels=with_kernels, workers=new, on_error="ignore"
            )
            for name, answer in answers.items():
                if answer:
                    known[name], self._opened[name] = interned(answer[0]), answer[1]
        self._machines = known
        return known

    def opened(self) -> dict[str, Opened]:
        opened, self._opened = self._opened, {}
        return opened

    def take_stock(self, lanes: list[Lane]) -> None:
        self._lanes_of, self._lane_count = {}, len(lanes)
        for position, lane in enumerate(lanes):
            self._lanes_of.setdefault(lane.worker, []).append(position)

    def _look_up(self, futures: Iterable[distributed.Future]) -> None:
        """What and where the program's own futures are, in two questions for all of them."""
        new = {f.key: f for f in futures if f.status == "finished" and f not in self._dasks}
        if not new:
            return
        holders, described = self._client.who_has(list(new.values())), {}
        if asked := list({workers[0] for workers in holders.values() if workers}):
            answers = self._client.run(describe_held, list(new), workers=asked, on_error="ignore")
            described = {key: each for answer in answers.values() for key, each in answer.items()}
        for key, future in new.items():
            self._dasks[future] = described.get(key), set(holders.get(key, ()))

    def expect(self, jobs: list[Job]) -> None:
        self._look_up(found_in([[job.arguments, job.keywords] for job in jobs], distributed.Future))

    def _of_dasks(self, future: distributed.Future) -> _Remote:
        """One that the program has made itself. Dask waits for it, if it has not finished."""
        self._look_up([future])
        return _Remote(future, *self._dasks.get(future, (None, set())))

    def hold(self, job: Job) -> None:
        def peek(future: Any) -> Any:
            if isinstance(future, distributed.Future):
                return self._of_dasks(future)
            if not isinstance(future, Result) or not future._is_of(job):
                return future.result()
            kept = future._kept
            if isinstance(kept, _Part):
                kept = kept.alone(self._client)
            # A kernel's numbers are fetched, since its size and its cost depend on them.
            if isinstance(kept, _Remote) and (kept.described or not job.kernel):
                remote = kept.future
                return _Remote(remote, kept.described, kept.places) if remote else kept.expose()
            return kept.expose() if kept else future._value

        # Dask's threads need the interpreter many times to send a task. Beside a busy thread,
        # they would wait 5 ms each time.
        time.sleep(0)
        self._inputs[job] = replaced(
            [job.arguments, job.keywords], peek, (Future, distributed.Future)
        )
        job.seen, job.keywords = replaced(
            self._inputs[job], lambda each: each.described, (_Remote,)
        )
        job.steps = steps_of(job.function, job.seen, job.keywords)
        arrays = filter(_is_shared, found_in(self._inputs[job], np.ndarray))
        self._holds[job] = {
            key: self._holdings.hold(each) for key, each in {id(a): a for a in arrays}.items()
        }

    def release(self, job: Job) -> None:
        self._inputs.pop(job, None)
        for hold in self._holds.pop(job, {}).values():
            self._holdings.release(hold)

    def resident(self, job: Job) -> dict[str, set[int]]:
        return {}

    def network_seconds(self, job: Job) -> Array:
        remotes = found_in(self._inputs[job], _Remote)
        sizes = [(each.described.nbytes, each.places) for each in remotes if each.described]
        sizes += [
            (hold.holding.array.nbytes, hold.holding.places) for hold in self._holds[job].values()
        ]
        missing = np.full(self._lane_count, float(sum(size for size, _ in sizes)))
        for size, places in sizes:
            missing[[i for worker in places for i in self._lanes_of.get(worker, ())]] -= size
        seconds: Array = missing / self._bandwidth
        job.travel = float(seconds.max(initial=0))
        return seconds

    def _submit(
        self, function: Callable[..., Any], *inputs: Any, key: str, lane: Lane
    ) -> distributed.Future:
        future: distributed.Future = self._client.submit(
            *(function, *inputs),
            key=key,
            workers=[lane.worker],
            allow_other_workers=True,
            fifo_timeout=0,  # or the worker would begin with the latest
        )
        return future

    def _new_key(self, name: str) -> str:
        return f"{name}-{self._topic[-12:]}{next(self._numbers):020x}"

    def start(self, job: Job, lane: Lane, finish: _Finish) -> None:
        def future_for(each: Any) -> Any:
            if isinstance(each, _Remote):
                each.places.add(lane.worker)
                return each.future
            if not (hold := self._holds[job].get(id(each))):
                return each
            buffers = hold.holding.buffers
            if _DASK not in buffers:
                buffers[_DASK] = self._submit(as_it_is, each, key=self._new_key("array"), lane=lane)
            hold.holding.places.add(lane.worker)
            return buffers[_DASK]

        inputs = replaced(self._inputs[job], future_for, (_Remote, np.ndarray))
        self._unsent.setdefault(lane, []).append(_Prepared(job, inputs, self._holds[job], finish))

    def flush(self) -> None:
        unsent, self._unsent = self._unsent, {}
        errands = [[(lane, some) for some in _in_errands(each)] for lane, each in unsent.items()]
        for turn in zip_longest(*errands):  # so that no lane waits for another's later ones
            for lane, some in filter(None, turn):
                self._send(some, lane)

    def _send(self, some: list[_Prepared], lane: Lane) -> None:
        """Any thread may call it."""
        slots: dict[distributed.Future, Slot] = {}

        def slot_for(future: distributed.Future) -> Slot:
            return slots.setdefault(future, Slot(len(slots)))

        key = self._new_key(some[0].job.name)
        news = self._news[key] = _News()
        try:
            calls = [
                Call(each.job.function, *replaced(each.inputs, slot_for, (distributed.Future,)))
                for each in some
            ]
            errand = Errand(calls, lane.worker, lane.device, lane.number, self._topic, key)
            future = self._submit(errand, *slots, key=key, lane=lane)
            future.add_done_callback(partial(self._hear_of_end, some, lane, news))
        except Exception as error:  # such as for a function that cannot be pickled
            del self._news[key]
            self._fail(some, lane, Outcome(0, error=error))

    def _fail(self, some: list[_Prepared], lane: Lane, outcome: Outcome) -> None:
        """Several go again one by one, so that only the one at fault fails."""
        for each in some:
            if len(some) > 1:
                self._send([each], lane)
            else:
                each.finish(each.job, outcome)

    def _bring_back(
        self, job: Job, future: distributed.Future, holds: dict[int, Hold], worker: str
    ) -> Any:
        """What a kernel has written goes into the program's own arrays."""
        arrays = list({id(each): each for each in job.arrays(written=True)}.values())
        value = future.result()
        for array, contents in zip(
            arrays, [value] if len(arrays) == 1 else value or (), strict=True
        ):
            array[...] = contents
            self._holdings.note_write(array)
        if len(arrays) == 1 and (hold := holds.get(id(arrays[0]))):
            hold.holding.buffers[_DASK] = future
            hold.holding.places.add(worker)
        return arrays[0] if len(arrays) == 1 else tuple(arrays) or None

    def _outcomes(
        self, some: list[_Prepared], future: distributed.Future, news: _News
    ) -> list[Outcome]:
        """Just one, if it has failed."""
        # After an error, the errand may never have begun.
        if not (error := future.status != "finished" and future.exception()):
            news.has_come.wait(_NEWS_SECONDS)
        worker, times = news.fields.get("worker", ""), news.fields.get("times") or [0.0] * len(some)
        if error:
            error = error.args[0] if isinstance(error, CarriedError) else error
            return [Outcome(times[0], None, error.with_traceback(future.traceback()), worker)]
        if (first := some[0]).job.kernel:
            value = self._bring_back(first.job, future, first.holds, worker)
            return [Outcome(times[0], value, worker=worker)]
        whole, arrays = _Remote(future, places={worker}), news.fields.get("arrays")
        for position, each in enumerate(some):
            array = arrays[position] if arrays else None
            described = Described(tuple(array[0]), np.dtype(array[1]), array[2]) if array else None
            if len(some) > 1:
                each.job.future._kept = _Part(whole, position, described)
            else:
                each.job.future._kept, whole.described = whole, described
        return [Outcome(seconds, worker=worker) for seconds in times]

    def _hear_of_end(
        self, some: list[_Prepared], lane: Lane, news: _News, future: distributed.Future
    ) -> None:
        """On the thread of Dask's callbacks."""
        try:
            outcomes = self._outcomes(some, future, news)
        except (Exception, CancelledError) as error:
            outcomes = [Outcome(0, error=error)]
        del self._news[str(future.key)]
        if "stay" in news.fields and not any(each.job.travel for each in some):
            self._round_trips.append(time.monotonic() - news.sent - news.fields["stay"])
            self.lead = min(max(2 * median_low(self._round_trips), _LEAST_LEAD), _MOST_LEAD)
        if outcomes[0].error:
            self._fail(some, lane, outcomes[0])
            return
        for each, outcome in zip(some, outcomes, strict=True):
            each.finish(each.job, outcome)

    def close(self, results: list[Future[Any]]) -> None:
        for each in results:
            if isinstance(each, Result) and each._kept:
                with suppress(Exception):  # which its result() will then raise
                    each._kept.expose()
        with suppress(Exception):  # the client may have been closed first
            self._client.unsubscribe_topic(self._topic)
