"""One module for each command, whose `main` reads its options and imports only what it needs."""

from __future__ import annotations

import argparse

from .._errors import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


POLICIES = (
    "fastest (the default), throughput, energy, frozen, host, prefer:LIBRARY, FILE.py:FUNCTION,"
    " or a plug-in's path"
)


class UsageError(Error):
    _exit_status = 2


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See: {self.prog} --help")


def print_json(value: object) -> None:
    import json

    print(json.dumps(value, indent=2))
