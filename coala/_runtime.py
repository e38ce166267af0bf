"""The C runtime, loaded into this process. The functions are those of runtime/control.h."""

import ctypes
import os
import sys
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p, py_object
from functools import cache
from itertools import count, takewhile

from ._errors import Error
from ._install import RUNTIME, native_file

_INTEGERS, _REALS = POINTER(c_int64), POINTER(ctypes.c_double)
_SHAPES: list[type] = [c_char_p, c_size_t, c_void_p]  # an operation, a count, and their values
SurveyHandler = ctypes.CFUNCTYPE(None, *[c_char_p] * 4, c_bool, c_size_t, c_char_p, c_char_p)
CandidateHandler = ctypes.CFUNCTYPE(None, c_char_p, c_char_p, _REALS, c_char_p, c_bool, c_int64)
SlotHandler = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)

_SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "coala_activate_numpy": (None, [c_bool]),
    "coala_compare_choices": (c_int64, [*_SHAPES, c_char_p, c_size_t, c_void_p]),
    "coala_compare_times": (c_bool, [*_SHAPES, c_char_p, c_size_t, c_void_p]),
    "coala_compare_traits": (None, [*_SHAPES, c_void_p]),
    "coala_compute": (c_char_p, [c_char_p, c_char_p, _INTEGERS, _INTEGERS, c_char_p]),
    "coala_configure": (None, [c_char_p, c_int]),
    "coala_explain": (c_char_p, [c_void_p, CandidateHandler]),
    "coala_explain_power": (c_char_p, [c_char_p, _REALS]),
    "coala_explain_predictor": (c_char_p, [c_char_p, _INTEGERS, POINTER(c_char_p)]),
    "coala_find_slots": (None, [c_void_p, SlotHandler]),
    "coala_gufunc_name": (c_char_p, [c_int]),
    "coala_identify_blas": (c_char_p, [c_char_p, POINTER(c_char_p), POINTER(c_char_p)]),
    "coala_library_name": (c_char_p, [c_int]),
    "coala_library_traits": (None, [c_char_p, POINTER(c_bool)]),
    "coala_machine": (c_char_p, []),
    "coala_measure": (
        c_char_p,
        [*[c_char_p] * 3, _INTEGERS, POINTER(c_void_p), c_int64, _INTEGERS, POINTER(c_int)],
    ),
    "coala_measure_bus": (c_char_p, [c_char_p, c_void_p, c_size_t, c_bool, _INTEGERS]),
    "coala_memory_limits": (c_char_p, [c_size_t, POINTER(c_size_t)]),
    "coala_confine": (None, [c_char_p]),
    "coala_is_open": (c_bool, [c_char_p, c_char_p]),
    "coala_deliver": (None, [c_void_p, c_int, _INTEGERS]),
    "coala_note": (None, [c_char_p]),
    "coala_nvml_index": (c_int, [c_char_p]),
    "coala_pinning_heed_clients": (None, []),
    "coala_profile_adopt": (c_char_p, [c_char_p]),
    "coala_profile_in_use": (c_char_p, [POINTER(c_char_p)]),
    "coala_profile_open": (c_void_p, [c_char_p]),
    "coala_profile_path": (c_char_p, []),
    "coala_profile_use_on_thread": (None, [c_void_p]),
    "coala_python_exits": (None, []),
    "coala_python_problem": (c_char_p, []),
    "coala_reaches_hooks": (c_bool, [c_char_p]),
    "coala_residency_problem": (c_char_p, []),
    "coala_survey": (None, [SurveyHandler]),
    "coala_signals_allow_division": (None, []),
    "coala_signals_restore": (None, []),
    "coala_signals_save": (None, []),
    "coala_thread_limit": (c_int, []),
    "coala_trace_copy": (c_size_t, [c_char_p, c_size_t]),
    "coala_upper_triangle": (None, [c_void_p, c_void_p, *[c_size_t] * 3]),
    "coala_vouch": (c_bool, [c_void_p, c_void_p, c_bool]),
    "coala_watts_problem": (c_char_p, []),
}


@cache
def library() -> ctypes.CDLL:
    # Where the runtime looks for wheels, besides the folder that it is installed in.
    os.environ["_COALA_PACKAGES"] = ":".join(f for f in sys.path if f.endswith("-packages"))
    runtime = ctypes.CDLL(native_file(RUNTIME), ctypes.RTLD_LOCAL)
    for name, (result, parameters) in _SIGNATURES.items():
        function = getattr(runtime, name)
        function.restype, function.argtypes = result, parameters
    return runtime


def is_loaded() -> bool:
    """As it is from the start under the launcher of this installation."""
    try:
        return bool(ctypes.CDLL(native_file(RUNTIME), os.RTLD_NOLOAD))
    except (Error, OSError):
        return False


@cache
def _watch_exit() -> None:
    import atexit

    atexit.register(library().coala_python_exits)


def hand_over(function: str, *arguments: object) -> None:
    """Calls one of runtime/users' functions that take a Python object, with the GIL held."""
    _watch_exit()
    known = {bytes: c_char_p, bool: c_bool, int: c_int64}
    types = (known.get(type(each), py_object) for each in arguments)
    if not ctypes.PYFUNCTYPE(c_bool, *types)((function, library()))(*arguments):
        raise MemoryError


def text(value: bytes | None) -> str:
    """One of the runtime's texts; empty for null."""
    return os.fsdecode(value or b"")


def library_names() -> list[str]:
    return [text(name) for name in takewhile(bool, map(library().coala_library_name, count()))]


def profile_in_use() -> tuple[str, str]:
    """The path of this machine's profile, and why it cannot be used. Either may be empty."""
    path = c_char_p()
    problem = library().coala_profile_in_use(ctypes.byref(path))
    return text(path.value), text(problem)


def trace_so_far() -> bytes:
    """This process's part of the trace."""
    room = 0
    while True:
        buffer = ctypes.create_string_buffer(room)
        needed = library().coala_trace_copy(buffer, room)
        if needed <= room:
            return buffer.raw
        room = needed
