"""The terms in which the operation table is written."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Precision:
    letter: str
    real_bytes: int
    is_complex: bool

    @property
    def element_bytes(self) -> int:
        return self.real_bytes * (2 if self.is_complex else 1)


@dataclass(frozen=True)
class Size:
    """An extent. It is valid unless negative, and its logarithm is a feature of the networks."""

    name: str


@dataclass(frozen=True)
class Option:
    """A letter in Fortran and an enum in CBLAS. Whether it is the first letter is a feature."""

    name: str
    letters: str
    first_enum: int
    flips_in_row_major: bool = False
    """It says whether a matrix is transposed, which a row-major matrix is already."""


@dataclass(frozen=True)
class Scalar:
    name: str
    is_factor: bool = False
    """It multiplies the inputs, which must not be read when it is zero."""
    cancels: str | None = None
    """With the factor zero, the result is as if that size were 0."""


@dataclass(frozen=True)
class Matrix:
    """Two arguments: a pointer, then a leading dimension that is at least 1 and the row count."""

    name: str
    rows: str
    columns: str
    transposed_by: str | None = None
    """The option that swaps `rows` and `columns` unless it has its first letter."""
    written: bool = False
    scaled_by: str | None = None
    """The scalar that multiplies the old contents. When it is zero they must not be read."""

    def extents(self, is_transposed: bool) -> tuple[str | None, str]:
        """The sizes that count its rows and its columns, as it is stored."""
        return (self.columns, self.rows) if is_transposed else (self.rows, self.columns)


@dataclass(frozen=True)
class Vector:
    """A pointer, then an increment. It is a matrix of one row, with that leading dimension."""

    name: str
    length: str
    transposed_length: str
    transposed_by: str
    written: bool = False
    scaled_by: str | None = None

    def extents(self, is_transposed: bool) -> tuple[str | None, str]:
        return None, self.transposed_length if is_transposed else self.length


Operand = Matrix | Vector
Argument = Size | Option | Scalar | Operand


@dataclass(frozen=True)
class Family:
    """An operation in all of its precisions."""

    name: str
    precisions: tuple[Precision, ...]
    arguments: tuple[Argument, ...]
    """In Fortran's order."""
    row_major_swaps: tuple[tuple[str, str], ...]
    """The exchanges of arguments that turn a row-major call into a column-major one."""
    real_flops: tuple[tuple[float, str], ...]
    """A sum of terms, each a factor and the names of the sizes that it multiplies."""

    @property
    def sizes(self) -> list[Size]:
        return [argument for argument in self.arguments if isinstance(argument, Size)]

    @property
    def options(self) -> list[Option]:
        return [argument for argument in self.arguments if isinstance(argument, Option)]

    @property
    def scalars(self) -> list[Scalar]:
        return [argument for argument in self.arguments if isinstance(argument, Scalar)]

    @property
    def operands(self) -> list[Operand]:
        return [argument for argument in self.arguments if isinstance(argument, Operand)]

    def index(self, name: str) -> int:
        """The position of an argument among those of its own kind."""
        kinds = self.sizes, self.options, self.scalars, self.operands
        (position,) = (i for kind in kinds for i, each in enumerate(kind) if each.name == name)
        return position

    def elements(self, sizes: Sequence[int], options: Sequence[int]) -> list[int]:
        """How many each operand has. An option is the position of its letter."""

        def count(operand: Operand) -> int:
            is_transposed = operand.transposed_by and options[self.index(operand.transposed_by)]
            extents = operand.extents(bool(is_transposed))
            return math.prod(sizes[self.index(name)] for name in extents if name)

        return [count(operand) for operand in self.operands]


@dataclass(frozen=True)
class Operation:
    family: Family
    precision: Precision

    @property
    def name(self) -> str:
        return self.precision.letter + self.family.name

    @property
    def flop_terms(self) -> list[tuple[float, list[int]]]:
        """Each term's factor, and the positions of its sizes."""
        scale = 4 if self.precision.is_complex else 1
        return [
            (scale * factor, [self.family.index(name) for name in names.split()])
            for factor, names in self.family.real_flops
        ]

    def flops(self, sizes: Sequence[int]) -> float:
        return sum(factor * math.prod(sizes[i] for i in term) for factor, term in self.flop_terms)
