"""Writes the runtime's C tables and entry points from the operation table, at build time."""

import sys
from pathlib import Path

from .conventions import ENTRIES, SYMBOLS, Convention, Entry, Passing, Role
from .operation import Family, Operand, Operation, Scalar
from .table import FAMILIES, OPERATIONS

# Every integer travels as 64 bits: it fills a register or a stack slot either way, so one entry
# point serves libraries of both widths.
_WORDS = {
    Passing.ENUM: ("int64_t", "integer"),
    Passing.INTEGER: ("int64_t", "integer"),
    Passing.FLOAT: ("float", "single"),
    Passing.DOUBLE: ("double", "real"),
    Passing.POINTER: ("void *", "pointer"),
}


def limits_header() -> str:
    limits = {
        "OPERATIONS": len(OPERATIONS),
        "ENTRIES": len(ENTRIES),
        "MAX_SIZES": max(len(family.sizes) for family in FAMILIES),
        "MAX_OPTIONS": max(len(family.options) for family in FAMILIES),
        "MAX_SCALARS": max(len(family.scalars) for family in FAMILIES),
        "MAX_OPERANDS": max(len(family.operands) for family in FAMILIES),
        "MAX_PARAMETERS": max(len(entry.parameters) for entry in ENTRIES),
    }
    counts = ", ".join(f"COALA_{name} = {value}" for name, value in limits.items())
    families = ", ".join(f"COALA_{family.name.upper()}" for family in FAMILIES)
    return f"enum {{ {counts} }};\nenum coala_family {{ {families} }};\n"


def _braces(items: list[str]) -> str:
    return "{" + ", ".join(items) + "}"


def _index(family: Family, name: str | None) -> int:
    return -1 if name is None else family.index(name)


def _extents(family: Family, operand: Operand, is_transposed: bool) -> str:
    return _braces([str(_index(family, name)) for name in operand.extents(is_transposed)])


def _factor(family: Family) -> Scalar | None:
    return next((scalar for scalar in family.scalars if scalar.is_factor), None)


def _flops_function(operation: Operation) -> str:
    terms = [
        " * ".join([repr(float(factor)), *(f"(double)sizes[{i}]" for i in sizes)])
        for factor, sizes in operation.flop_terms
    ]
    return (
        f"static double flops_{operation.name}(const int64_t *sizes) {{\n"
        f"    return {' + '.join(terms)};\n}}\n"
    )


def _operation_row(operation: Operation) -> str:
    family = operation.family
    options = [
        f'{{"{o.name}", "{o.letters}", {o.first_enum}, {int(o.flips_in_row_major)}}}'
        for o in family.options
    ]
    operands = [
        f"{{.extents = {_braces([_extents(family, m, each) for each in (False, True)])}, "
        f".transposed_by = {_index(family, m.transposed_by)}, "
        f".scaled_by = {_index(family, m.scaled_by)}, .written = {int(m.written)}}}"
        for m in family.operands
    ]
    factor = _factor(family)
    fields = {
        "name": f'"{operation.name}"',
        "family": f"COALA_{family.name.upper()}",
        "precision": f"'{operation.precision.letter}'",
        "real_bytes": operation.precision.real_bytes,
        "element_bytes": operation.precision.element_bytes,
        "size_count": len(family.sizes),
        "option_count": len(family.options),
        "operand_count": len(family.operands),
        "size_names": _braces([f'"{size.name}"' for size in family.sizes]),
        "options": _braces(options),
        "operands": _braces(operands),
        "factor": family.index(factor.name) if factor else -1,
        "cancelled_size": _index(family, factor.cancels if factor else None),
        "flops": f"flops_{operation.name}",
    }
    return _braces([f".{name} = {value}" for name, value in fields.items()])


def _floor_function(entry: Entry) -> str:
    """Sizes are read by their low 32 bits, and the factor by the upper half of its real part."""
    factor, upper = _factor(entry.operation.family), entry.operation.precision.real_bytes - 4
    volume, checks = "1", ""
    for i, parameter in enumerate(entry.parameters):
        is_pointer = parameter.passing is Passing.POINTER
        place = f"words[{i}].pointer" if is_pointer else f"&words[{i}]"
        if parameter.role is Role.SIZE:
            volume = f"coala_times({volume}, coala_bits_at({place}, 0))"
        elif factor and parameter.name == factor.name:
            checks = f" && {place}" * is_pointer + f" && coala_bits_at({place}, {upper}) << 1 != 0"
    return (
        f"static inline bool is_below_floor_{entry.name}(const union coala_word *words) {{\n"
        f"    return {volume} < coala_floor{checks};\n}}\n"
    )


