"""The names of policies. COALA's own run on every call, so they are in runtime/."""

from __future__ import annotations

import os
from functools import cache
from types import MethodType

from .. import _runtime
from .._errors import InvalidError, unknown_name
from .._users.files import load_file, load_routines, read_file
from .registry import OBJECTIVES, Policy, canonical, name_of, policy_of, registered

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from .registry import Function


def _entry_points() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points

    return {canonical(each.name): each for each in entry_points(group="coala.policies")}


def _own_names() -> list[str]:
    return [*OBJECTIVES, "host", *(f"prefer:{name}" for name in _runtime.library_names())]


def policy_names() -> list[str]:
    return [*_own_names(), "frozen", *(registered | _entry_points())]


def _check_variables() -> None:
    """runtime/keep.c reads the same names."""
    if words := os.environ.get("COALA_KEEP_ON_HOST", "").lower().replace(",", " ").split():
        from ..routines.table import OPERATIONS

        known = {name for operation in OPERATIONS.values() for name in operation.names}
        for word in set(words) - known:
            message = unknown_name("operation", word, sorted(known))
            raise InvalidError(f"COALA_KEEP_ON_HOST: {message}")
    if problem := _runtime.library().coala_watts_problem():
        raise InvalidError(_runtime.text(problem))


def _script_and_function(name: str) -> tuple[str, str] | None:
    """runtime/users/adviser.c tells scripts and plug-ins from other names in the same way."""
    if canonical(name).endswith(".py"):
        return name.strip(), ""
    path, _, function = name.rpartition(":")
    return (path.strip(), function.strip()) if canonical(path).endswith(".py") else None


def _check_script(path: str, function: str) -> None:
    """Without running it, which is for the process that uses it to do."""
    import ast

    tree = read_file(path)
    known = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    if not function:
        raise InvalidError(f"name a function too, as in {path}:{(known or ['FUNCTION'])[-1]}")
    if function not in ast.dump(tree):
        message = unknown_name("function", function, known) if known else "there is no function"
        raise InvalidError(f"{path}: {message}")


@cache
def _load_script(path: str, function: str) -> Policy:
    module = load_file(path)
    found = getattr(module, function, None)
    if not callable(found) and not (
        found := getattr(registered.get(canonical(function)), "function", None)
    ):
        known = [name for name, value in vars(module).items() if callable(value)]
        raise InvalidError(f"{path}: {unknown_name('function', function, known)}")
    return policy_of(found, f"{path}:{function}")


def users_policy(name: str) -> Policy | None:
    """Loads it if need be. None for a name that is no Python policy's."""
    if script := _script_and_function(name):
        _check_script(*script)
        return _load_script(*script)
    name = canonical(name)
    if name not in registered and (entry_point := _entry_points().get(name)):
        try:
            function = entry_point.load()
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise InvalidError(f"the policy {name}, {entry_point.value}, raised {cause}") from error
        registered[name] = policy_of(function, name)
    return registered.get(name)


def _checked(typed: str) -> str:
    if script := _script_and_function(typed):
        _check_script(*script)
        return f"{os.path.abspath(script[0])}:{script[1]}"
    name = canonical(typed) or "fastest"
    if "/" in name or name.endswith(".so"):
        if not os.path.isfile(typed.strip()):
            raise InvalidError(f"there is no plug-in {typed.strip()}")
        return os.path.abspath(typed.strip())
    if name.startswith("prefer:") and name not in _own_names():
        load_routines()
    if name in _own_names() or name in registered or name in _entry_points():
        return name
    raise InvalidError(f"{unknown_name('policy', name, policy_names())} See: coala info")


def checked_policy(name: str | None) -> str:
    """The proper spelling of a policy's name; for None, of the environment's."""
    _check_variables()
    typed = os.environ.get("COALA_POLICY", "") if name is None else name
    first, _, rest = typed.partition(":")
    try:
        return f"frozen:{_checked(rest)}" if canonical(first) == "frozen" else _checked(typed)
    except InvalidError as error:
        raise InvalidError(f"{'COALA_POLICY: ' * (name is None)}{error}") from None


_unnamed: list[Policy] = []


def _policy_for(function: Function) -> Policy:
    """The same one each time, for a callable that need not be hashable."""
    is_method = isinstance(function, MethodType)  # which is made anew by each look at it
    for policy in _unnamed:
        if policy.function is function or (is_method and policy.function == function):
            return policy
    _unnamed.append(policy := policy_of(function, f"{canonical(name_of(function))}()"))
    return policy


def resolved(policy: str | Function | None) -> tuple[str, Policy | None]:
    """For use in this process: its name, and the policy itself if it is in Python."""
    if callable(policy):
        _check_variables()
        unnamed = _policy_for(policy)
        return unnamed.name, unnamed
    name = checked_policy(policy)
    thawed = name.removeprefix("frozen:")
    return name, None if thawed in _own_names() else users_policy(thawed)


def policy_for_executor(policy: str | Function) -> Policy | None:
    """One that a user has written in Python, or else None."""
    if callable(policy):
        return resolved(policy)[1]
    return users_policy(_checked(policy) if _script_and_function(policy) else policy)


def put_in_force(name: str | None, policy: Policy | None, more_recorders: int = 0) -> None:
    """With no name, the environment's policy."""
    if policy:
        from .answering import adviser_for

        patience = round(policy.timeout * 1e9)
        _runtime.hand_over(
            "coala_add_policy",
            os.fsencode(policy.name),
            adviser_for(policy),
            not policy.remember,
            patience,
        )
    _runtime.library().coala_configure(name and os.fsencode(name), more_recorders)
