"""Keeps SIMD on processors that are newer than Taichi's LLVM, such as AMD's Zen 5. For x86-64 Linux.

LLVM 15 calls those "generic" and optimises for SSE2, which leaves the tick scalar and half as fast. Taichi has no
setting for the processor. So while one of our kernels compiles, the function that names it is overwritten, in this
process's memory, to name one that LLVM knows. The name only steers the optimiser: we make the code for the real one.
"""

import contextlib
import ctypes
import functools
import mmap
import struct
from collections.abc import Iterator

import numpy as np

from carl_taichi.runtime import machine_code
from carl_taichi.runtime.backend import ti

UNKNOWN, STAND_IN = b"generic", b"haswell"  # Zen 3's name gives no faster code, and a compile half as long again
STAND_IN_NEEDS = {"+avx2", "+fma"}
_NAMER = b"_ZN4llvm3sys14getHostCPUNameEv"  # llvm::sys::getHostCPUName, which Taichi's library does not export
_EXPORTED = b"PyInit_taichi_python"

_SECTION = np.dtype({"names": ["type", "at", "size", "link"], "formats": "u4 u8 u8 u4".split(),
                     "offsets": [4, 24, 32, 40], "itemsize": 64})  # fmt: skip
_SYMBOL = np.dtype([("name", "u4"), ("kind", "u4"), ("value", "u8"), ("size", "u8")])
_SHT_SYMTAB = 2


class _StringRef(ctypes.Structure):
    _fields_ = (("text", ctypes.c_void_p), ("length", ctypes.c_size_t))


def recognised() -> contextlib.AbstractContextManager[None]:
    needed = name_in_taichi() == UNKNOWN and STAND_IN_NEEDS <= set(machine_code.host()[1].split(","))
    return named(STAND_IN) if needed else contextlib.nullcontext()


def name_in_taichi() -> bytes | None:
    """None for a build of Taichi without symbols."""
    if (address := _namer_address()) is None:
        return None
    name = ctypes.CFUNCTYPE(_StringRef)(address)()
    return ctypes.string_at(name.text, name.length)


@contextlib.contextmanager
def named(name: bytes) -> Iterator[None]:
    address, text = _namer_address(), ctypes.create_string_buffer(name)
    assert address is not None
    # mov rax, text; mov edx, length; ret
    returns_name = struct.pack("<2sQcIc", b"\x48\xb8", ctypes.addressof(text), b"\xba", len(name), b"\xc3")
    original = ctypes.string_at(address, len(returns_name))
    _overwrite(address, returns_name)
    try:
        yield
    finally:
        _overwrite(address, original)


def _overwrite(address: int, code: bytes) -> None:
    """Does nothing where the system forbids it. Kernels are then slower, and no less right."""
    protect, offset = ctypes.CDLL(None).mprotect, address % mmap.PAGESIZE
    pages, runnable = (ctypes.c_void_p(address - offset), offset + len(code)), mmap.PROT_READ | mmap.PROT_EXEC
    if protect(*pages, runnable | mmap.PROT_WRITE) == 0:
        ctypes.memmove(address, code, len(code))
        protect(*pages, runnable)


@functools.cache
def _namer_address() -> int | None:
    path = ti._lib.core.__file__
    namer, exported = _symbol_values(path, _NAMER, _EXPORTED)
    if namer is None or exported is None:
        return None
    return ctypes.c_size_t.from_buffer(ctypes.CDLL(path)[_EXPORTED.decode()]).value - exported + namer


def _symbol_values(path: str, *names: bytes) -> list[int | None]:
    """From an ELF file's table. A library would parse all of its symbols, which takes longer than a warm start."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        sections_at, section_count = struct.unpack_from("<40xQ12xH", image)
        sections = np.frombuffer(image, _SECTION, section_count, sections_at).copy()
        for _, at, size, link in sections[sections["type"] == _SHT_SYMTAB].tolist():
            symbols, strings_at = np.frombuffer(image[at : at + size], _SYMBOL), int(sections["at"][link])
            places = (image.find(b"\0%s\0" % name, strings_at) + 1 - strings_at for name in names)
            return [next(iter(symbols["value"][symbols["name"] == place].tolist()), None) for place in places]
    return [None] * len(names)
