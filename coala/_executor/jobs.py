"""A job: one submitted call, from its arguments to its outcome."""

from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.kernel import Kernel
from .known import Step
from .machines import Cost, Machine

Array = NDArray[Any]
_CONTAINERS = list, tuple, dict


class Result(Future[Any]):
    """A job's future. Its value may lie on a device or another machine until it is asked for."""

    def __init__(self) -> None:
        super().__init__()
        self._dispatcher: object = None
        self._job: Job | None = None
        """Until it has ended."""
        self._value: Any = None
        """For the jobs that follow, which get it before the program does."""
        self._kept: Kept | None = None
        self._written: list[Array] = []
        """The arrays that a kernel's result will be."""

    def _is_of(self, job: "Job") -> bool:
        """Whether both are one executor's."""
        return self._dispatcher is job.future._dispatcher

    def result(self, timeout: float | None = None) -> Any:
        value = super().result(timeout)
        return self._kept.expose(timeout) if self._kept else value


class Kept:
    """A result that nobody outside the executor has seen, and so cannot have changed."""

    def expose(self, timeout: float | None = None) -> Any:
        raise NotImplementedError


def _items(value: Any, wanted: tuple[type, ...]) -> list[Any]:
    """Of a container. Empty if there is nothing to find, which is quick to see in a long one."""
    items = list(value.values() if type(value) is dict else value)
    has_any = any(kind in _CONTAINERS or issubclass(kind, wanted) for kind in set(map(type, items)))
    return items if has_any else []


def replaced(
    value: Any,
    replace: Callable[[Any], Any],
    wanted: tuple[type, ...],
    made: dict[int, Any] | None = None,
) -> Any:
    """With those of some types replaced, also inside lists, tuples and dictionaries. A container
    in which nothing changes stays the same object. `made` has the containers met so far."""
    if issubclass(kind := type(value), wanted):
        return replace(value)
    if kind not in _CONTAINERS:
        return value
    made = made or {}
    if id(value) not in made:
        made[id(value)] = value  # in case it holds itself
        old = _items(value, wanted)
        new = [replaced(item, replace, wanted, made) for item in old]
        if any(a is not b for a, b in zip(old, new, strict=True)):
            made[id(value)] = type(value)(zip(value, new, strict=True) if kind is dict else new)
    return made[id(value)]


def found_in(value: Any, *wanted: type) -> Iterator[Any]:
    """In their order, at any depth of lists, tuples and dictionaries."""
    left, visited = [value], set()
    while left:
        if issubclass(type(each := left.pop()), wanted):
            yield each
        elif type(each) in _CONTAINERS and each and id(each) not in visited:
            visited.add(id(each))
            left += reversed(_items(each, wanted))


class Outcome(NamedTuple):
    seconds: float
    value: Any = None
    error: BaseException | None = None
    worker: str = ""
    """Where it has run, which after a death is not where it was sent."""


class Quote(NamedTuple):
    """What a job would take on each lane."""

    seconds: Array
    """With the opening. The default policy adds a margin where it is far slower than at best."""
    opening: Array
    version: int
    """Of the lanes."""

    # For that policy alone.
    is_slower: NDArray[np.bool_] = np.zeros(0, bool)
    """On a host that has to wake, than on a device beside it."""
    hinders: NDArray[np.bool_] = np.zeros(0, bool)
    """Where it is so much slower that it would cost the device more than it saves it."""
    choice_from: float = 0.0
    """While no load is as long as this, only one lane is worth having."""


@dataclass(eq=False)
class Job:
    function: Callable[..., Any]
    arguments: list[Any]
    keywords: dict[str, Any]
    site: str
    future: Result = field(default_factory=Result)

    futures: list[Future[Any]] = field(default_factory=list)
    """Among its arguments."""
    waits_for: int = 0
    """How many of this executor's jobs it has to wait for."""
    awaited: int = 0
    """How many other futures."""
    error: BaseException | None = None
    """That keeps it from starting."""
    is_settled: bool = False
    """Its future has been told."""

    # Once it is ready.
    steps: list[Step] = field(default_factory=list)
    """Of a function that is known."""
    seen: list[Any] = field(default_factory=list)
    """Its arguments as costs see them: with each future's value, or a description of that."""
    likenesses: list[Hashable] = field(default_factory=list)
    """What it may have in common with earlier runs, the most first."""
    travel: float = 0.0
    """The most seconds that its inputs would spend on the network."""
    plain_costs: dict[Machine, dict[str, Cost]] = field(default_factory=dict)
    """By device, and without what has been seen of that one."""
    quote: Quote | None = None
    barred: int = 0
    """A bit for each lane that cannot run it."""
    lane: int | None = None
    predicted: float = 0.0
    opening: float = 0.0
    """The part of that which is for opening its lane's device."""
    has_started: bool = False

    def __post_init__(self) -> None:
        self.kernel = self.function if isinstance(self.function, Kernel) else None

    @property
    def is_known(self) -> bool:
        """Whether its time rests on more than history."""
        return bool(self.steps or self.kernel)

    @cached_property
    def name(self) -> str:
        if kernel := self.kernel:
            return str(kernel.name)
        function = getattr(self.function, "func", self.function)  # of a partial
        return str(getattr(function, "__qualname__", type(function).__qualname__))

    def arrays(self, *, written: bool) -> Iterator[Array]:
        """Among its own arguments. Only a kernel is known to write any."""
        writes = self.kernel._writes if self.kernel else frozenset()
        for position, each in enumerate([*self.arguments, self.keywords]):
            if (position in writes) == written:
                yield from found_in(each, np.ndarray)
        for future in () if written else self.futures:
            yield from getattr(future, "_written", ())

    def settle(self, outcome: Outcome) -> None:
        """Tells its future, once. A job that needed a cancelled one is cancelled."""
        if self.is_settled:
            return
        self.is_settled, future = True, self.future
        # A future logs its callbacks' errors, but lets the likes of SystemExit through.
        with suppress(BaseException):
            if not self.has_started and isinstance(outcome.error, CancelledError):
                future.cancel()
        with suppress(BaseException):
            if not self.has_started and not future.set_running_or_notify_cancel():
                return
            if outcome.error:
                future.set_exception(outcome.error)
            else:
                future.set_result(outcome.value)
