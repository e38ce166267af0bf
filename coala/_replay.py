"""`coala replay`: what a policy would have done with a trace's tasks, as a profile predicts it."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Self, TypedDict

from . import _profile, _runtime
from ._errors import Error
from ._explain import Candidate, Question, forecast
from ._tables import duration, printable, table
from ._trace import Row, Tasks
from .policies.names import put_in_force, resolved
from .policies.registry import OBJECTIVES
from .routines.table import OPERATIONS

_SHIPPED = Path(__file__).with_name("profiles")
_TINY_VOLUME = 32**3  # the models have seen no such task on the host
_NO_SHAPE = "as it ran, since the trace has no shape for it"
_UNREPAID = "{} is better, but has not yet repaid being opened or planned"
_ASSUMPTIONS = (
    "Operands are taken to be sent with every call, from memory that is not pinned, and tasks to"
    " come one at a time."
)


class ReplayRow(TypedDict):
    operation: str
    site: str
    library: str
    device: str
    calls: int
    seconds: float
    """As predicted."""
    measured_seconds: float
    reason: str


@dataclass(frozen=True)
class _Step:
    """Some calls of one shape, and where they would go. The times are those of one call."""

    tasks: Tasks
    calls: int
    measured: float
    original: Candidate
    chosen: Candidate
    reason: str


def _question(tasks: Tasks) -> Question | None:
    """None if the row has no shape, or one that this release does not know."""
    try:
        operation = OPERATIONS[tasks.operation]
        given = dict(each.split("=") for each in tasks.shape.split())
        sizes = [int(given[size.name]) for size in operation.sizes]
        options = [list(option.letters).index(given[option.name]) for option in operation.options]
        batch, *sets = (
            int(given.get(key, key == "batch"))
            for key in ("batch", "stacked", "transposed", "discarded")
        )
        values = [*sizes, *options, given["reads_output"] != "0"]
    except (KeyError, ValueError):
        return None
    stacked, transposed, discarded = (each % 2 ** len(operation.operands) for each in sets)
    question = Question(operation, values, site=tasks.site, original=tasks.library, batch=batch)
    question = replace(question, stacked=stacked, transposed=transposed, discarded=discarded)
    return replace(question, asks_policy=True) if question.is_possible else None


@lru_cache(maxsize=1 << 16)  # since the processes of a run tend to have the same tasks
def _decided(tasks: Tasks) -> tuple[Candidate, Candidate, str]:
    """The original, the choice and its reason. A time that no model can give is infinite."""
    question = _question(tasks)
    if not question:
        as_it_ran = Candidate(tasks.library, tasks.device)
        return as_it_ran, as_it_ran, _NO_SHAPE
    candidates, reason = forecast(question)
    (chosen,) = (each for each in candidates if each.is_chosen)
    is_tiny = question.operation.volume_of(question.values) * question.batch <= _TINY_VOLUME
    if math.isinf(chosen.seconds) and not (is_tiny and chosen.device == "host"):
        reason += "; with no prediction, its time is the one measured"
    original, chosen = (
        replace(each, seconds=math.inf) if is_tiny and each.device == "host" else each
        for each in (candidates[0], chosen)
    )
    return original, chosen, reason


def _step(row: Row, *, is_own_machine: bool) -> _Step:
    tasks, calls = row.tasks, row.counts.calls
    measured = row.counts.nanoseconds / 1e9 / calls

    def best_known(candidate: Candidate) -> Candidate:
        """A measurement is better than any model."""
        is_as_it_ran = (candidate.library, candidate.device) == (tasks.library, tasks.device)
        takes_measured = (is_as_it_ran and is_own_machine) or math.isinf(candidate.seconds)
        return replace(candidate, seconds=measured) if takes_measured else candidate

    original, chosen, reason = _decided(tasks)
    if not is_own_machine:
        reason = reason.replace("; run: coala calibrate", "")
    return _Step(tasks, calls, measured, best_known(original), best_known(chosen), reason)


def _saving(step: _Step, policy: str) -> float:
    """Of one call, in the original's seconds, as the runtime counts it."""
    original, chosen = step.original, step.chosen
    if policy == "energy" and 0 < original.joules < math.inf:
        return original.seconds * (1 - chosen.joules / original.joules)
    return original.seconds - chosen.seconds


def _with_opening(steps: list[_Step], policy: str) -> tuple[list[_Step], float]:
    """For one process's steps on one library and device: those as they would be once opening is
    counted, and the seconds that the program would wait for it.

    A trace has no order, so each shape's calls are taken to be spread evenly over the run.
    """
    least: dict[str, float] = defaultdict(lambda: math.inf)
    for step in steps:
        least[step.tasks.operation] = min(least[step.tasks.operation], step.chosen.opening)
    # A library is opened once for all operations. What a shape takes beyond that is its plan.
    opening = max(least.values())
    plannings = [step.chosen.opening - least[step.tasks.operation] for step in steps]
    # Where a user's policy has failed, fastest has chosen.
    if policy not in OBJECTIVES and not any(" has failed; " in step.reason for step in steps):
        return steps, opening + sum(plannings)

    def share_at_home(price: float, some: list[_Step]) -> float:
        """Savings have to add up to the price, and then the host goes on while it is paid."""
        saved = sum(step.calls * _saving(step, policy) for step in some)
        on_original = sum(step.calls * step.original.seconds for step in some)
        return min(price / saved + price / on_original, 1) if saved > 0 else float(price > 0)

    is_at_once = any(_saving(step, policy) > step.chosen.opening for step in steps)
    waiting, result = opening * is_at_once, []
    closed = 0 if is_at_once else share_at_home(opening, steps)
    for step, planning in zip(steps, plannings, strict=True):
        plans_at_once = _saving(step, policy) > planning
        share = min(closed + (0 if plans_at_once else share_at_home(planning, [step])), 1)
        stay = min(math.ceil(step.calls * share), step.calls)  # The product may round up.
        waiting += planning * (plans_at_once and stay < step.calls)
        reason = _UNREPAID.format(step.chosen.title)
        result += [
            replace(step, calls=step.calls - stay),
            replace(step, calls=stay, chosen=step.original, reason=reason),
        ]
    return result, waiting


