"""The dispatcher takes each job from its submission to its end.

All of that happens on one thread, from events that other threads post. So nothing here is locked,
and a long chain of jobs takes no depth of stack. The thread lives only while there are jobs, and
Python waits for it at exit.
"""

import os
import time
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import suppress
from functools import partial
from threading import Condition, Thread, current_thread
from typing import Any
from weakref import WeakSet, ref

from .._errors import Error
from ..policies.registry import Policy
from ..policies.scheduling import POLICIES
from .advice import Advice
from .board import Lane
from .costs import Estimator
from .crew import Crew
from .hazards import Hazards
from .jobs import Job, Outcome, Result
from .moving import board_class
from .usage import ExecutorReport, Usage

_TICK = 0.02  # seconds after which the lanes are looked at, if nothing has happened
_SHORTEST_TICK = 0.0005
_SURVEY_SECONDS = 0.25
_MOST_EVENTS = 64  # before the lanes are looked at


class Dispatcher:
    def __init__(self, crew: Crew, policy: str | Policy) -> None:
        self._crew, self._estimator = crew, Estimator(crew)
        self._name = policy if isinstance(policy, str) else policy.name
        lanes: list[Lane] = []
        place = POLICIES[policy]() if isinstance(policy, str) else Advice(policy, lanes)
        self._board = board_class(policy)(
            place, lanes, self._estimator, depth=crew.depth, lead=crew.lead, batch=crew.batch
        )
        self._hazards, self._usage = Hazards(), Usage()
        self._followers: dict[Job, list[tuple[Job, bool]]] = {}
        """Of each job that has not ended: those that wait for it, and whether they need it."""
        self._has_kernels, self._last_survey = False, -_SURVEY_SECONDS
        self._is_closing = self._is_closed = False
        self._tick = _TICK

        self._process, self._condition = os.getpid(), Condition()
        self._results: WeakSet[Future[Any]] = WeakSet()
        self._ending: deque[tuple[Job, Outcome]] = deque()
        """These go before the events, so that no lane is idle while many jobs are accepted."""
        self._events: deque[Callable[[], None]] = deque()
        self._arrivals: deque[Job] = deque()
        self._revised: set[Hashable] = set()
        self._thread: Thread | None = None
        self._survey()

    # Any thread may call these.

    def _post(self, event: Callable[[], None]) -> None:
        with self._condition:
            if not self._thread:
                thread = Thread(target=self._run, name="coala dispatcher", daemon=False)
                thread.start()
                self._thread = thread
            self._events.append(event)
            self._condition.notify_all()

    def _finish(self, job: Job, outcome: Outcome) -> None:
        with self._condition:
            self._ending.append((job, outcome))
            self._condition.notify_all()

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise BrokenExecutor("an executor does not survive a fork. Make another in the child")

    def submit(self, job: Job) -> None:
        self._check_process()
        job.future._dispatcher = self
        with self._condition:
            self._results.add(job.future)
            self._arrivals.append(job)
            self._post(partial(self._accept, job))

    def _futures(self) -> list[Future[Any]]:
        with self._condition:
            return list(self._results)

    def close(self, *, waits: bool, cancels: bool) -> None:
        """A job, or a future's callback, does not wait, since that would be for itself."""
        if os.getpid() != self._process:
            return
        for future in self._futures() if cancels else ():
            future.cancel()
        self._post(self._begin_closing)
        with self._condition:
            if waits and current_thread() not in (self._thread, *self._crew.threads):
                self._condition.wait_for(lambda: self._is_closed)

    def report(self) -> ExecutorReport:
        self._check_process()
        made: Future[ExecutorReport] = Future()

        def make() -> None:
            try:
                self._look()
                made.set_result(self._usage.report(self._name, self._board.lanes))
            except Exception as error:
                made.set_exception(error)

        if current_thread() is self._thread:
            make()
        else:
            self._post(make)
        return made.result()

    # The rest is for our own.

    def _run(self) -> None:
        while True:
            with self._condition:
                if self._thread is not current_thread():  # after Ctrl-C as it was being started
                    return
                if not self._events and not self._ending and not self._is_closed:
                    self._condition.wait(self._tick)
                if not self._events and not self._followers:
                    self._ending.clear()  # of a job that has failed twice
                    self._thread = None
                    return
            try:
                self._step()
            except BaseException as error:  # such as from a client that has been closed
                self._break(error)
            if self._is_closing and not self._followers and not self._is_closed:
                self._finish_closing()

    def _step(self) -> None:
        """Jobs that come together are placed together, unless a lane is waiting."""
        for _ in range(_MOST_EVENTS):
            if self._events:
                self._events.popleft()()
            if self._ending or not self._events or time.monotonic() >= self._board.start_by:
                break
        self._drain()
        if self._followers and time.monotonic() > self._last_survey + _SURVEY_SECONDS:
            self._survey()
        board = self._board
        board.lead = self._crew.lead
        board.revise(self._revised)
        self._revised.clear()
        for job in board.offer_again():
            self._ending.append((job, _nowhere(job)))
        board.improve()
        self._look()
        for job, lane in board.due():
            self._start(job, lane)
        self._crew.flush()
        self._tick = min(max(board.seconds_until_due(), _SHORTEST_TICK), _TICK)

    def _look(self) -> None:
        board = self._board
        self._usage.look(board.loads()[board.is_alive], has_jobs=bool(self._followers))

    def _survey(self) -> None:
        machines, board = self._crew.survey(with_kernels=self._has_kernels), self._board
        self._last_survey = time.monotonic()
        for worker, opened in self._crew.opened().items():
            self._estimator.note_opened(worker, opened)
        if machines == {lane.worker: lane.machine for lane in board.lanes if lane.is_alive}:
            return
        for position, lane in enumerate(board.lanes):
            if lane.worker in machines:
                lane.machine = machines[lane.worker]
            elif lane.is_alive:
                board.remove(position)
        known = {(lane.worker, lane.device, lane.number) for lane in board.lanes if lane.is_alive}
        board.add(
            [
                Lane(worker, device, number, machine)
                for worker, machine in machines.items()
                for device in machine.devices
                for number in range(machine.host_lanes if device == "host" else 1)
                if (worker, device, number) not in known
            ]
        )
        self._crew.take_stock(board.lanes)
        self._estimator.take_stock(board.lanes)

    def _accept(self, job: Job) -> None:
        self._followers[job] = []
        job.future._job = job
        job.future.add_done_callback(self._note_cancel)
        if job.kernel and not self._has_kernels:
            self._has_kernels, self._last_survey = True, -_SURVEY_SECONDS
        if time.monotonic() > self._last_survey + _SURVEY_SECONDS:
            self._survey()
        if self._arrivals:
            self._crew.expect([self._arrivals.popleft() for _ in range(len(self._arrivals))])
        earlier = list(self._hazards.add(job).items())
        for future in job.futures:
            if isinstance(future, Result) and future._is_of(job) and future._job:
                earlier.append((future._job, True))
            else:
                job.awaited += 1
                future.add_done_callback(partial(self._note_done, ref(job)))
        for other, needs in earlier:
            job.waits_for += 1
            self._followers[other].append((job, needs))
        self._go_on(
            job, next((other.error for other, needs in earlier if needs and other.error), None)
        )

    def _note_cancel(self, future: Future[Any]) -> None:
        if future.cancelled() and isinstance(future, Result) and (job := future._job):
            self._post(partial(self._fail, job, CancelledError()))

    def _note_done(self, waiting: ref[Job], future: Future[Any]) -> None:
        """A future keeps its callbacks for good, and must not keep the job's arrays."""
        if job := waiting():
            self._post(partial(self._hear_of, job, future))

    def _hear_of(self, job: Job, future: Future[Any]) -> None:
        job.awaited -= 1
        self._go_on(job, CancelledError() if future.cancelled() else future.exception())

    def _fail(self, job: Job, error: BaseException) -> None:
        """For a job that has not started. It ends only after the jobs that it would have waited
        for, since later ones rely on that."""
        failing = [job]
        while failing:
            if (job := failing.pop()) not in self._followers or job.has_started:
                continue
            if not job.error:
                job.error = error
                job.settle(Outcome(0, error=error))
                failing += (follower for follower, needs in self._followers[job] if needs)
            if not job.waits_for:
                self._ending.append((job, Outcome(0, error=job.error)))

    def _go_on(self, job: Job, error: BaseException | None) -> None:
        """When it is new, and whenever one of the things that it waits for is over."""
        if error := job.error or error:
            self._fail(job, error)
        elif not job.waits_for and not job.awaited and job in self._followers:
            try:
                self._crew.hold(job)
                if not self._board.offer(job):
                    self._ending.append((job, _nowhere(job)))
            except Exception as raised:  # such as for a kernel's wrong arguments
                self._fail(job, raised)

    def _start(self, job: Job, lane: Lane) -> None:
        job.has_started = True
        if not job.future.set_running_or_notify_cancel():
            job.is_settled = True
            self._ending.append((job, Outcome(0, error=CancelledError())))
            return
        try:
            self._crew.start(job, lane, self._finish)
        except Exception as error:  # such as for a function that cannot be pickled
            self._ending.append((job, Outcome(0, error=error)))

    def _account_for(self, job: Job, outcome: Outcome) -> None:
        lanes = self._board.lanes
        lane = lanes[job.lane or 0]
        is_typical = not outcome.error and not job.opening
        if outcome.worker not in ("", lane.worker):
            lane = next((each for each in lanes if each.worker == outcome.worker), lane)
            is_typical = False
        if is_typical:
            self._revised.update(self._estimator.learn(job, lane, outcome.seconds))
        self._usage.count(lane, outcome.seconds)

    def _end(self, job: Job, outcome: Outcome) -> None:
        followers = self._followers.pop(job)
        job.future._value, job.future._job = outcome.value, None
        try:
            if outcome.seconds:
                self._account_for(job, outcome)
            self._board.withdraw(job)
            self._hazards.remove(job)
            # The followers take hold of its arrays before it lets go, and the program is told last.
            for follower, needs in followers:
                follower.waits_for -= 1
                self._go_on(follower, outcome.error if needs else None)
        finally:
            self._crew.release(job)
            job.settle(outcome)

    def _drain(self) -> None:
        while self._ending:
            job, outcome = self._ending.popleft()
            if job in self._followers:
                self._end(job, outcome)

    def _break(self, error: BaseException) -> None:
        broken = BrokenExecutor(f"the executor cannot go on: {error}")
        broken.__cause__ = error
        for job in list(self._followers):
            self._followers[job] = []
            with suppress(Exception):
                self._end(job, Outcome(0, error=broken))

    def _begin_closing(self) -> None:
        self._is_closing = True

    def _finish_closing(self) -> None:
        with suppress(Exception):
            self._crew.close(self._futures())
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()


def _nowhere(job: Job) -> Outcome:
    return Outcome(
        0, error=Error(f"there is no OpenCL device to run {job.name} on. See: coala info")
    )
