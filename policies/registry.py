"""`@coala.policy`, and the policies that it has registered in this process."""

from __future__ import annotations

from .._errors import InvalidError

# `coala cc` imports this module once for each source file, so it imports nothing that takes time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import TypeVar, overload

    from .answering import Candidate, Task

    Function = Callable[[Task, Sequence[Candidate]], Candidate]
    F = TypeVar("F", bound=Function)

OBJECTIVES = ("fastest", "throughput", "energy")
_RESERVED = (*OBJECTIVES, "host", "frozen", "prefer")
_LONGEST_NAME = 100
_TIMEOUT, _LONGEST_TIMEOUT = 5.0, 3600


class Policy:
    def __init__(
        self, name: str, function: Function, remember: bool = True, timeout: float = _TIMEOUT
    ) -> None:
        self.name, self.function, self.remember, self.timeout = name, function, remember, timeout


registered: dict[str, Policy] = {}


def canonical(name: str) -> str:
    return "".join(name.split()).lower()


def name_of(function: Function) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def policy_of(function: Function, name: str) -> Policy:
    """Under that name, with the settings that the function was registered with, if it was."""
    known = next(
        (each for each in reversed(registered.values()) if each.function is function), None
    )
    return (
        Policy(name, function, known.remember, known.timeout) if known else Policy(name, function)
    )


def _register(name: str, function: Function, remember: bool, timeout: float) -> None:
    name = canonical(name)
    if name in _RESERVED:
        raise InvalidError(f'"{name}" is the name of one of COALA\'s own policies')
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable() or set(name) & set(":/."):
        raise InvalidError(
            f"{name!r} cannot name a policy: use 1 to {_LONGEST_NAME} characters, and none of :/."
        )
    if not isinstance(timeout, int | float) or not 0 < timeout <= _LONGEST_TIMEOUT:
        raise InvalidError(f"timeout must be over 0 and at most {_LONGEST_TIMEOUT} seconds")
    registered[name] = Policy(name, function, remember, timeout)


if TYPE_CHECKING:

    @overload
    def policy(name: F, /) -> F: ...
    @overload
    def policy(
        name: str | None = None, *, remember: bool = True, timeout: float = _TIMEOUT
    ) -> Callable[[F], F]: ...


def policy(
    name: str | F | None = None, *, remember: bool = True, timeout: float = _TIMEOUT
) -> F | Callable[[F], F]:
    """Registers a function of a task and its candidates, which returns one of those.

    Its name is by default the function's. Unless `remember` is false, it is asked only once for
    tasks that are alike. If it raises, returns anything else or takes over `timeout` seconds, that
    is reported once, and `fastest` takes its place.
    """

    def register(function: F) -> F:
        _register(name if isinstance(name, str) else name_of(function), function, remember, timeout)
        return function

    return register(name) if callable(name) else register
