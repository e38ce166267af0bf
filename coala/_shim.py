"""The numpy shim: the door for Python programs that ask for COALA themselves."""

from __future__ import annotations

import os
import sys
from _thread import RLock
from importlib.machinery import ExtensionFileLoader

from . import _transforms
from ._errors import Error
from ._imports import Watch

# `coala cc` imports this module once for each source file, so it imports nothing that takes time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

    from ._report import Report
    from .policies.registry import Function, Policy

    _Choice = tuple[str, Policy | None]

_NUMPY_CORE = "numpy._core._multiarray_umath"
PACKAGES = "numpy.linalg", "numpy.fft", "scipy.linalg", "scipy.fft"

_lock = RLock()
_installed: _Choice | None = None  # install()'s policy
_runs: list[Run | Installation] = []  # the open `with` blocks and the like, the latest last
_executors = 0
_is_hooked = False
_is_launched = False
_has_runtime = False
_exec_module = ExtensionFileLoader.exec_module


def _reset_lock() -> None:
    global _lock
    _lock = RLock()


os.register_at_fork(after_in_child=_reset_lock)


def _switch(name: str) -> None:
    """Makes numpy's core, or one of those packages, agree with whether the shim is on."""
    from . import _runtime

    global _has_runtime
    if not _runtime.is_loaded():
        return
    from . import _internals, _numpy

    with _lock:
        _has_runtime = True
        is_on = _is_hooked or _is_launched
        if name == _NUMPY_CORE:
            _numpy.join_core()
        elif name == "numpy.linalg":
            _numpy.switch_numpy(is_on)
        elif name == "scipy.linalg":
            _numpy.check_scipy()
        else:
            package = _transforms.ENDS.get(name, name)
            _internals.attempt(package, lambda: _transforms.switch(package, is_on))
        _runtime.library().coala_activate_numpy(is_on)


def _names_in(module: object) -> dict[str, object]:
    """Any ordinary look at a lazily imported module would import it."""
    return (
        object.__getattribute__(module, "__dict__") if issubclass(type(module), type(sys)) else {}
    )


def switch_packages() -> None:
    """Those that have been run."""
    for name in PACKAGES:
        if "__builtins__" in _names_in(sys.modules.get(name)):
            _switch(name)


# A package that was imported lazily before we watched shows only by the modules inside it.
_watch = Watch({*PACKAGES, *_transforms.ENDS}, _switch)


def _exec_hooked_module(self: ExtensionFileLoader, module: ModuleType) -> None:
    with _lock:
        if _is_hooked:
            from . import _slots

            _slots.redirect(self.path)
    _exec_module(self, module)
    if self.name == _NUMPY_CORE:
        _switch(self.name)
    elif _has_runtime:
        from . import _runtime

        # At once, since a GPU's client could not pin what we have pinned.
        _runtime.library().coala_pinning_heed_clients()


def _watch_imports() -> None:
    _watch.switch(_is_hooked or _is_launched)
    function = _exec_hooked_module if _is_hooked or _is_launched else _exec_module
    ExtensionFileLoader.exec_module = function  # type: ignore[method-assign]


def note_launcher() -> None:
    """For coala.pth. Preloading catches numpy's BLAS calls, but not its memory or its stacks."""
    global _is_launched
    _is_launched = True
    _watch_imports()
    if os.environ.get("COALA_ROUTINES"):
        import site

        def customise() -> None:
            execute()
            _load_routines_for_launcher()

        # That runs once all folders of packages are on the path.
        execute = site.execsitecustomize
        site.execsitecustomize = customise


def _load_routines_for_launcher() -> None:
    from ._users.files import load_routines
    from ._users.reporting import print_failure

    try:
        load_routines()
    except Error as error:
        print_failure("COALA_ROUTINES could not be loaded. Going on without them", error)


def _choice_of(policy: str | Function | None) -> _Choice:
    from ._users.files import load_routines
    from .policies.names import resolved

    load_routines()
    return resolved(policy)


def _apply(more_recorders: int = 0) -> None:
    """Makes the runtime and the loaded modules agree with `_installed` and `_runs`."""
    from . import _runtime, _slots
    from .policies.names import put_in_force

    global _has_runtime, _is_hooked
    policy = _runs[-1]._policy if _runs else _installed
    if not policy and _executors and not _is_launched:
        policy = "host", None  # for every thread but the executors' own
    name, function = policy or (None, None)
    put_in_force(name, function, more_recorders)
    if _is_hooked == bool(policy):
        return
    _is_hooked = bool(policy)
    _watch_imports()
    _has_runtime = True
    _runtime.library().coala_activate_numpy(_is_hooked or _is_launched)
    switch_packages()
    if not _is_hooked:
        _slots.restore()
        return
    for module in list(sys.modules.values()):
        loader = getattr(_names_in(module).get("__spec__"), "loader", None)
        if isinstance(loader, ExtensionFileLoader):
            _slots.redirect(loader.path)


def install(policy: str | Function | None = None) -> None:
    """Has COALA take the BLAS and LAPACK calls of numpy, scipy and other extension modules.

    Call it before or after importing them. The policy is a name or a function, and by default
    `$COALA_POLICY`, or else `"fastest"`. Calling it again changes the policy.
    """
    global _installed
    choice = _choice_of(policy)
    with _lock:
        _installed = choice
        _apply()


def uninstall() -> None:
    """Undoes `install()`, if it was called."""
    global _installed
    with _lock:
        if _installed:
            _installed = None
            _apply()


def load_ipython_extension(_shell: object) -> None:
    """What `%load_ext coala` calls."""
    install()


def unload_ipython_extension(_shell: object) -> None:
    uninstall()


def hook_for_executor(more: int) -> None:
    global _executors
    with _lock:
        _executors += more
        _apply()


class Installation:
    """Like `install`, but its end leaves any other as it was."""

    def __init__(self, policy: str | None) -> None:
        self._policy = _choice_of(policy)
        with _lock:
            _runs.append(self)
            _apply()

    def end(self) -> None:
        with _lock:
            _runs.remove(self)
            _apply()


class Run:
    """A `with coala.use(...)` block."""

    def __init__(self, policy: _Choice) -> None:
        self._policy = policy
        self._before = self._after = b""

    def __enter__(self) -> Run:
        from . import _runtime

        with _lock:
            self._before = _runtime.trace_so_far()
            _runs.append(self)
            _apply(more_recorders=1)
        return self

    def __exit__(self, *exception: object) -> None:
        from . import _runtime

        with _lock:
            _runs.remove(self)
            _apply(more_recorders=-1)
            self._after = _runtime.trace_so_far()

    def report(self) -> Report:
        """What ran where, and why, in this process: during the block, or so far inside it."""
        from . import _internals, _runtime, _trace
        from ._report import Report

        after = _runtime.trace_so_far() if self in _runs else self._after
        return Report._of(_trace.rows_since(self._before, after), _internals.notes())


def use(policy: str | Function | None = None) -> Run:
    """Like `install(policy)` for the length of a `with` block, whose calls are also recorded.

    The policy holds for all threads. Blocks may be nested.
    """
    return Run(_choice_of(policy))
