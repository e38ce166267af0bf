"""Build time: whole projects against plain clang, and how the passes grow with a file.

    python benchmarks/building.py project growth templates
    python benchmarks/building.py folder --project DIR 'make CC="$CC"'

A command finds the compiler in CC and CXX, and in OMPI_CC and OMPI_CXX for mpicc. It runs in a copy
of the folder. Times are CPU seconds; each is the least of --repeats interleaved runs.
"""

import argparse
import os
import resource
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import sources

from coala.passes import ir
from coala.passes.clang import find_clang
from coala.passes.request import Lifting, Request
from coala.passes.transform import transform

MAKE = 'make CC="$CC" CXX="$CXX"'
OURS = str(Path(sys.executable).with_name("coala-cc"))
COMPILERS = {
    "clang": (find_clang(), [*find_clang(), "--driver-mode=g++"]),
    "coala": ([OURS], [OURS.removesuffix("cc") + "c++"]),
}


def cpu_seconds(work, *arguments, **keywords):
    def used():
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    before = used()
    work(*arguments, **keywords)
    return used() - before


def build(source, command, cc, cxx):
    variables = {"CC": shlex.join(cc), "CXX": shlex.join(cxx)}
    variables |= {f"OMPI_{name}": value for name, value in variables.items()}
    # Without its bytecode, an editable install would compile the passes for each file.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}

    def run(folder):
        result = subprocess.run(
            command, shell=True, cwd=folder, env=environment | variables, capture_output=True
        )
        if result.returncode:
            sys.exit(f"{command} failed with {cc[0]}:\n{os.fsdecode(result.stderr[-2000:])}")

    with TemporaryDirectory() as scratch:
        folder = shutil.copytree(source, Path(scratch, "project"), symlinks=True)
        seconds = cpu_seconds(run, folder)
        objects = [path.read_bytes() for path in folder.rglob("*.o")]
    return seconds, len(objects), sum(b"coala_" in code for code in objects)


def compare(title, source, command, repeats):
    runs = [[build(source, command, *c) for c in COMPILERS.values()] for _ in range(repeats)]
    (plain, *_), (ours, objects, changed) = map(min, zip(*runs, strict=True))
    print(
        f"{title}: {objects} objects, {changed} changed; "
        f"clang {plain:.2f} s, coala {ours:.2f} s, {ours / plain:.2f}×",
        flush=True,
    )


def project(options):
    for flags in ("-O2", "-O3 -ffast-math"):
        with TemporaryDirectory() as folder:
            sources.write_project(Path(folder), 100, flags)
            compare(flags, folder, MAKE, options.repeats)


def folder(options):
    if not options.project:
        sys.exit("Name the project's folder and its command with --project.")
    source, command = options.project
    compare(Path(source).name, Path(source), command, options.repeats)


def templates(options):
    with TemporaryDirectory() as folder:
        Path(folder, "templates.cpp").write_text(sources.TEMPLATES)
        for flags in ("-O2", "-O2 -g"):
            compare(flags, folder, f"$CXX {flags} -c templates.cpp", options.repeats)


def pass_seconds(source, repeats):
    flags = "-O2 -Xclang -disable-llvm-passes -gline-tables-only -emit-llvm -c -x c - -o -"
    bitcode = subprocess.check_output([*find_clang(), *flags.split()], input=source.encode())

    def run():
        request = Request(lifting=Lifting.ALWAYS)
        changed = transform(ir.parse(bitcode), request)
        if changed is None or any("left out" in remark.text for remark in request.remarks):
            sys.exit(f"The passes did not do their work: {request.remarks[:3]}")

    return min(cpu_seconds(run) for _ in range(repeats))


def growth(options):
    for generate in (sources.many_functions, sources.one_function):
        small, large = (generate(count) for count in (options.pieces, 10 * options.pieces))
        first, second = (pass_seconds(source, options.repeats) for source in (small, large))
        print(
            f"{generate.__name__}: {len(small.splitlines())} lines {first:.2f} s, "
            f"{len(large.splitlines())} lines {second:.2f} s, {second / first:.1f}×",
            flush=True,
        )


def main():
    parts = {part.__name__: part for part in (project, folder, templates, growth)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="+", choices=parts)
    help_text = "one that has not been built, and what builds it"
    parser.add_argument("--project", nargs=2, metavar=("FOLDER", "COMMAND"), help=help_text)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--pieces", type=int, default=30, help="the size of the smaller file")
    options = parser.parse_args()
    print("clang:", shlex.join(find_clang()))
    for part in options.parts:
        print(f"\n== {part}", flush=True)
        parts[part](options)


if __name__ == "__main__":
    main()
