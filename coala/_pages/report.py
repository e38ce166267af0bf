"""The page of `coala report --html`."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from pathlib import Path

from .. import _trace
from .._report import NO_CALLS
from .._tables import amount
from .document import document
from .markup import (
    Content,
    Figure,
    Markup,
    counted,
    duration,
    percent,
    search_box,
    section,
    table,
    tag,
    tiles,
)
from .plots import Axis, Bar, Segment, Series, bars, key, legend, palette, plot
from .timeline import Timeline, draw, timeline_of
from .totals import Line, Totals, grouped

_MOST_BARS = 10
_MOST_MISSES = 6
_MOST_REASONS, _MOST_SITES_OF_REASON = 30, 10
_MOST_LINES = 10_000

# By a part of the reason: what the user can do, or else what it means.
_ADVICE = {
    "has failed;": "Your policy's traceback is on the program's standard error.",
    "energy is not weighed": "Give the host's watts in COALA_WATTS.",
    "an operand cannot stay": "Its operands would be sent with every call. See: coala info",
    "no profile": "Measure this machine: coala calibrate",
    "profile is damaged": "Measure this machine again: coala calibrate",
    "since calibration": "Measure this machine again: coala calibrate",
    "too small": "Choosing would take as long as the call. Fewer, larger calls could gain.",
    "for it to open": "It opens once such calls have lost as much time as opening takes.",
    "for a plan": "It is planned once the shape has recurred often enough.",
    "repay its upload": "It moves there once an operand has stayed the same for long enough.",
    "forked": "Start workers with spawn, or before the first large call.",
    "predicted to finish first": "For each candidate's cost, see: coala explain",
}

_Colours = dict[str, str]


def _sum(lines: Iterable[Line], name: str) -> int:
    return sum(map(attrgetter(name), lines))


def _time(nanoseconds: float) -> str:
    return duration(nanoseconds / 1e9)


def _gain(nanoseconds: int) -> str:
    return "\N{MINUS SIGN}" * (nanoseconds < 0) + _time(abs(nanoseconds))


def _factor(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 10 else 0}f}"


def _site_label(site: str, operation: str) -> Markup:
    """Where there is too little room, the folder gives way first."""
    folder, slash, name = site.rpartition("/")
    parts = [tag("span.folder", tag("bdi", folder)), tag("span.file", slash, name)]
    return tag("span.site", tag("b", operation), parts, title=site)


def _whole_site(site: str) -> Content:
    folder, slash, name = site.rpartition("/")
    return (tag("span.folder", folder, slash), tag("span.file", name)) if slash else site


def _by_site(lines: list[Line], weight: str, bar: Callable[[Content, list[Line]], Bar]) -> Markup:
    """The heaviest few, and then the rest as one."""
    sites = grouped(lines, lambda line: (line.site, line.operation), attrgetter(weight))
    shown = len(sites) if len(sites) <= _MOST_BARS + 1 else _MOST_BARS
    label = tag("span.rest", counted(len(sites) - shown, "other site"))
    rest = [line for _, own in sites[shown:] for line in own]
    rows = [bar(_site_label(*site), own) for site, own in sites[:shown]]
    return bars(rows, bar(label, rest) if rest else None)


def _by_place(lines: list[Line], name: str, colours: _Colours) -> list[Segment]:
    times = dict.fromkeys(colours, 0)
    for line in lines:
        times[line.place] += getattr(line, name)
    return [Segment(time, colours[each], f"{each}: {_time(time)}") for each, time in times.items()]


def _colours_of(lines: Iterable[Line], colours: _Colours) -> list[tuple[str, str]]:
    places = {line.place for line in lines}
    return [(place, colour) for place, colour in colours.items() if place in places]


def _headline(lines: list[Line]) -> Markup:
    waited, calls = _sum(lines, "waited"), _sum(lines, "calls")
    away = [line for line in lines if line.device != "host"]
    moved = _sum(lines, "bytes_to_device") + _sum(lines, "bytes_to_host")
    original = _sum(lines, "on_original")
    return tiles(
        ("Time in calls", _time(waited), counted(calls, "call")),
        (
            "On devices",
            percent(_sum(away, "waited") / (waited or 1)),
            f"of that time, in {counted(_sum(away, 'calls'), 'call')}"
            if away
            else "every call stayed on the host",
        ),
        (
            "Data moved",
            amount(moved, "B") if moved else "None",
            f"in {_time(_sum(lines, 'transfer'))}" if moved else "no call needed a transfer",
        ),
        (
            "Time saved, predicted",
            _gain(_sum(lines, "saved")) if original else "None",
            f"of {_time(original)} on the original"
            if original
            else "no call moved on a prediction",
        ),
    )


def _where_time_went(lines: list[Line], colours: _Colours) -> Markup:
    def bar(label: Content, own: list[Line], name: str = "waited") -> Bar:
        track = _by_place(own, name, colours)
        return Bar(label, [track], _time(_sum(own, name)), counted(_sum(own, "calls"), "call"))

    places = grouped(lines, lambda line: line.place, attrgetter("time"))
    return section(
        "time",
        "Where the time went",
        "Measured from each call to its return, transfers included.",
        tag("h3", "By library"),
        bars([bar(key(place, colours[place]), own, "time") for place, own in places]),
        tag("h3", "By site"),
        _by_site(lines, "waited", bar),
    )


def _when(timeline: Timeline) -> Markup:
    lead = "No call was timed."
    if timeline.lanes:
        lead = (
            "From the program's start to its last call, over all threads and processes. In the"
            " gaps, the program did other work."
        )
    if timeline.pauses:
        left_out = _time(sum(gap for _, gap in timeline.pauses))
        lead += f" At the dashed lines, {left_out} between runs is left out."
    return section("timeline", "When each device was busy", lead, timeline.lanes and draw(timeline))


def _transfers(lines: list[Line]) -> Markup:
    def bar(label: Content, own: list[Line]) -> Bar:
        time = _sum(own, "time")
        moving = min(_sum(own, "transfer"), time)
        track = [
            Segment(moving, "transfers", f"moving data: {_time(moving)}"),
            Segment(time - moving, "tasks", f"computing: {_time(time - moving)}"),
        ]
        up, down = (amount(_sum(own, name), "B") for name in ("bytes_to_device", "bytes_to_host"))
        return Bar(label, [track], percent(moving / time), f"↑ {up}  ↓ {down}")

    title = "Transfer against compute"
    if not (away := [line for line in lines if line.device != "host" and line.time]):
        return section("transfers", title, "COALA ran no call on a device.")
    share = min(1, _sum(away, "transfer") / _sum(away, "time"))
    return section(
        "transfers",
        title,
        f"Data was on its way during {percent(share)} of the time on devices. A device may compute"
        " meanwhile, so that is the most that a faster bus could save.",
        _by_site(away, "time", bar),
        legend([("moving data", "transfers"), ("computing", "tasks")]),
    )


def _each(row: _trace.Row) -> tuple[float, float]:
    """The predicted and the measured seconds of one call."""
    counts = row.counts
    return (
        counts.predicted_nanoseconds / counts.calls / 1e9,
        counts.nanoseconds / counts.calls / 1e9,
    )


def _sizes(shape: str) -> str:
    """A shape without its options, which are letters, and without our own flags."""
    pairs = (word.partition("=") for word in shape.split())
    flags = "reads_output", "stacked", "transposed", "discarded"
    sizes = (f"{name}={size}" for name, _, size in pairs if size.isdigit() and name not in flags)
    return " ".join(sizes) or "various shapes"


def _predictions(totals: Totals, colours: _Colours) -> Markup:
    title = "Predicted against measured"
    if not totals.compared:
        lead = "Nothing was predicted. That takes a profile, a policy that uses it, and a call"
        return section("predictions", title, f"{lead} that is large enough for a choice.")

    def hint(row: _trace.Row) -> str:
        predicted, measured = map(duration, _each(row))
        task = f"{row.tasks.operation} {_sizes(row.tasks.shape)} at {row.tasks.site}"
        return f"{task}: {predicted} predicted, {measured} measured"

    def miss(row: _trace.Row) -> list[Content]:
        tasks = row.tasks
        task = _site_label(tasks.site, tasks.operation), tag("small", _sizes(tasks.shape))
        return [task, f"{row.counts.calls:,}", *map(duration, _each(row))]

    by_place: dict[str, list[_trace.Row]] = {}
    for row in totals.compared:
        by_place.setdefault(f"{row.tasks.library} on {row.tasks.device}", []).append(row)
    series = [
        Series(colours[place], [*map(_each, rows)], [*map(hint, rows)])
        for place, rows in by_place.items()
    ]
    misses = sorted(
        totals.compared,
        key=lambda row: -abs(row.counts.nanoseconds - row.counts.predicted_nanoseconds),
    )
    lead = (
        "Half of the time went to calls that were within a factor of"
        f" {_factor(totals.median_error())} of their prediction. A dot is the mean call of one site"
        " and shape, and the band reaches from half to double."
    )
    if totals.predicted_rows > len(totals.compared):
        lead += f" These are the {len(totals.compared)} longest of {totals.predicted_rows:,}."
    figure = [
        plot(Axis("predicted", duration), Axis("measured", duration), series, compares=True),
        legend((place, colour) for place, colour in colours.items() if place in by_place),
    ]
    headings = ["the largest misses", ">calls", ">predicted", ">measured"]
    worst = tag("div.misses", table(headings, map(miss, misses[:_MOST_MISSES])))
    return section("predictions", title, lead, tag("div.pair", tag("figure", figure), worst))


def _savings(lines: list[Line], timeline: Timeline, colours: _Colours) -> Markup:
    def bar(label: Content, own: list[Line]) -> Bar:
        before, after = _sum(own, "on_original"), _sum(own, "instead")
        original = Segment(before, "original", f"the original, predicted: {_time(before)}")
        shorter, longer = sorted([before, after])
        remark = f"{_factor(longer / (shorter or 1))}× as {'slow' if after > before else 'fast'}"
        tracks = [[original], _by_place(own, "instead", colours)]
        return Bar(label, tracks, _gain(before - after), remark)

    title = "Time saved, predicted"
    if not (moved := [line for line in lines if line.on_original]):
        lead = "No call was taken from the program's own library on the strength of a prediction."
        return section("savings", title, lead)
    lead = (
        "For the calls that were taken from the program's own library: its predicted time, less"
        " the time measured. It did not run them, so this is only as good as the prediction."
    )
    if opening := timeline.total("openings"):
        lead += f" Against it stands {_time(opening)} of waiting for libraries and devices to open."
    return section(
        "savings",
        title,
        lead,
        _by_site(moved, "saved", bar),
        legend([("the original, predicted", "original"), *_colours_of(moved, colours)]),
    )


def _reason(reason: str, lines: list[Line], colours: _Colours, *, is_open: bool) -> Markup:
    sites = len({(line.site, line.operation) for line in lines})
    advice = next((text for part, text in _ADVICE.items() if part in reason), "")
    counts = f"{counted(_sum(lines, 'calls'), 'call')} at {counted(sites, 'site')}"
    rows: list[list[Content]] = [
        [
            _site_label(line.site, line.operation),
            key(line.library, colours[line.place]),
            *(f"{line.calls:,}", _time(line.time)),
        ]
        for line in lines[:_MOST_SITES_OF_REASON]
    ]
    rest = len(lines) - len(rows)
    return tag(
        "details",
        tag(
            "summary",
            tag("span.what", reason, tag("small", advice)),
            tag("span.figure", _time(_sum(lines, "time"))),
            tag("span.remark", counts),
        ),
        table(["site", "library", ">calls", ">time"], rows),
        [tag("p.note", f"{rest:,} more are in the table below.")] * bool(rest),
        open="" if is_open else None,
    )


def _reasons(lines: list[Line], colours: _Colours) -> Markup:
    on_host = (line for line in lines if line.device == "host")
    reasons = grouped(on_host, lambda line: line.reason, attrgetter("time"))
    lead = "The costliest reason comes first." if reasons else "None did."
    if len(reasons) > _MOST_REASONS:
        lead += f" These are {_MOST_REASONS} of {len(reasons):,}."
    items = (
        _reason(reason, own, colours, is_open=index == 0)
        for index, (reason, own) in enumerate(reasons[:_MOST_REASONS])
    )
    return section("reasons", "Why calls stayed on the host", lead, items)


def _all_lines(lines: list[Line], colours: _Colours) -> Markup:
    def figure(value: int, spelling: Callable[[int], str]) -> Figure:
        return Figure(spelling(value), value)

    def cells(line: Line) -> list[Content | Figure]:
        return [
            *(line.operation, _whole_site(line.site), key(line.place, colours[line.place])),
            figure(line.calls, "{:,}".format),
            figure(line.time, _time),
            figure(line.transfer, _time),
            figure(line.bytes_to_device + line.bytes_to_host, lambda count: amount(count, "B")),
            figure(line.saved, _gain),
            line.reason,
        ]

    lead = "One row for each site, routine and reason. The time saved is predicted."
    if len(lines) > _MOST_LINES:
        lead += f" These are the {_MOST_LINES:,} longest of {len(lines):,}; --json gives them all."
    headings = ["operation", "site", "library", ">calls", ">time", ">moving", ">moved", ">saved"]
    return section(
        "rows",
        "Every site",
        lead,
        search_box("Filter by site, operation, library or reason"),
        table([*headings, "reason"], map(cells, lines[:_MOST_LINES])),
    )


def report_page(trace: Path) -> str:
    totals = Totals.of(_trace.read(trace))
    notes = [tag("p", note) for note in _trace.read_notes(trace)]
    left = [section("left", "What was left alone", "The shim did not know it.", notes)] * bool(
        notes
    )
    if not (lines := totals.lines):
        cause, _, explanation = NO_CALLS.partition(". ")
        return document("report", trace.name, "0 calls", section("empty", cause, explanation), left)
    timeline = timeline_of(lambda: _trace.read_timeline(trace))
    colours = palette(place for place, _ in grouped(lines, lambda x: x.place, attrgetter("time")))
    sites = len({(line.site, line.operation) for line in lines})
    subtitle = f"{counted(sites, 'site')} in {counted(len(totals.processes), 'process')}"
    return document(
        "report",
        trace.name,
        subtitle + f", over {_time(timeline.length)}" * bool(timeline.length),
        _headline(lines),
        _where_time_went(lines, colours),
        _when(timeline),
        _transfers(lines),
        _predictions(totals, colours),
        _savings(lines, timeline, colours),
        _reasons(lines, colours),
        left,
        _all_lines(lines, colours),
    )
