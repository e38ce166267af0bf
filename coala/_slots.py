"""Points an extension module's BLAS imports at the runtime's hooks, and back.

A module calls another library through a slot of its global offset table. Changing the slot catches
every call that the module makes, whichever Python function or operator led there.
"""

import ctypes
import os
import struct
from functools import cache

from . import _runtime

_DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 5, 6, 10
_DT_JMPREL, _DT_PLTRELSZ, _DT_RELA, _DT_RELASZ, _DT_RELACOUNT = 23, 2, 7, 8, 0x6FFFFFF9
_SLOT_TYPES = {6, 7, 1025, 1026}  # GLOB_DAT and JUMP_SLOT, on x86-64 and on AArch64
_SYMBOL_BYTES = _RELOCATION_BYTES = 24
_RTLD_DI_LINKMAP = 2
_PROT_READ, _PROT_WRITE = 1, 2

_Words = ctypes.POINTER(ctypes.c_size_t)
_libc = ctypes.CDLL(None)
_libc.dlopen.restype = ctypes.c_void_p
_seen: set[int] = set()
_originals: dict[int, int] = {}


def _dynamic_section(handle: int) -> tuple[int, dict[int, int]]:
    """A loaded module's base address, and its dynamic section by tag."""
    link_map = _Words()
    _libc.dlinfo(ctypes.c_void_p(handle), _RTLD_DI_LINKMAP, ctypes.byref(link_map))
    words, section, position = ctypes.cast(link_map[2], _Words), {}, 0
    while tag := words[position]:
        section[tag] = words[position + 1]
        position += 2
    return link_map[0], section


@cache
def _stems() -> set[bytes]:
    """A few texts, such as "gemm", one of which is in every hook's symbol."""
    plain = (symbol for symbol in _runtime.hook_symbols() if symbol.count(b"_") == 1)
    return {symbol[1:-1] for symbol in plain if symbol.endswith(b"_")}  # less its precision


def _blas_slots(handle: int) -> list[tuple[bytes, int]]:
    base, section = _dynamic_section(handle)

    def address(tag: int) -> int:
        # glibc relocates these in place, unless the section is read-only.
        return section[tag] if section[tag] >= base else base + section[tag]

    def table(tag: int, size_tag: int) -> bytes:
        return ctypes.string_at(address(tag), section[size_tag]) if tag in section else b""

    names = table(_DT_STRTAB, _DT_STRSZ)
    if not any(stem in names for stem in _stems()):
        return []
    # The linker lets a name share its bytes with the end of a longer one.
    wanted = {names.find(symbol + b"\0"): symbol for symbol in _runtime.hook_symbols()}
    # Each symbol begins with the offset of its name.
    name_offsets = ctypes.cast(address(_DT_SYMTAB), ctypes.POINTER(ctypes.c_uint32))
    # Most relocations come first and name no symbol.
    nameless = section.get(_DT_RELACOUNT, 0) * _RELOCATION_BYTES
    relocations = table(_DT_RELA, _DT_RELASZ)[nameless:] + table(_DT_JMPREL, _DT_PLTRELSZ)
    return [
        (symbol, base + offset)
        for offset, kind, index, _ in struct.iter_unpack("QIIq", relocations)
        if kind in _SLOT_TYPES and (symbol := wanted.get(name_offsets[index * _SYMBOL_BYTES // 4]))
    ]


def _is_writable(address: int) -> bool:
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            span, permissions, _ = line.split(b" ", 2)
            if address < int(span.partition(b"-")[2], 16):
                return b"w" in permissions
    return False


def _store(values: dict[int, int]) -> None:
    """Stores to slots, which a module linked with `-z now` keeps on read-only pages."""
    page_bytes = os.sysconf("SC_PAGESIZE")
    for page in {slot - slot % page_bytes for slot in values}:
        span = ctypes.c_void_p(page), ctypes.c_size_t(page_bytes)
        is_sealed = not _is_writable(page)
        if is_sealed and _libc.mprotect(*span, _PROT_READ | _PROT_WRITE) != 0:
            continue
        for slot, value in values.items():
            if page <= slot < page + page_bytes:
                ctypes.c_size_t.from_address(slot).value = value
        if is_sealed:
            _libc.mprotect(*span, _PROT_READ)


def redirect(path: str) -> None:
    """Does nothing if the module is not loaded, or has been redirected."""
    handle = _libc.dlopen(os.fsencode(path), os.RTLD_LAZY | os.RTLD_NOLOAD)
    if not handle or handle in _seen:
        return
    _seen.add(handle)
    hooks = {}
    for symbol, slot in _blas_slots(handle):
        if hook := _runtime.library().coala_hook_for_slot(symbol, slot):
            _originals[slot] = ctypes.c_size_t.from_address(slot).value
            hooks[slot] = hook
    _store(hooks)


def restore() -> None:
    _store(_originals)
    _originals.clear()
    _seen.clear()
