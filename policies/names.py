"""The names of policies. The policies themselves run on every call, so they are in runtime/."""

import os

from .. import _runtime
from .._errors import Error, unknown_name


class _UnknownPolicyError(Error, ValueError):
    pass


def policy_names() -> list[str]:
    return ["fastest", "host", *(f"prefer:{name}" for name in _runtime.library_names())]


def checked_policy(name: str | None) -> str:
    """The proper spelling of a policy's name; for None, of the environment's."""
    typed = os.environ.get("COALA_POLICY", "") if name is None else name
    policy = "".join(typed.split()).lower() or "fastest"
    if policy in policy_names():
        return policy
    source = "COALA_POLICY: " if name is None else ""
    message = unknown_name("policy", policy, policy_names())
    raise _UnknownPolicyError(f"{source}{message} See: coala info")
