"""`coala.Executor`: the standard library's interface, over every device at once."""

from __future__ import annotations

import concurrent.futures
import sys
import weakref
from collections.abc import Callable
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeVar

from .._errors import InvalidError, unknown_name
from ..policies.names import policy_for_executor
from ..policies.registry import Policy, canonical
from ..policies.scheduling import DEFAULT, POLICIES
from .crew import Crew
from .dispatcher import Dispatcher
from .jobs import Job, found_in
from .threads import Threads
from .usage import ExecutorReport

if TYPE_CHECKING:
    from ..policies.registry import Function

T = TypeVar("T")


def _chosen(policy: str | Function | None) -> str | Policy:
    name = canonical(policy or DEFAULT).replace("_", "-") if not callable(policy) else ""
    known = {each.replace("-", ""): each for each in POLICIES}
    if found := known.get(name.replace("-", "")) or policy_for_executor(policy or ""):
        return found
    raise InvalidError(unknown_name("scheduling policy", name, list(POLICIES)))


def _crew(client: Any) -> Crew:
    if client is None:
        return Threads()
    if "distributed" not in sys.modules:
        raise InvalidError(f"an Executor takes a distributed.Client or nothing, not {client!r}")
    from .cluster import Cluster

    return Cluster(client)


class Executor(concurrent.futures.Executor):
    """Runs calls of numpy and scipy, kernels and other functions on all devices of this machine, or
    of a Dask cluster if it is given a client.

    A future among a call's arguments stands for its result, and the call waits for that.
    """

    def __init__(self, client: Any = None, *, policy: str | Function | None = None) -> None:
        chosen = _chosen(policy)
        self._dispatcher = Dispatcher(_crew(client), chosen)
        self._lock, self._is_shut_down = RLock(), False
        self._finaliser = weakref.finalize(self, self._dispatcher.close, waits=False, cancels=False)
        self._finaliser.atexit = False

    def submit(
        self, function: Callable[..., T], /, *arguments: Any, **keywords: Any
    ) -> concurrent.futures.Future[T]:
        caller = sys._getframe(1)
        while caller.f_back and caller.f_globals.get("__package__") == "concurrent.futures":  # map
            caller = caller.f_back
        job = Job(
            function, list(arguments), keywords, f"{caller.f_code.co_filename}:{caller.f_lineno}"
        )
        job.futures = list(found_in([job.arguments, keywords], concurrent.futures.Future))
        if kernel := job.kernel:
            if not {"size"} <= keywords.keys() <= {"size", "local_size"}:
                raise InvalidError(
                    f"{kernel.name} takes its arguments by position, then size= and perhaps"
                    " local_size="
                )
            written = [
                each for position, each in enumerate(arguments) if position in kernel._writes
            ]
            if any(found_in(written, concurrent.futures.Future)):
                raise InvalidError(f"{kernel.name} would write to a future. Give it an array")
            job.future._written = list(job.arrays(written=True))
        with self._lock:
            if self._is_shut_down:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._dispatcher.submit(job)
        return job.future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._is_shut_down = True
            self._finaliser.detach()
        self._dispatcher.close(waits=wait, cancels=cancel_futures)

    def report(self) -> ExecutorReport:
        """So far: each device's busy and idle time, and the imbalance, throughput and energy."""
        return self._dispatcher.report()
