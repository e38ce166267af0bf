"""The operation table: each operation stated once, for the runtime, the passes and calibration."""

from .operation import Family, Matrix, Operation, Option, Precision, Scalar, Size, Vector

# The most used first, which is the order in which calibration takes them.
PRECISIONS = (
    Precision("d", real_bytes=8, is_complex=False),
    Precision("s", real_bytes=4, is_complex=False),
    Precision("z", real_bytes=8, is_complex=True),
    Precision("c", real_bytes=4, is_complex=True),
)

FAMILIES = (
    Family(
        "gemm",
        PRECISIONS,
        arguments=(
            Option("transa", "NTC", first_enum=111),
            Option("transb", "NTC", first_enum=111),
            Size("m"),
            Size("n"),
            Size("k"),
            Scalar("alpha", is_factor=True, cancels="k"),
            Matrix("a", "m", "k", transposed_by="transa"),
            Matrix("b", "k", "n", transposed_by="transb"),
            Scalar("beta"),
            Matrix("c", "m", "n", written=True, scaled_by="beta"),
        ),
        row_major_swaps=(("transa", "transb"), ("m", "n"), ("a", "b")),
        real_flops=((2, "m n k"),),
    ),
    Family(
        "gemv",
        PRECISIONS,
        arguments=(
            Option("trans", "NTC", first_enum=111, flips_in_row_major=True),
            Size("m"),
            Size("n"),
            Scalar("alpha", is_factor=True),
            Matrix("a", "m", "n"),
            Vector("x", "n", "m", transposed_by="trans"),
            Scalar("beta"),
            Vector("y", "m", "n", transposed_by="trans", written=True, scaled_by="beta"),
        ),
        row_major_swaps=(("m", "n"),),
        real_flops=((2, "m n"),),
    ),
)

OPERATIONS = {
    operation.name: operation
    for family in FAMILIES
    for operation in (Operation(family, precision) for precision in family.precisions)
}
