"""`coala info`: this machine's devices, libraries and profile, and how to get what is missing."""

from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from . import _profile, _runtime
from ._errors import Error
from ._survey import survey
from ._tables import amount, duration, table
from .policies.names import policy_names


def describe_profile(profile: _profile.Profile) -> str:
    headings = ["operation", "library", "device", ">samples", ">peak", ">to open"]
    models = [
        [
            model.operation,
            model.library + (" (system)" if model.is_original else ""),
            model.device,
            str(len(model.samples)),
            amount(max(sample.flops / sample.seconds for sample in model.samples), "flop/s"),
            duration(0 if model.is_original else model.cold_seconds),
            f"{model.held_out_r2:.3f}",
            f"{model.held_out_error:.1%}",
        ]
        for model in profile.models
    ]
    parts = [table([*headings, ">held-out R2", ">median error"], models)]
    buses = [
        [
            bus.device,
            duration(bus.points[0].seconds_to_device),
            amount(bus.points[-1].bytes / bus.points[-1].seconds_to_device, "B/s"),
            amount(bus.points[-1].bytes / bus.points[-1].seconds_to_host, "B/s"),
        ]
        for bus in profile.buses
    ]
    if buses:
        parts.append(table(["bus", ">latency", ">to device", ">to host"], buses))
    return "\n\n".join(parts)


def _profile_state() -> tuple[str, str, _profile.Profile | None]:
    path, problem = _runtime.profile_in_use()
    if problem:
        return path, problem, None
    try:
        return path, "", _profile.load(Path(path))
    except Error as error:
        return path, str(error), None


def facts() -> dict[str, Any]:
    """What `--json` prints."""
    path, problem, profile = _profile_state()
    places = survey()
    devices = {"host": _runtime.text(_runtime.library().coala_machine())} | {
        place.device: place.description
        for place in places
        if place.device != "host" and place.description
    }
    libraries = ("library", "device", "description", "file", "problem", "advice")
    routines = ("operation", "library", "device", "held_out_r2")
    return {
        "version": version("coala-alloc"),
        "threads": _runtime.library().coala_thread_limit(),
        "policies": policy_names(),
        "devices": [{"device": name, "description": text} for name, text in devices.items()],
        "libraries": [{key: asdict(place)[key] or None for key in libraries} for place in places],
        "profile": {
            "path": path or None,
            "problem": problem or None,
            "created": profile and profile.created,
            "threads": profile and profile.threads,
            "routines": [
                {key: getattr(model, key) for key in routines}
                for model in (profile.models if profile else [])
            ],
        },
    }


def describe() -> str:
    found = facts()
    devices = [[device["device"], device["description"]] for device in found["devices"]]
    libraries = [
        [
            library["library"],
            library["device"],
            ": ".join(filter(None, ("missing", library["problem"], library["advice"])))
            if library["problem"]
            else library["file"],
        ]
        for library in found["libraries"]
    ]
    parts = [
        f"COALA {found['version']}, {found['threads']} threads\n"
        f"Policies: {', '.join(found['policies'])}",
        table(["device", ""], devices),
        table(["library", "device", ""], libraries),
    ]
    path, problem, profile = _profile_state()
    if profile:
        parts.append(f"Profile: {path}, made {profile.created} with {profile.threads} threads")
        parts.append(describe_profile(profile))
    else:
        parts.append(f"Calls stay on the host under the default policy: {problem}")
    return "\n\n".join(parts)
