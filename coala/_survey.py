"""Finds out which libraries run on which devices here. It opens them all, which takes a second."""

import ctypes
import os
from dataclasses import dataclass

from . import _runtime
from ._runtime import text

# What `-lblas` and `-lopenblas` lead to.
_SYSTEM_BLAS_FILES = ("libblas.so.3", "libopenblas.so.0")


@dataclass(frozen=True)
class Place:
    """A library on a device."""

    library: str
    device: str
    description: str
    """Of the device, or of the build of a BLAS on the host."""
    file: str
    is_cpu: bool
    memory_bytes: int = 0
    is_original: bool = False
    """It is the system's BLAS, which COALA runs only for programs that call it."""
    problem: str = ""
    advice: str = ""

    @property
    def title(self) -> str:
        return f"{self.library}{' (system)' * self.is_original} on {self.device}"


def _identify(file: str) -> tuple[str, str]:
    """The name and build of a BLAS; empty if the file is none."""
    name, build = ctypes.c_char_p(), ctypes.c_char_p()
    _runtime.library().coala_identify_blas(
        os.fsencode(file), ctypes.byref(name), ctypes.byref(build)
    )
    return text(name.value), text(build.value)


def survey() -> list[Place]:
    places: list[Place] = []

    def add(
        library: bytes,
        device: bytes,
        description: bytes | None,
        file: bytes | None,
        is_cpu: bool,
        memory_bytes: int,
        problem: bytes | None,
        advice: bytes | None,
    ) -> None:
        build = _identify(text(file))[1] if device == b"host" and file else ""
        places.append(
            Place(
                *(text(library), text(device), build or text(description), text(file), is_cpu),
                memory_bytes=memory_bytes,
                problem=text(problem),
                advice=text(advice),
            )
        )

    _runtime.library().coala_survey(_runtime.SurveyHandler(add))
    for file in _SYSTEM_BLAS_FILES:
        name, build = _identify(file)
        if build and all(place.description != build for place in places):
            places.append(Place(name, "host", build, file, is_cpu=True, is_original=True))
    return sorted(places, key=lambda place: (place.device != "host", place.device))
