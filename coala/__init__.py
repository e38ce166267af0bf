"""COALA runs each call of BLAS, LAPACK or an FFT on the library that will finish first.

What `__all__` names is public, and so is `DaskPlugin`, which needs Dask. Every other module and
name in this package is private.
"""

from ._errors import Error
from ._resident import resident
from ._shim import install, uninstall, use
from ._shim import load_ipython_extension as load_ipython_extension
from ._shim import unload_ipython_extension as unload_ipython_extension
from ._users.registry import routine
from .policies.registry import policy

TYPE_CHECKING = False  # Importing typing takes milliseconds.
if TYPE_CHECKING:
    from ._executor.executor import Executor
    from ._executor.plugin import DaskPlugin as DaskPlugin
    from ._kernels.kernel import Kernel
del TYPE_CHECKING

__all__ = [
    "Error",
    "Executor",
    "Kernel",
    "install",
    "policy",
    "resident",
    "routine",
    "uninstall",
    "use",
]

_IMPORTED_ON_USE = {
    "DaskPlugin": "._executor.plugin",
    "Executor": "._executor.executor",
    "Kernel": "._kernels.kernel",
}


def __getattr__(name: str) -> object:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module 'coala' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(_IMPORTED_ON_USE[name], __name__), name)


def __dir__() -> list[str]:
    return [*globals(), *_IMPORTED_ON_USE.keys() & __all__]
