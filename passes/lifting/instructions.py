"""Reads the instructions that a nest may hold. Any other is a miss."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from ..listing import NAME, split
from .miss import MissError

_LINE = re.compile(
    rf"  (?:(?P<result>%{NAME}) = )?(?:(?:no)?tail )?(?P<opcode>\w+)"
    r"(?P<flags>(?: (?:nsw|nuw|nusw|exact|inbounds|disjoint|nneg|samesign|volatile|atomic"
    r"|fast|reassoc|nnan|ninf|nsz|arcp|contract|afn)\b)*) ?(?P<rest>.*?)"
    r"(?:, align \d+)?(?:, ![-\w$.]+ !\w+)*"
)
_CALL = re.compile(
    rf"(?:.* )?(?P<type>\S+) (?P<callee>@{NAME})\((?P<arguments>.*)\)(?: #\d+)?"
    rf"(?: to label (?P<next>%{NAME}) unwind label %{NAME})?"
)
_SCALAR = re.compile(r"i\d+|ptr|float|double")
_CONSTANT_EXPRESSION = re.compile(r"\b(?:getelementptr|inttoptr|ptrtoint|add|sub|trunc|xor) .*")

BINARY = {
    *("add", "sub", "mul", "shl", "lshr", "ashr", "and", "or", "xor"),
    *("sdiv", "udiv", "srem", "urem", "fadd", "fsub", "fmul", "fdiv"),
}
CASTS = {
    *("sext", "zext", "trunc", "ptrtoint", "inttoptr", "bitcast"),
    *("fpext", "fptrunc", "sitofp", "uitofp", "fptosi", "fptoui"),
}


class Value(NamedTuple):
    type: str
    text: str
    """A `%name`, or a constant."""

    @property
    def is_local(self) -> bool:
        return self.text.startswith("%")


@dataclass(frozen=True)
class Instruction:
    result: str | None
    opcode: str
    """LLVM's, or `clear` for a memset to zero, whose operands are a length and an address."""
    type: str
    """Of its result."""
    operands: tuple[Value, ...]
    flags: frozenset[str]
    detail: str = ""
    """A comparison's predicate, a call's callee, or the type that a getelementptr steps through."""
    labels: tuple[str, ...] = ()
    """Where a branch or an invoke goes on, or where a phi's operands come from."""

    @property
    def writes(self) -> bool:
        return self.opcode in ("store", "clear")

    @property
    def template(self) -> str:
        """Its text with `{}` for each operand, and without the flags that could make poison."""
        typed = ", ".join(f"{operand.type} {{}}" for operand in self.operands)
        if self.opcode in (*BINARY, "icmp", "fcmp"):
            return f"{self.opcode} {self.detail} {self.operands[0].type} {{}}, {{}}"
        detail = self.detail.replace("{", "{{").replace("}", "}}")
        forms = {
            "call": f"call {self.type} {detail}({typed})",
            "load": f"load {self.type}, {typed}, align 1",
            "getelementptr": f"getelementptr {detail}, {typed}",
            **dict.fromkeys(CASTS, f"{self.opcode} {typed} to {self.type}"),
        }
        return forms.get(self.opcode, f"{self.opcode} {typed}")


def read(line: str) -> Instruction:
    found = _LINE.fullmatch(line)
    if not found:
        raise MissError("it has an instruction that is not understood")
    opcode, rest, flags = found["opcode"], found["rest"], frozenset(found["flags"].split())
    if flags & {"volatile", "atomic"}:
        raise MissError("it has a volatile or atomic access")

    def made(
        kind: str, *operands: Value, detail: str = "", to: list[str] | None = None
    ) -> Instruction:
        return Instruction(found["result"], opcode, kind, operands, flags, detail, tuple(to or ()))

    if opcode in ("call", "invoke"):
        if not (call := _CALL.fullmatch(rest)):
            raise MissError("it calls through a pointer, or holds assembly")
        if call["callee"].startswith("@llvm.memset.p0.i64"):
            start, byte, length, is_volatile = map(_value, split(call["arguments"], ","))
            if (byte.text, is_volatile.text) == ("0", "false"):
                return Instruction(None, "clear", "void", (length, start), flags)
        if call["callee"].startswith("@llvm.") and call["type"] == "void":
            return made("void", detail=call["callee"])
        arguments = map(_value, split(call["arguments"], ","))
        labels = [call["next"]] if call["next"] else []
        return made(call["type"], *arguments, detail=call["callee"], to=labels)
    if opcode in CASTS:
        source, _, kind = rest.rpartition(" to ")
        return made(_scalar(kind), _value(source))

    parts = split(rest, ",")
    if opcode in ("icmp", "fcmp"):
        predicate, _, first = parts[0].partition(" ")
        left = _value(first)
        return made("i1", left, Value(left.type, parts[1]), detail=predicate)
    if opcode in BINARY:
        left = _value(parts[0])
        return made(left.type, left, Value(left.type, parts[1]))
    if opcode == "phi":
        kind, _, parts[0] = parts[0].partition(" ")
        pairs = [split(part[1:-1], ",") for part in parts] if _scalar(kind) else []
        return made(kind, *(Value(kind, pair[0]) for pair in pairs), to=[p[1] for p in pairs])
    if opcode == "br":
        labels = [part.removeprefix("label ") for part in parts if part.startswith("label ")]
        return made("void", *map(_value, parts[: -len(labels)]), to=labels)
    if opcode == "load":
        return made(_scalar(parts[0]), _value(parts[1]))
    if opcode == "getelementptr":
        return made("ptr", *map(_value, parts[1:]), detail=parts[0])
    if (opcode, rest) == ("ret", "void"):
        return made("void")
    if opcode in ("store", "select", "fneg", "freeze", "ret"):
        operands = list(map(_value, parts))
        return made(operands[-1].type, *operands)
    raise MissError(f"it has the instruction {opcode}")


def _scalar(kind: str) -> str:
    if not _SCALAR.fullmatch(kind):
        raise MissError(f"it has a value of the type {kind}")
    return kind


def _value(text: str) -> Value:
    kind, *words = split(text, " ")
    if any(word.startswith("byval") for word in words):
        raise MissError("it passes a structure by value")
    if any(word.startswith("addrspace") for word in words):
        raise MissError("it has a pointer into another address space")
    expression = _CONSTANT_EXPRESSION.search(text) if words[-1].startswith("(") else None
    return Value(_scalar(kind), expression[0] if expression else words[-1])
