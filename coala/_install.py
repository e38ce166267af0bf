"""Where the parts of this installation lie."""

import os

from ._errors import Error

RUNTIME = "libcoala.so"


def native_file(name: str) -> str:
    """The path of a file that was built from runtime/."""
    from . import __path__ as folders

    # An editable install has two folders: the source, and what was built from it.
    for folder in folders:
        path = os.path.join(folder, "runtime", name)
        if os.path.exists(path):
            return os.path.abspath(path)
    raise Error(f"{name} is missing: this copy of COALA was not built. Install it with pip")


def package_folder(name: str) -> str | None:
    """The folder of an installed package, found without importing it."""
    from importlib.machinery import PathFinder

    spec = PathFinder.find_spec(name)
    return next(iter(spec.submodule_search_locations or ()), None) if spec else None
