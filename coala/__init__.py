"""COALA runs each BLAS call on the library that will finish first.

What `__all__` names is public. Every other module and name in this package is private.
"""

from ._errors import Error
from ._resident import resident
from ._shim import install, uninstall, use

__all__ = ["Error", "install", "resident", "uninstall", "use"]
