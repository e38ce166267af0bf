"""How well `fastest` chooses in each family, at first sight of a shape and when it recurs."""

import json
import subprocess
import sys
import time
from statistics import geometric_mean, median

import numpy as np
from programs import COALA
from table_calls import REPRESENTATIVES, Call, random_shape, scipys_blas

import coala
from coala._tables import table
from coala.routines.operation import Level
from coala.routines.table import FAMILIES

SHAPES, ROUNDS, SEED = 10, 3, 5
# A routine that is this many times slower than the host gets no further turn.
HOPELESS, LONG_SECONDS = 4, 0.1
# Only calls that are shorter than this are repeated.
SHORT_SECONDS = 0.02
# What a trial on the host takes, and the most that one against a device waits.
HOST_TRIAL_CALLS, DEVICE_TRIAL_CALLS, DEVICE_TRIAL_SECONDS = 12, 1000, 1.5


def add_options(parser):
    help_text = "limits `choice` to these families, with the shapes of a full run"
    parser.add_argument("--only", nargs="+", choices=FAMILIES, metavar="FAMILY", help=help_text)
    parser.add_argument("--shapes", type=int, default=SHAPES, help="of each family in `choice`")


def policy_for(name):
    return name if name in ("host", "fastest") else f"prefer:{name}"


def library_of(call, function, policy):
    """Where a call runs under a policy, not counting the calls inside it."""
    with coala.use(policy) as run:
        seconds = call.timed(function)
    (row,) = (row for row in run.report().rows if row["operation"] == call.operation.name)
    return "host" if row["library"] == "openblas" else row["library"], seconds


def race(call, function, libraries):
    chosen, _ = library_of(call, function, "fastest")
    times = {"host": [library_of(call, function, "host")[1]]}
    expected = call.result()
    for library in libraries:
        if library.endswith("-serial") and times["host"][0] > LONG_SECONDS and library != chosen:
            continue
        ran_on, seconds = library_of(call, function, f"prefer:{library}")
        call.check(expected)
        if ran_on == library:
            times[library] = [seconds]
    for _ in range(ROUNDS if times["host"][0] < LONG_SECONDS else 1):
        for name, runs in times.items():
            if len(runs) == 1 or name == chosen or runs[-1] < HOPELESS * times["host"][-1]:
                coala.install(policy_for(name))
                if runs[-1] < LONG_SECONDS / 10:
                    call.timed(function)  # which may have to wake threads
                runs.append(call.timed(function))
    coala.uninstall()
    return {name: median(runs[1:] or runs) for name, runs in times.items()}, chosen


def repeat(call, function, times, chosen):
    """The seconds of the best routine and of `fastest`, in turns, once trials have had time."""
    coala.install("fastest")
    for _ in range(HOST_TRIAL_CALLS):
        call.timed(function)
    # A trial that the device is going to win changes nothing, and is not waited for.
    if chosen.startswith("cu") and times.get(chosen, 0) > times["host"]:
        end = time.monotonic() + DEVICE_TRIAL_SECONDS
        for _ in range(DEVICE_TRIAL_CALLS):
            if time.monotonic() < end:
                call.timed(function)
    turns = {min(times, key=times.get): [], "fastest": []}
    for _ in range(ROUNDS):
        for name, runs in turns.items():
            coala.install(policy_for(name))
            runs += [call.timed(function) for _ in range(3)][1:]  # the first may wake threads
    coala.uninstall()
    return [median(runs) for runs in turns.values()]


def score_family(operation, blas, libraries, count):
    """Its row of the table, and a score and a line for each first choice and repeated call."""
    generator = np.random.default_rng([SEED, *operation.family.encode()])
    function = blas.function(operation, hooked=True)
    for _ in range(2):  # opens the routines
        warming = Call(operation, *random_shape(operation, generator, 0.25), blas, generator)
        for library in libraries:
            library_of(warming, function, f"prefer:{library}")
    firsts, repeats, on_host, on_gpu, short = [], [], [], 0, []
    for _ in range(count):
        call = Call(operation, *random_shape(operation, generator), blas, generator)
        times, chosen = race(call, function, libraries)
        best, own = min(times.values()), times.get(chosen, times["host"])
        on_host.append(best / times["host"])
        on_gpu += chosen.startswith("cu")
        figures = ", ".join(f"{name} {seconds * 1e6:.0f}" for name, seconds in times.items())
        firsts.append((best / own, f"{call} on {chosen}, in us: {figures}"))
        if max(own, times["host"]) < SHORT_SECONDS:
            short.append((call, times, chosen))
    # Only now, since what repeated calls teach would improve the first choices of later shapes.
    for call, times, chosen in short:
        best, own = repeat(call, function, times, chosen)
        repeats.append((best / own, f"{call}, in us: best {best * 1e6:.0f}, COALA {own * 1e6:.0f}"))

    def mean(scored):
        return f"{geometric_mean(score for score, _ in scored):.3f}" if scored else "-"

    row = [operation.name, mean(firsts), f"{geometric_mean(on_host):.3f}", str(on_gpu)]
    return [*row, mean(repeats), str(len(repeats))], firsts, repeats


def choice(options):
    info = json.loads(subprocess.check_output([*COALA, "info", "--json"]))
    usable = {each["library"] for each in info["libraries"] if not each["problem"]}
    serial = sorted(name for name in usable - {"fftw-serial"} if name.endswith("-serial"))
    blas, start = scipys_blas(), time.monotonic()
    rows, all_firsts, all_repeats = [], [], []
    for operation in REPRESENTATIVES:
        if options.only and operation.family not in options.only:
            continue
        libraries = [*serial, "cusolver" if operation.level is Level.LAPACK else "cublas"]
        row, firsts, repeats = score_family(operation, blas, libraries, options.shapes)
        rows.append(row)
        all_firsts += firsts
        all_repeats += repeats
        print(*row, f"after {time.monotonic() - start:.0f} s", file=sys.stderr)
    for title, scored, count in (("choices", all_firsts, 60), ("repeated calls", all_repeats, 20)):
        print(f"The worst {title}:", *(f"  {line}" for _, line in sorted(scored)[:count]), sep="\n")
    headings = [">best / chosen", ">best / host", ">on the GPU", ">best / repeated", ">repeated"]
    print(table([f"{options.shapes} shapes each", *headings], rows))
