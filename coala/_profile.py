"""Profiles, as docs/formats.md describes them. runtime/profile.c reads what is written here."""

import json
import os
import struct
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from ._errors import Error
from .policies.network import Network

MAGIC = b"COALAPRF"
VERSION = 1
MOST_BYTES = 256 << 20

_HEADER = struct.Struct("<8sIIQ")  # magic, version, bytes of records, their hash


class BusPoint(NamedTuple):
    """Seconds for so many bytes: through the ring, from and to pinned memory, and to pin them."""

    bytes: float
    ring_to_device: float
    ring_to_host: float
    direct_to_device: float
    direct_to_host: float
    pinning: float


@dataclass(frozen=True)
class Bus:
    device: str
    description: str
    memory_bytes: int
    points: list[BusPoint]


class Sample(NamedTuple):
    values: list[int]
    """The operation's sizes, then its options."""
    flops: float
    seconds: float
    """Without transfers."""


@dataclass(frozen=True)
class Model:
    """One routine's samples, and what was learnt from them."""

    operation: str
    library: str
    device: str
    build: str
    is_original: bool
    """It is the system's BLAS, which COALA runs only for programs that call it."""
    peak: float
    cold_seconds: float
    first_seconds: float
    network: Network
    held_out_r2: float
    held_out_error: float
    """The median relative error of the predicted time."""
    samples: list[Sample]


@dataclass(frozen=True)
class Profile:
    machine: str
    threads: int
    created: str
    buses: list[Bus]
    models: list[Model]


def _fnv1a(data: bytes) -> int:
    value = 0xCBF29CE484222325
    for byte in data:
        value = (value ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
    return value


def _record(fields: Sequence[str], numbers: Sequence[float] = ()) -> bytes:
    text = b"".join(os.fsencode(field) + b"\0" for field in fields)
    text += bytes(-len(text) % 4)
    return struct.pack(f"<II{len(text)}s{len(numbers)}f", len(text), len(numbers), text, *numbers)


def encode(profile: Profile) -> bytes:
    records = _record(["machine", profile.machine])
    for bus in profile.buses:
        numbers = [number for point in bus.points for number in point]
        records += _record(["bus", bus.device, bus.description], [bus.memory_bytes, *numbers])
    for model in profile.models:
        kind = "original" if model.is_original else "routine"
        records += _record(
            [kind, model.operation, model.library, model.device, model.build],
            [model.peak, model.cold_seconds, model.first_seconds, *model.network.numbers()],
        )
    header = _HEADER.pack(MAGIC, VERSION, len(records), _fnv1a(records))
    return header + records + json.dumps(asdict(profile), separators=(",", ":")).encode()


def save(profile: Profile, path: Path) -> None:
    """Whoever reads the path meets the old profile or the new one, whole."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            file.write(encode(profile))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def load(path: Path) -> Profile:
    if path.stat().st_size > MOST_BYTES:
        raise Error(f"{path} is over {MOST_BYTES >> 20} MiB, which no profile is")
    data = path.read_bytes()
    try:
        magic, version, record_bytes, _ = _HEADER.unpack_from(data)
        if magic == MAGIC and version > VERSION:
            raise Error(f"{path} has version {version}, and this COALA reads up to {VERSION}")
        fields = json.loads(data[_HEADER.size + record_bytes :])
        fields["buses"] = [
            Bus(**bus | {"points": [BusPoint(*point) for point in bus["points"]]})
            for bus in fields["buses"]
        ]
        for model in fields["models"]:
            model["network"] = Network(**model["network"])
            model["samples"] = [Sample(*sample) for sample in model["samples"]]
        return Profile(**fields | {"models": [Model(**model) for model in fields["models"]]})
    except (struct.error, ValueError, KeyError, TypeError) as error:
        raise Error(f"{path} is damaged; run: coala calibrate") from error
