"""Makes a library from a vendor's header, whose functions are Python's.

Each has the header's own prototype, so it reads its arguments as the real one does. It hands them
on under the header's names for them, in lower case: an enum as its enumerator's name, a pointer as
an integer, and a scalar that comes by value as a number.
"""

import ctypes
import re
import subprocess
import traceback
from pathlib import Path

import numpy as np
from headers import CURRENT

_Handler = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_void_p))

failures = []
"""An exception cannot pass through the runtime, which would finish the task on the host."""

faults = {}
"""By symbol, the status that a function's next call returns in place of doing its work."""


def make(soname, source, *flags):
    path = Path(soname).absolute()
    command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{soname}", "-o", path, *CURRENT.flags]
    subprocess.run(
        [*command, "-x", "c", "-", "-x", "none", *flags], input=source.encode(), check=True
    )
    return path


def load(soname, source, *flags):
    """The runtime uses a library of that name that is loaded already."""
    return ctypes.CDLL(make(soname, source, *flags))


def at(address, dtype, count=1):
    """The array at an address."""
    memory = (ctypes.c_char * (count * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memory, dtype)


def _read(address, its_type):
    if its_type.kind in ("float", "struct"):
        (_, part), *others = its_type.numbers()
        return at(address, f"{'c' if others else 'f'}{part.size * (1 + len(others))}")[0]
    value = int(at(address, f"i{its_type.size}")[0])
    return its_type.names[value] if its_type.names else value


class Imitation:
    def __init__(self, soname, functions, *flags):
        self.functions, self.uncalled = functions, set(functions)
        self.types = CURRENT.functions(functions)
        self.names = {
            symbol: re.findall(r"(\w+) ?[,)]", CURRENT.prototypes[symbol]) for symbol in functions
        }
        definitions = (
            f"{CURRENT.prototypes[symbol].removeprefix('extern')} "
            f'{{ return handler("{symbol}", (const void *[]){{&{", &".join(names)}}}); }}\n'
            for symbol, names in self.names.items()
        )
        source = f"{CURRENT.source}static int (*handler)(const char *, const void **);\n"
        source += "void handle_with(void *function) { handler = function; }\n"
        self.handler = _Handler(self._handle)
        load(soname, source + "".join(definitions), *flags).handle_with(self.handler)

    def _handle(self, symbol, addresses):
        symbol = symbol.decode()
        self.uncalled.discard(symbol)
        if symbol in faults:
            return faults.pop(symbol)
        try:
            parameters = zip(self.names[symbol], self.types[symbol].parts[1:], strict=True)
            arguments, pointers = {}, []
            for i, (name, its_type) in enumerate(parameters):
                arguments[name.lower()] = _read(addresses[i], its_type)
                pointers += [name.lower()] * (its_type.kind == "pointer")
            self.functions[symbol](Arguments(arguments, pointers))
        except Exception:
            failures.append(f"{symbol}: {traceback.format_exc()}")
            return 1
        return 0


class Arguments(dict):
    def __init__(self, values, pointers):
        super().__init__(values)
        self.pointers = pointers

    def __getattr__(self, name):
        return self[name]
