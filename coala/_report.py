"""The report: what ran where, and why."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import add
from pathlib import Path
from typing import Self, TypedDict

from ._tables import amount, duration, printable, table
from ._trace import Counts, Row, read, read_notes

NO_CALLS = (
    "No call was intercepted. The program called none of COALA's operations, or only from code"
    " that COALA does not reach, such as a statically linked BLAS."
)
_ALL_ON_HOST = "Every call stayed on the host, for the reasons given."


class ReportRow(TypedDict):
    operation: str
    site: str
    library: str
    device: str
    calls: int
    seconds: float
    transfer_seconds: float
    bytes_to_device: int
    bytes_to_host: int
    reason: str


@dataclass(frozen=True, repr=False)
class Report:
    """Prints as a table."""

    rows: list[ReportRow]
    """One for each site, routine and reason, the most time first."""
    notes: list[str]

    @classmethod
    def _of(cls, trace: Iterable[Row], notes: Iterable[str] = ()) -> Self:
        totals: dict[tuple[str, ...], Counts] = {}
        for row in trace:
            key = row.tasks[:-1]  # all but the shape
            totals[key] = (
                Counts(*map(add, totals[key], row.counts)) if key in totals else row.counts
            )
        rows = [
            ReportRow(
                operation=operation,
                site=site,
                library=library,
                device=device,
                calls=counts.calls,
                seconds=counts.nanoseconds / 1e9,
                transfer_seconds=counts.transfer_nanoseconds / 1e9,
                bytes_to_device=counts.bytes_to_device,
                bytes_to_host=counts.bytes_to_host,
                reason=reason,
            )
            for (operation, site, library, device, reason), counts in totals.items()
            if any(counts)
        ]
        rows.sort(key=lambda row: -row["seconds"])
        is_on_host = all(row["device"] == "host" for row in rows)
        return cls(rows, [*[_ALL_ON_HOST if rows else NO_CALLS] * is_on_host, *notes])

    def __repr__(self) -> str:
        headings = ["operation", "site", "library", "device", ">calls", ">time", ">moving"]
        headings += [">to device", ">to host", "reason"]
        lines = [
            [
                *(row["operation"], row["site"], row["library"], row["device"]),
                str(row["calls"]),
                duration(row["seconds"]),
                duration(row["transfer_seconds"]),
                amount(row["bytes_to_device"], "B"),
                amount(row["bytes_to_host"], "B"),
                row["reason"],
            ]
            for row in self.rows
        ]
        notes = list(map(printable, self.notes))
        return "\n".join(([table(headings, lines)] if lines else []) + notes)


def report_of(trace: Path, offset: int = 0) -> Report:
    return Report._of(read(trace, offset), read_notes(trace, offset))
