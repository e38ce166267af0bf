"""What runs an executor's jobs: the threads of this process, or the workers of a Dask cluster."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import Any, Protocol

from .. import _runtime
from .._kernels import running
from .._kernels.kernel import Kernel
from .._kernels.placing import run_on_first
from ..policies.balance import Array
from .board import Lane
from .jobs import Job, Outcome
from .machines import Machine, Opened


class Crew(Protocol):
    """Only the dispatcher's thread calls it."""

    depth: int
    """How many jobs of any kind a lane may be given at once."""
    lead: float
    """It is given known calls and kernels when those that it has will end within these seconds."""
    batch: float
    """The seconds of work that are worth starting while more jobs are still being accepted."""
    threads: list[Thread]
    """Of this process, that run its jobs. Any thread may look."""

    def survey(self, *, with_kernels: bool) -> dict[str, Machine]:
        """The workers that there are now."""

    def opened(self) -> dict[str, Opened]:
        """By worker."""

    def take_stock(self, lanes: list[Lane]) -> None:
        """After any change to them."""

    def expect(self, jobs: list[Job]) -> None:
        """For those that have just been submitted."""

    def hold(self, job: Job) -> None:
        """For a job that is ready: fills in what it has seen, and keeps its arrays' copies."""

    def release(self, job: Job) -> None: ...

    def resident(self, job: Job) -> dict[str, set[int]]:
        """By device: the positions of the arguments that are there."""

    def network_seconds(self, job: Job) -> Array | float: ...

    def start(self, job: Job, lane: Lane, finish: Callable[[Job, Outcome], None]) -> None:
        """Any thread may then call `finish`, once."""

    def flush(self) -> None:
        """Until then, jobs that have been started may wait for more."""

    def close(self, results: list[Future[Any]]) -> None:
        """The results that the program still has must outlive the crew."""


def perform(
    function: Callable[..., Any],
    arguments: list[Any],
    keywords: dict[str, Any],
    machine: Machine,
    device: str,
    copies: dict[int, object],
) -> Any:
    """On the thread of a lane. `copies` are a kernel's buffers."""
    if isinstance(function, Kernel):
        names = [each.name for each in machine.opencl or running.required_devices()]
        names.sort(key=lambda name: machine.first_name_of(name) != device)
        return run_on_first(function, names, arguments, **keywords, copies=copies)
    _runtime.library().coala_confine(device.encode())
    try:
        return function(*arguments, **keywords)
    finally:
        _runtime.library().coala_confine(None)
