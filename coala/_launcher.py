"""`coala run`: the door for any program. It preloads the runtime, which children inherit.

The program waits for all of this, so what is not always needed is imported late.
"""

import os
import signal
import sys

from . import _runtime
from ._errors import Error
from ._install import RUNTIME, native_file
from ._users.files import read_file, routine_files
from .policies.names import checked_policy
from .policies.registry import OBJECTIVES

_RELAYED_SIGNALS = {
    signal.Signals[f"SIG{name}"] for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2")
}
# Python ignores these, and the program must not inherit that.
_RESTORED_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ)


class _CannotRunError(Error):
    _exit_status = 127


def _command(program: str, arguments: list[str]) -> list[str]:
    if program.lower().endswith(".py") and os.path.isfile(program):
        return [sys.executable, program, *arguments]
    folders = [""] if "/" in program else os.get_exec_path()
    if not any(os.path.isfile(os.path.join(folder, program)) for folder in folders):
        hint = f". Did you mean ./{program}?" if os.path.isfile(program) else ""
        raise _CannotRunError(f"there is no program or script {program}{hint}")
    return [program, *arguments]


def _prepended(variable: str, value: str) -> dict[str, str]:
    return {variable: ":".join(filter(None, (value, os.environ.get(variable))))}


def _preloading() -> dict[str, str]:
    runtime = native_file(RUNTIME)
    if ":" in runtime:
        raise Error(f"{runtime} cannot be preloaded, since its path has a colon")
    # AddressSanitizer ends a program in which another library comes first.
    variables = _prepended("ASAN_OPTIONS", "verify_asan_link_order=0")
    if " " in runtime:  # which LD_PRELOAD takes for a separator
        variables |= _prepended("LD_LIBRARY_PATH", os.path.dirname(runtime))
        runtime = RUNTIME
    # An outer `coala run` may be another installation's, whose hooks would hide the program's BLAS.
    earlier = os.environ.get("LD_PRELOAD", "").replace(":", " ").split()
    others = [each for each in earlier if os.path.basename(each) != RUNTIME]
    return variables | {"LD_PRELOAD": ":".join([runtime, *others])}


def _profile_problem() -> str:
    return _runtime.profile_in_use()[1]


def _calibrate_once() -> None:
    """Of the processes that start together, one does, and the others wait for it."""
    from ._calibration import FIRST_RUN_SECONDS
    from ._calibration.turn import turn

    with turn("first run", FIRST_RUN_SECONDS, patience=2 * FIRST_RUN_SECONDS):
        if _profile_problem():
            from ._calibration.command import calibrate

            print(f"coala: calibrating this machine, for {FIRST_RUN_SECONDS} s", file=sys.stderr)
            calibrate(FIRST_RUN_SECONDS, sys.stderr)


def _see_to_profile() -> None:
    problem = _profile_problem()
    if problem and os.isatty(0) and os.isatty(2):
        try:
            _calibrate_once()
            return
        except (Error, OSError) as error:
            problem = _profile_problem() and f"{error}, then run: coala calibrate"
    if problem:
        print(f"coala: staying on the host, since {problem}", file=sys.stderr)


def _start_trace(name: str, *, is_fresh: bool) -> str:
    from pathlib import Path

    from ._trace import is_trace

    path = Path(name).resolve()
    if path.exists() and not is_trace(path):
        raise Error(f"{name} exists and is not a trace, so it was left alone. Name another file")
    if is_fresh:
        # Not truncated: a program that is still running may have it mapped.
        path.unlink(missing_ok=True)
    path.touch()
    return str(path)


def _run_and_wait(command: list[str], environment: dict[str, str]) -> int:
    """Returns the exit status, or the negative of the signal that ended the program."""
    import subprocess

    from ._children import die_with_parent

    def prepare_child() -> None:
        die_with_parent()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    waited_for = _RELAYED_SIGNALS | {signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, waited_for)
    try:
        child = subprocess.Popen(
            command, env=environment, close_fds=False, preexec_fn=prepare_child
        )
        while child.poll() is None:
            received = signal.sigtimedwait(waited_for, 1)
            # What has no sender came from the terminal, and has reached the program as well.
            if received and received.si_signo != signal.SIGCHLD and received.si_pid:
                child.send_signal(received.si_signo)
    finally:
        while signal.sigtimedwait(waited_for, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return child.returncode


def _run_and_report(command: list[str], environment: dict[str, str]) -> int:
    import tempfile
    from pathlib import Path

    from ._children import die_of
    from ._report import report_of

    with tempfile.TemporaryDirectory(prefix="coala-") as folder:
        trace = Path(environment.setdefault("COALA_TRACE", f"{folder}/trace"))
        trace.touch()
        earlier_runs = trace.stat().st_size
        status = _run_and_wait(command, environment)
        if trace.exists():
            print(report_of(trace, earlier_runs), file=sys.stderr)
    return die_of(-status) if status < 0 else status


def _environment() -> dict[str, str]:
    """As the user gave it. Python sets LC_CTYPE for itself when the locale is C."""
    environment = dict(os.environ)
    with open("/proc/self/environ", "rb") as file:
        given = dict(os.fsdecode(entry).partition("=")[::2] for entry in file.read().split(b"\0"))
    environment.pop("LC_CTYPE", None)
    return environment | {name: given[name] for name in given.keys() & {"LC_CTYPE"}}


def run(
    program: str,
    arguments: list[str],
    *,
    policy: str | None,
    trace: str | None,
    adds_to_trace: bool,
    report: bool,
) -> int:
    """Returns only if there is a report to print. Otherwise this process becomes the program."""
    policy = checked_policy(policy)
    command = _command(program, arguments)
    variables = _preloading() | {"COALA_POLICY": policy, "_COALA_PYTHON": sys.executable}
    if files := routine_files():
        for path in files:
            read_file(path)
        variables["COALA_ROUTINES"] = ":".join(files)
    if trace:
        variables["COALA_TRACE"] = _start_trace(trace, is_fresh=not adds_to_trace)
    if policy.removeprefix("frozen:") in OBJECTIVES:
        _see_to_profile()
    environment = _environment() | variables
    try:
        if report:
            return _run_and_report(command, environment)
        for number in _RESTORED_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise _CannotRunError(f"cannot run {program}: {error.strerror}") from error
