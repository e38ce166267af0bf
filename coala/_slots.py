"""Points an extension module's BLAS imports at the runtime's hooks, and back.

A module calls another library through a slot of its global offset table. Changing the slot catches
every call that the module makes, whichever Python function or operator led there.
"""

import ctypes
import os
from functools import cache

from . import _runtime

_DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 5, 6, 10
_DT_JMPREL, _DT_PLTRELSZ, _DT_RELA, _DT_RELASZ, _DT_RELACOUNT = 23, 2, 7, 8, 0x6FFFFFF9
_SLOT_TYPES = {6, 7, 1025, 1026}  # GLOB_DAT and JUMP_SLOT, on x86-64 and on AArch64
_SYMBOL_BYTES = _RELOCATION_BYTES = 24
_RTLD_DI_LINKMAP = 2
_LONGEST_PREFIX = len("scipy_cblas_d")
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


def _hooked_names(names: bytes) -> list[tuple[int, bytes]]:
    """The hooks' symbols in a table of names, with their offsets."""
    found = []
    for stem in _stems():
        end = 0
        while (position := names.find(stem, end)) >= 0:
            end = names.index(b"\0", position)
            # The linker lets a name share its bytes with the end of a longer one.
            starts = range(
                max(names.rfind(b"\0", 0, position) + 1, position - _LONGEST_PREFIX), position
            )
            found += [
                (at, names[at:end]) for at in starts if names[at:end] in _runtime.hook_symbols()
            ]
    return found


def _blas_slots(handle: int) -> list[tuple[bytes, int]]:
    base, section = _dynamic_section(handle)

    def address(tag: int) -> int:
        # glibc relocates these in place, unless the section is read-only.
        return section[tag] if section[tag] >= base else base + section[tag]

    def table(tag: int, size_tag: int) -> bytes:
        return ctypes.string_at(address(tag), section[size_tag]) if tag in section else b""

    names = table(_DT_STRTAB, _DT_STRSZ)
    wanted = dict(_hooked_names(names))
    if not wanted:
        return []
    # Most relocations come first and name no symbol.
    nameless = section.get(_DT_RELACOUNT, 0) * _RELOCATION_BYTES
    relocations = table(_DT_RELA, _DT_RELASZ)[nameless:] + table(_DT_JMPREL, _DT_PLTRELSZ)
    words = memoryview(relocations).cast("I")
    indices = words[3::6].tolist()
    # Each symbol begins with the offset of its name.
    symbols = ctypes.string_at(address(_DT_SYMTAB), (max(indices, default=0) + 1) * _SYMBOL_BYTES)
    name_offsets = memoryview(symbols).cast("I")[::6].tolist()
    by_index = {index: wanted[at] for index, at in enumerate(name_offsets) if at in wanted}
    return [
        (by_index[index], base + memoryview(relocations).cast("Q")[3 * row])
        for row, index in enumerate(indices)
        if index in by_index and words[6 * row + 2] in _SLOT_TYPES
    ]


def _is_writable(address: int) -> bool:
    """Has the kernel copy a byte onto itself, which it refuses without a signal."""
    source, sink = os.pipe()
    _libc.write(sink, ctypes.c_void_p(address), ctypes.c_size_t(1))
    os.close(sink)
    is_written = _libc.read(source, ctypes.c_void_p(address), ctypes.c_size_t(1)) == 1
    os.close(source)
    return bool(is_written)


def _store(values: dict[int, int]) -> None:
    """Stores to slots, which a module linked with `-z now` keeps on read-only pages."""
    page_bytes = os.sysconf("SC_PAGESIZE")
    for page, any_slot in {slot - slot % page_bytes: slot for slot in values}.items():
        span = ctypes.c_void_p(page), ctypes.c_size_t(page_bytes)
        is_sealed = not _is_writable(any_slot + 7)  # a pointer's last byte, which stays the same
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
