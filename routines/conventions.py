"""How programs call the table's operations: the symbols and parameters of CBLAS and Fortran."""

from dataclasses import dataclass
from enum import Enum, auto

from .operation import Argument, Matrix, Operation, Option, Scalar, Size, Vector
from .table import OPERATIONS


class Convention(Enum):
    CBLAS = auto()
    FORTRAN = auto()


class Role(Enum):
    LAYOUT = auto()
    OPTION = auto()
    SIZE = auto()
    SCALAR = auto()
    OPERAND = auto()
    LEADING = auto()


class Passing(Enum):
    """The C type of a parameter. An INTEGER has 32 or 64 bits, as the library was built."""

    ENUM = auto()
    INTEGER = auto()
    FLOAT = auto()
    DOUBLE = auto()
    POINTER = auto()


@dataclass(frozen=True)
class Parameter:
    name: str
    """The table's argument that it belongs to."""
    role: Role
    passing: Passing


@dataclass(frozen=True)
class Entry:
    """One operation in one convention."""

    operation: Operation
    convention: Convention

    @property
    def name(self) -> str:
        """Its plain symbol."""
        name = self.operation.name
        return f"cblas_{name}" if self.convention is Convention.CBLAS else f"{name}_"

    @property
    def symbols(self) -> list[str]:
        """Its plain symbol, and those of 64-bit builds and of numpy's and scipy's wheels."""
        return [prefix + self.name + suffix for prefix in ("", "scipy_") for suffix in ("", "64_")]

    @property
    def parameters(self) -> list[Parameter]:
        """Without Fortran's hidden lengths."""
        layout = [Parameter("layout", Role.LAYOUT, Passing.ENUM)]
        by_value = [p for a in self.operation.family.arguments for p in self._cblas_parameters(a)]
        if self.convention is Convention.CBLAS:
            return layout + by_value
        return [Parameter(p.name, p.role, Passing.POINTER) for p in by_value]

    @property
    def hidden_lengths(self) -> int:
        """How many string lengths follow the parameters. Callers written in C often omit them."""
        return len(self.operation.family.options) if self.convention is Convention.FORTRAN else 0

    def _cblas_parameters(self, argument: Argument) -> list[Parameter]:
        precision = self.operation.precision
        match argument:
            case Option(name):
                return [Parameter(name, Role.OPTION, Passing.ENUM)]
            case Size(name):
                return [Parameter(name, Role.SIZE, Passing.INTEGER)]
            case Scalar(name):
                real = Passing.FLOAT if precision.real_bytes == 4 else Passing.DOUBLE
                passing = Passing.POINTER if precision.is_complex else real
                return [Parameter(name, Role.SCALAR, passing)]
            case Matrix(name) | Vector(name):
                pointer = Parameter(name, Role.OPERAND, Passing.POINTER)
                return [pointer, Parameter(name, Role.LEADING, Passing.INTEGER)]


ENTRIES = [
    Entry(operation, convention) for operation in OPERATIONS.values() for convention in Convention
]
SYMBOLS = {symbol: entry for entry in ENTRIES for symbol in entry.symbols}
