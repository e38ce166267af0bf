"""`coala explain`: each candidate's predicted cost for one task, from the runtime's own code."""

import ctypes
import re
from dataclasses import dataclass

from . import _runtime
from ._errors import Error, unknown_name
from ._runtime import text
from ._tables import duration, table
from .routines.operation import Operation, Option
from .routines.table import OPERATIONS

_LARGEST_SIZE = 2**31 - 1
_MOST_ELEMENTS = 2**40


@dataclass(frozen=True)
class Candidate:
    library: str
    device: str
    transfer: float
    compute: float
    opening: float
    problem: str
    is_chosen: bool
    is_awaited: bool

    @property
    def seconds(self) -> float:
        return self.transfer + self.compute

    @property
    def title(self) -> str:
        return f"{self.library} on {self.device}"


def _size(name: str, value: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", value) or not 1 <= int(value) <= _LARGEST_SIZE:
        raise Error(f'{name} must be a whole number from 1 to {_LARGEST_SIZE}, not "{value}"')
    return int(value)


def _option(option: Option, value: str) -> int:
    if value.upper() not in list(option.letters):
        raise Error(f'{option.name} must be one of {", ".join(option.letters)}, not "{value}"')
    return option.letters.index(value.upper())


def _is_zero(name: str, value: str) -> bool:
    try:
        return complex(value) == 0
    except ValueError:
        raise Error(f'{name} must be a number, not "{value}"') from None


def parse_task(words: list[str]) -> tuple[Operation, list[int]]:
    """From `dgemm m=… n=… k=…` to the operation and its sizes, options and whether C is read."""
    name, *settings = re.sub(r"\s*=\s*", "=", " ".join(words)).lower().split() or [""]
    if name not in OPERATIONS:
        raise Error(unknown_name("operation", name, list(OPERATIONS)))
    family = OPERATIONS[name].family
    scales = [operand.scaled_by for operand in family.operands if operand.scaled_by]
    known = [size.name for size in family.sizes] + [o.name for o in family.options] + scales
    given: dict[str, str] = {}
    for key, _, value in (setting.partition("=") for setting in settings):
        if key not in known:
            raise Error(unknown_name(f"argument of {name}", key, known))
        if key in given:
            raise Error(f"{key} is given twice")
        given[key] = value
    if missing := [size.name for size in family.sizes if size.name not in given]:
        raise Error(f"{name} also needs {' '.join(f'{size}=N' for size in missing)}")

    sizes = {size.name: _size(size.name, given[size.name]) for size in family.sizes}
    for operand in family.operands:
        if sizes[operand.rows] * sizes[operand.columns] > _MOST_ELEMENTS:
            raise Error(f"{operand.name} would have over 2^40 elements")
    options = [_option(o, given.get(o.name, o.letters[0])) for o in family.options]
    reads_output = not all(_is_zero(scale, given.get(scale, "0")) for scale in scales)
    return OPERATIONS[name], [*sizes.values(), *options, reads_output]


def forecast(operation: Operation, values: list[int]) -> tuple[list[Candidate], str]:
    """The candidates, the original first, and the reason for the choice."""
    candidates = []

    def add(
        library: bytes,
        device: bytes,
        transfer: int,
        compute: int,
        opening: int,
        problem: bytes | None,
        is_chosen: bool,
        is_awaited: bool,
    ) -> None:
        times = transfer / 1e9, compute / 1e9, opening / 1e9
        candidates.append(
            Candidate(text(library), text(device), *times, text(problem), is_chosen, is_awaited)
        )

    reason = _runtime.library().coala_explain(
        operation.name.encode(),
        (ctypes.c_int64 * len(values))(*values),
        _runtime.CandidateHandler(add),
    )
    return candidates, text(reason)


def explain(words: list[str]) -> str:
    candidates, reason = forecast(*parse_task(words))
    if not candidates:
        return f"Choice: the program's own BLAS, on the host, because {reason}"
    rows = [
        [
            *(candidate.library, candidate.device),
            *map(duration, (candidate.transfer, candidate.compute, candidate.seconds)),
            duration(candidate.opening),
            candidate.problem or ("chosen" if candidate.is_chosen else ""),
        ]
        for candidate in sorted(candidates, key=lambda candidate: candidate.seconds)
    ]
    headings = ["library", "device", ">transfer", ">compute", ">total", ">to open", ""]
    (chosen,) = (candidate for candidate in candidates if candidate.is_chosen)
    lines = [table(headings, rows), "", f"Choice: {chosen.title} ({reason})."]
    for awaited in (candidate for candidate in candidates if candidate.is_awaited):
        calls = -(-awaited.opening // (chosen.seconds - awaited.seconds))
        lines.append(
            f"After {max(1, calls):.0f} such calls, {awaited.title} is opened in the background,"
            " and then chosen."
        )
    return "\n".join(lines)
