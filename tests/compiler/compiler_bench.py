"""A folder in which a test writes, builds and runs small programs."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from coala.passes.clang import find_clang

Result = subprocess.CompletedProcess[str]

# Squares [[1, 2], [3, 4]] on line 5, and prints SQUARE.
PROGRAM = r"""#include <cblas.h>
#include <stdio.h>
int main(void) {
    double a[] = {1, 2, 3, 4}, c[4] = {0};
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 2, 2, 2, 1, a, 2, a, 2, 0, c, 2);
    printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);
}
"""
SQUARE = "7 10 15 22\n"


@dataclass(frozen=True)
class Probe:
    symbol: str
    where: str
    library: str
    """The file that holds the site's original."""
    runtime: str


@dataclass(frozen=True)
class Run:
    output: str
    events: list[list[str]]
    """What the recording runtime printed."""

    @property
    def probes(self) -> list[Probe]:
        return [Probe(*fields) for kind, *fields in self.events if kind == "probe"]

    @property
    def sites(self) -> list[tuple[str, str]]:
        return [(probe.symbol, probe.where) for probe in self.probes]

    def sizes(self, event: str) -> list[int]:
        """The bytes of each block that the pool had to `allocate`, `deallocate` or `decline`."""
        return sorted(int(fields[0]) for kind, *fields in self.events if kind == event)

    @property
    def pooled(self) -> list[int]:
        """The sizes of the pool's blocks, all of which must have come back."""
        assert self.sizes("allocate") == self.sizes("deallocate")
        return self.sizes("allocate")


@dataclass(frozen=True)
class Bench:
    folder: Path
    recorder: Path

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def attempt(self, *command: str | Path, stdin: str = "", **variables: str) -> Result:
        return subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | {"COALA_HOME": str(self.folder / "home")} | variables,
            input=stdin,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=120,
        )

    def succeed(self, *command: str | Path, stdin: str = "", **variables: str) -> Result:
        result = self.attempt(*command, stdin=stdin, **variables)
        assert result.returncode == 0, result.stderr
        return result

    def cc(self, *arguments: str, stdin: str = "") -> str:
        """Builds, and expects to hear nothing on stderr."""
        result = self.succeed(script("coala-cc"), *arguments, stdin=stdin)
        assert result.stderr == ""
        return result.stdout

    def clang(self, *arguments: str) -> Result:
        return self.attempt(*find_clang(), *arguments)

    def run(self, program: str = "./a.out", stdin: str = "", **variables: str) -> Run:
        """Runs a program under the recording runtime, or under none if LD_PRELOAD is given."""
        result = self.succeed(
            program, stdin=stdin, **{"LD_PRELOAD": str(self.recorder)} | variables
        )
        return Run(result.stdout, [line.split("\t") for line in result.stderr.splitlines()])


def script(name: str) -> Path:
    return Path(sys.executable).with_name(name)