def _invoke_function(entry: Entry) -> str:
    words = [_WORDS[parameter.passing] for parameter in entry.parameters]
    types = [c_type for c_type, _ in words] + ["size_t"] * entry.hidden_lengths
    values = [f"words[{i}].{member}" for i, (_, member) in enumerate(words)]
    values += ["1"] * entry.hidden_lengths
    return (
        f"static inline void invoke_{entry.name}(void *callee, const union coala_word *words) {{\n"
        f"    ((void (*)({', '.join(types)}))callee)({', '.join(values)});\n}}\n"
    )


def _parameter_rows(entry: Entry, swaps: tuple[tuple[str, str], ...]) -> str:
    partners = dict(swaps) | {second: first for first, second in swaps}
    rows = []
    for parameter in entry.parameters:
        name = partners.get(parameter.name, parameter.name)
        index = 0 if parameter.role is Role.LAYOUT else entry.operation.family.index(name)
        by_reference = int(parameter.passing is Passing.POINTER)
        rows.append(f"{{COALA_{parameter.role.name}, {index}, {by_reference}}}")
    return _braces(rows)


def _entry_row(entry: Entry) -> str:
    fields = {
        "name": f'"{entry.name}"',
        "operation": f"&coala_operations[{list(OPERATIONS).index(entry.operation.name)}]",
        "fortran": int(entry.convention is Convention.FORTRAN),
        "parameter_count": len(entry.parameters),
        "column_major": _parameter_rows(entry, ()),
        "row_major": _parameter_rows(entry, entry.operation.family.row_major_swaps),
        "is_below_floor": f"is_below_floor_{entry.name}",
        "invoke": f"invoke_{entry.name}",
    }
    return _braces([f".{name} = {value}" for name, value in fields.items()])


def _hook_function(position: int, symbol: str, entry: Entry) -> str:
    words = [_WORDS[parameter.passing] for parameter in entry.parameters]
    parameters = ", ".join(f"{c_type} p{i}" for i, (c_type, _) in enumerate(words))
    values = _braces([f"{{.{member} = p{i}}}" for i, (_, member) in enumerate(words)])
    # It returns 0 because callers translated by f2c expect an int. The words are written out twice
    # so that the short way can keep them in registers.
    return f"""COALA_EXPORT int {symbol}({parameters}) {{
    struct coala_hook *hook = &coala_hooks[{position}];
    void *caller = __builtin_return_address(0);
    const struct coala_original *original = coala_known_original(hook, caller);
    const union coala_word words[] = {values};
    if (original && original->callee.integer_bits && is_below_floor_{entry.name}(words))
        invoke_{entry.name}(original->callee.function, words);
    else
        coala_intercept(hook, caller, (const union coala_word[]){values});
    return 0;
}}
"""


def _array(declaration: str, rows: list[str]) -> str:
    return f"{declaration}[] = {{\n" + "".join(f"    {row},\n" for row in rows) + "};\n"


def _registry(struct: str, array: str, names: list[str]) -> str:
    externs = "".join(f"extern const struct {struct} coala_{name};\n" for name in names)
    rows = [f"&coala_{name}" for name in names] + ["NULL"]
    return externs + _array(f"const struct {struct} *const {array}", rows)


def table_source(libraries: list[str], device_kinds: list[str]) -> str:
    hooks = [
        f'{{.symbol = "{symbol}", .entry = &coala_entries[{ENTRIES.index(entry)}], '
        f".function = (void *){symbol}}}"
        for symbol, entry in SYMBOLS.items()
    ]
    return "\n".join(
        [
            '#include "hook.h"\n#include "library.h"\n#include "policy.h"\n',
            *map(_flops_function, OPERATIONS.values()),
            _array(
                "const struct coala_operation coala_operations",
                [_operation_row(operation) for operation in OPERATIONS.values()],
            ),
            *map(_floor_function, ENTRIES),
            *map(_invoke_function, ENTRIES),
            _array("const struct coala_entry coala_entries", [_entry_row(e) for e in ENTRIES]),
            *(_hook_function(i, *item) for i, item in enumerate(SYMBOLS.items())),
            _array("struct coala_hook coala_hooks", [*hooks, "{0}"]),
            _registry("coala_library", "coala_libraries", libraries),
            _registry("coala_device_kind", "coala_device_kinds", device_kinds),
        ]
    )


def main(folder: Path) -> None:
    here = Path(__file__).parent
    libraries = sorted(path.stem for path in here.glob("*.c"))
    device_kinds = sorted(path.stem for path in (here.parent / "runtime/devices").glob("*.c"))
    (folder / "table_limits.h").write_text(limits_header())
    (folder / "table_rows.c").write_text(table_source(libraries, device_kinds))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
