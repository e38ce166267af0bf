"""Points an extension module's BLAS imports at the runtime's hooks, and back.

A module calls another library through a slot of its global offset table. Changing the slot catches
every call that the module makes, whichever Python function or operator led there.
"""

import ctypes
import os
import struct

from . import _runtime

_DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 5, 6, 10
_RELOCATION_TABLES = ((23, 2), (7, 8))  # DT_JMPREL and DT_RELA, each with the tag of its size
_SLOT_TYPES = {6, 7, 1025, 1026}  # GLOB_DAT and JUMP_SLOT, on x86-64 and on AArch64
_SYMBOL_BYTES = 24
_RTLD_DI_LINKMAP = 2
_PROT_READ, _PROT_WRITE = 1, 2

_libc = ctypes.CDLL(None)
_seen: set[str] = set()
_originals: dict[int, int] = {}


def _word(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def _dynamic_section(path: str) -> tuple[int, dict[int, int]]:
    """A loaded module's base address, and its dynamic section by tag."""
    handle = ctypes.c_void_p(ctypes.CDLL(path, os.RTLD_NOLOAD)._handle)
    link_map = ctypes.c_size_t()
    _libc.dlinfo(handle, _RTLD_DI_LINKMAP, ctypes.byref(link_map))
    base, _name, entry = struct.unpack("3N", ctypes.string_at(link_map.value, 24))
    section = {}
    while tag := _word(entry):
        section[tag] = _word(entry + 8)
        entry += 16
    return base, section


def _blas_slots(path: str) -> list[tuple[bytes, int]]:
    base, section = _dynamic_section(path)

    def address(tag: int) -> int:
        # glibc relocates these in place, unless the section is read-only.
        return section[tag] if section[tag] >= base else base + section[tag]

    names = ctypes.string_at(address(_DT_STRTAB), section[_DT_STRSZ])
    # The linker lets a name share its bytes with the end of a longer one.
    wanted = {names.find(symbol + b"\0"): symbol for symbol in _runtime.hook_symbols()}
    if wanted.keys() == {-1}:
        return []
    # Each symbol begins with the offset of its name.
    name_offsets = ctypes.cast(address(_DT_SYMTAB), ctypes.POINTER(ctypes.c_uint32))
    relocations = b"".join(
        ctypes.string_at(address(table), section[size])
        for table, size in _RELOCATION_TABLES
        if table in section
    )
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
    if path in _seen:
        return
    try:
        slots = _blas_slots(path)
    except OSError:
        return
    _seen.add(path)
    hooks = {}
    for symbol, slot in slots:
        if hook := _runtime.library().coala_hook_for_slot(symbol, slot):
            _originals[slot] = _word(slot)
            hooks[slot] = hook
    _store(hooks)


def restore() -> None:
    _store(_originals)
    _originals.clear()
    _seen.clear()
