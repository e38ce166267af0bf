"""The crew of this process: a thread for each lane."""

import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any

import numpy as np

from .. import _shim
from .board import Lane
from .crew import perform
from .holdings import Hold, Holdings
from .jobs import Job, Kept, Outcome, Result, replaced
from .known import is_plain_product, steps_of
from .machines import Machine, Opened

_Errands = SimpleQueue[Callable[[], None] | None]


class _Unseen(Kept):
    """A product that stays on its device until the program has it."""

    def __init__(self, value: Any, holdings: Holdings, hold: Hold) -> None:
        self._value, self._holdings, self._holds = value, holdings, [hold]

    def expose(self, timeout: float | None = None) -> Any:
        with self._holdings.lock:
            while self._holds:
                self._holdings.release(self._holds.pop())
        return self._value

    def __del__(self) -> None:
        self.expose()


def _work(errands: _Errands) -> None:
    while errand := errands.get():
        errand()
        del errand  # and with it the job's arrays


class Threads:
    depth, batch = 1, 0.0
    lead = 0.002  # for the dispatcher to get a core and the interpreter, while all cores are busy

    def __init__(self) -> None:
        self._machine = Machine.here()
        self._holdings = Holdings()
        self._holds: dict[Job, dict[int, Hold]] = {}
        self._errands: dict[Lane, _Errands] = {}
        self.threads: list[Thread] = []
        _shim.hook_for_executor(1)

    def survey(self, *, with_kernels: bool) -> dict[str, Machine]:
        if with_kernels:
            self._machine = self._machine.with_opencl()
        return {"": self._machine}

    def opened(self) -> dict[str, Opened]:
        return {"": self._machine.opened_here()}

    def take_stock(self, lanes: list[Lane]) -> None:
        pass

    def expect(self, jobs: list[Job]) -> None:
        pass

    def hold(self, job: Job) -> None:
        def peek(future: Future[Any]) -> Any:
            return (
                future._value
                if isinstance(future, Result) and future._is_of(job)
                else future.result()
            )

        given = job.arguments, job.keywords
        job.seen, job.keywords = replaced(given, peek, (Future,)) if job.futures else given
        job.steps = steps_of(job.function, job.seen, job.keywords)
        if job.is_known:
            self._holds[job] = {
                position: self._holdings.hold(each, vouches=bool(job.steps))
                for position, each in enumerate(job.seen)
                if isinstance(each, np.ndarray)
            }
            return
        for each in job.futures:  # since any other function may change what it is given
            if isinstance(each, Result) and each._kept and each._is_of(job):
                each._kept.expose()

    def release(self, job: Job) -> None:
        for hold in self._holds.pop(job, {}).values():
            self._holdings.release(hold)

    def resident(self, job: Job) -> dict[str, set[int]]:
        found = defaultdict(set)
        for position, hold in self._holds.get(job, {}).items():
            for device in list(hold.holding.buffers if job.kernel else hold.holding.places):
                found[device].add(position)
        return found

    def network_seconds(self, job: Job) -> float:
        return 0

    def _run_kernel(self, job: Job, lane: Lane, holds: dict[int, Hold]) -> Any:
        buffers = {
            position: hold.holding.buffers.get(lane.device) for position, hold in holds.items()
        }
        copies = {position: each for position, each in buffers.items() if each is not None}
        try:
            result = perform(
                job.function, job.seen, job.keywords, lane.machine, lane.device, copies
            )
        finally:
            for array in job.arrays(written=True):
                self._holdings.note_write(array)
        for position, buffer in copies.items():
            holds[position].holding.buffers[lane.device] = buffer
        return result

    def _run_product(self, job: Job, lane: Lane) -> Any:
        """The output is made first, so that it can be vouched for when the device writes it."""
        a, b = job.seen

        def multiply() -> Any:
            output = np.empty((len(a), b.shape[1]), a.dtype)
            hold = self._holdings.hold(output, vouches=True, is_unseen=True)
            kept = _Unseen(output, self._holdings, hold)
            np.matmul(a, b, out=output)
            hold.holding.places.add(lane.device)
            job.future._kept = kept
            return output

        return perform(multiply, [], {}, lane.machine, lane.device, {})

    def _run(self, job: Job, lane: Lane, holds: dict[int, Hold]) -> Any:
        if job.kernel:
            return self._run_kernel(job, lane, holds)
        if lane.device == "host":
            return perform(job.function, job.seen, job.keywords, lane.machine, lane.device, {})
        for hold in holds.values():
            if hold.promised:
                hold.holding.places.add(lane.device)
        if is_plain_product(job.function, job.seen, job.keywords):
            return self._run_product(job, lane)
        return perform(job.function, job.seen, job.keywords, lane.machine, lane.device, {})

    def _run_and_finish(
        self, job: Job, lane: Lane, holds: dict[int, Hold], finish: Callable[[Job, Outcome], None]
    ) -> None:
        start, value, error = time.monotonic(), None, None
        try:
            value = self._run(job, lane, holds)
        except BaseException as raised:
            error = raised
        finish(job, Outcome(time.monotonic() - start, value, error))

    def start(self, job: Job, lane: Lane, finish: Callable[[Job, Outcome], None]) -> None:
        if lane not in self._errands:
            errands: _Errands = SimpleQueue()
            thread = Thread(target=_work, args=[errands], name=f"coala {lane.title}", daemon=True)
            thread.start()
            self._errands[lane] = errands
            self.threads.append(thread)
        self._errands[lane].put(
            partial(self._run_and_finish, job, lane, self._holds.get(job, {}), finish)
        )

    def flush(self) -> None:
        pass

    def close(self, results: list[Future[Any]]) -> None:
        for each in results:
            if isinstance(each, Result) and each._kept:
                each._kept.expose()
        for errands, thread in zip(self._errands.values(), self.threads, strict=True):
            errands.put(None)
            thread.join()
        _shim.hook_for_executor(-1)
