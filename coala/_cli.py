"""The command line. Each command imports what it needs, so that none waits for the others."""

from __future__ import annotations

import os
import sys
from importlib import import_module

from ._commands import Parser, UsageError
from ._errors import Error, unknown_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_COMMANDS = {
    "cc": "compile C, as clang would, so that COALA takes its calls",
    "c++": "the same for C++",
    "opt": "run the passes alone, on LLVM IR",
    "run": "run a program or a Python script under COALA",
    "calibrate": "measure this machine and train its models",
    "info": "show devices, libraries and the profile, and how to get what is missing",
    "explain": "show each candidate's predicted cost for a task, and the choice",
    "report": "show what ran where, and why",
    "replay": "predict what another policy, or another machine, would have done with a trace",
    "models": "compare predictors on this machine's samples, or choose one",
}


def _compile(command: str, words: list[str]) -> NoReturn:
    import gc
    import signal

    # Ending by an exception stops clang and removes the temporary files.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    # This runs for many files of a build. It has no time to collect garbage, during the imports or
    # at exit.
    gc.set_threshold(200_000)
    from .passes.driver import compile_program, finish_shortcut

    if command == "cc-after-clang":
        status = finish_shortcut(words)
    else:
        status = compile_program(words, cxx=command == "c++")
    sys.stdout.flush()
    os._exit(status)


def _dispatch(command: str, words: list[str]) -> int:
    if command in ("cc", "c++", "cc-after-clang"):
        _compile(command, words)
    if command == "serve-policy":
        from .policies.serving import serve

        serve(*words)
        return 0
    if command in ("-h", "--help", "help"):
        print("usage: coala COMMAND [ARGS ...]\n")
        print(*(f"  {name:10} {purpose}" for name, purpose in _COMMANDS.items()), sep="\n")
        return 0
    if command == "--version":
        from importlib.metadata import version

        print("coala", version("coala-alloc"))
        return 0
    if command not in _COMMANDS:
        raise UsageError(f"{unknown_name('command', command, list(_COMMANDS))} See: coala --help")

    # These are meant for the user's program, not for the runtime in this process or in samplers.
    trace, report = os.environ.pop("COALA_TRACE", None), os.environ.pop("COALA_REPORT", "")
    parser = Parser(f"coala {command}", description=_COMMANDS[command], allow_abbrev=False)
    if command == "run":
        from ._commands import run

        return run.main(parser, words, trace, report.lower() not in ("", "0", "no", "off", "false"))
    import_module(f"._commands.{command}", __package__).main(parser, words)
    return 0


def main() -> int:
    command, *words = sys.argv[1:] or ["--help"]
    try:
        return _dispatch(command, words)
    except Error as error:
        print(f"coala: {error}", file=sys.stderr)
        return error._exit_status
    except BrokenPipeError:
        os._exit(141)  # as if by SIGPIPE, and without flushing into the broken pipe again
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        print(f"coala: {cause}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        from ._children import die_of

        return die_of(2)  # SIGINT, at once: threads that wait for samplers are not joined