def _steps_and_waiting(
    trace: Iterable[Row], policy: str, *, is_own_machine: bool
) -> tuple[list[_Step], float]:
    steps, waiting = [], 0.0
    elsewhere: dict[tuple[int, str], list[_Step]] = defaultdict(list)
    for row in trace:
        if not row.counts.calls:  # a further share of calls that were split
            continue
        step = _step(row, is_own_machine=is_own_machine)
        if step.chosen == step.original:
            steps.append(step)
        else:
            elsewhere[row.process, step.chosen.title].append(step)
    for group in elsewhere.values():
        opened, seconds = _with_opening(group, policy)
        steps += [step for step in opened if step.calls]
        waiting += seconds
    return steps, waiting


def _rows_of(steps: list[_Step]) -> list[ReplayRow]:
    """The longest first."""
    alike: dict[tuple[str, ...], list[_Step]] = defaultdict(list)
    for step in steps:
        tasks, chosen = step.tasks, step.chosen
        alike[tasks.operation, tasks.site, chosen.library, chosen.device, step.reason].append(step)
    rows = [
        ReplayRow(
            operation=operation,
            site=site,
            library=library,
            device=device,
            calls=sum(step.calls for step in some),
            seconds=sum(step.calls * step.chosen.seconds for step in some),
            measured_seconds=sum(step.calls * step.measured for step in some),
            reason=reason,
        )
        for (operation, site, library, device, reason), some in alike.items()
    ]
    return sorted(rows, key=lambda row: -row["seconds"])


@dataclass(frozen=True, repr=False)
class Replay:
    """Prints as a table."""

    is_predicted: bool
    policy: str
    machine: str
    rows: list[ReplayRow]
    measured_seconds: float
    seconds: float
    """With the waiting for libraries and devices to open."""
    opening_seconds: float
    seconds_on_original: float
    notes: list[str]

    @classmethod
    def of(cls, trace: Iterable[Row], policy: str | None, profile: str | None) -> Self:
        machine, is_own_machine, notes = _take_up(profile)
        name, function = resolved(policy)
        put_in_force(f"frozen:{name.removeprefix('frozen:')}", function)
        _decided.cache_clear()
        steps, opening = _steps_and_waiting(trace, name, is_own_machine=is_own_machine)
        return cls(
            is_predicted=True,
            policy=name,
            machine=machine,
            rows=_rows_of(steps),
            measured_seconds=sum(step.calls * step.measured for step in steps),
            seconds=opening + sum(step.calls * step.chosen.seconds for step in steps),
            opening_seconds=opening,
            seconds_on_original=sum(step.calls * step.original.seconds for step in steps),
            notes=[*notes, _ASSUMPTIONS] if steps else ["The trace holds no call."],
        )

    def __repr__(self) -> str:
        headings = ["operation", "site", "library", "device"]
        headings += [">calls", ">predicted", ">measured", "reason"]
        lines = [
            [
                *(row["operation"], row["site"], row["library"], row["device"], str(row["calls"])),
                *(duration(row["seconds"]), duration(row["measured_seconds"]), row["reason"]),
            ]
            for row in self.rows
        ]
        totals = [
            ["predicted", duration(self.seconds)],
            ["  of that, waiting for openings and plans", duration(self.opening_seconds)],
            ["predicted on the program's own libraries", duration(self.seconds_on_original)],
            ["measured in the trace", duration(self.measured_seconds)],
        ]
        tables = [table(headings, lines), table(["all calls", ">time"], totals)] * bool(lines)
        head = f"Predicted, not measured: the policy {self.policy} on {self.machine}"
        head, *notes = map(printable, (head, *self.notes))
        return "\n\n".join([head, *tables, "\n".join(notes)])


def _profile_named(name: str) -> Path:
    """A file, or else a profile that comes with the package."""
    if (path := Path(name)).is_file():
        return path
    shipped = {each.stem.lower(): each for each in sorted(_SHIPPED.glob("*.profile"))}
    if found := shipped.get(name.strip().lower().removesuffix(".profile")):
        return found
    raise Error(
        f"{name!r} is neither a file nor a profile that comes with COALA."
        f" Those are: {', '.join(shipped) or 'none'}"
    )


def _take_up(name: str | None) -> tuple[str, bool, list[str]]:
    """The profile's machine, whether that is this one, and notes on it."""
    runtime = _runtime.library()
    own = _runtime.text(runtime.coala_machine())
    if name is None:
        if problem := _runtime.profile_in_use()[1]:
            raise Error(f"{problem}, or name another machine's with --profile")
        return own, True, []
    path = _profile_named(name)
    try:
        profile = _profile.load(path)
    except Error as error:
        raise Error(
            str(error).replace("is damaged; run: coala calibrate", "is no profile, or is damaged")
        ) from None
    if problem := _runtime.text(runtime.coala_profile_adopt(os.fsencode(path.resolve()))):
        raise Error(f"{path}: {problem.partition(';')[0]}")
    devices = "".join(f", and {bus.device} is {bus.description}" for bus in profile.buses)
    note = f"In that profile the host's thread limit is {profile.threads}{devices}."
    return profile.machine, profile.machine == own, [note]
