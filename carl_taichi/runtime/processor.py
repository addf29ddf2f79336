"""Keeps SIMD on processors that are newer than Taichi's LLVM, such as AMD's Zen 5.

LLVM 15 calls those "generic" and optimises for SSE2, which leaves the tick scalar and half as fast. Taichi has no
setting for the processor. So while one of our kernels compiles, the function that names it is overwritten, in this
process's memory, to name one that LLVM knows. The name only steers the optimiser: the code is made for the real one.
"""

import contextlib
import ctypes
import mmap
import platform
import struct
import sys
from collections.abc import Iterator

import numpy as np

from carl_taichi.runtime.symbols import HOST_CPU_NAME, address_of

UNKNOWN, STAND_IN = "generic", "haswell"  # Zen 3's name gives no faster code, and a compile half as long again
_PAGE_EXECUTE_READWRITE = 0x40


class _StringRef(ctypes.Structure):
    _fields_ = (("text", ctypes.c_void_p), ("length", ctypes.c_size_t))


def recognised() -> contextlib.AbstractContextManager[None]:
    return named(STAND_IN) if name_in_taichi() == UNKNOWN and has_avx2() else contextlib.nullcontext()


def optimised_for() -> str:
    """The processor that our kernels are optimised for."""
    with recognised():
        return name_in_taichi() or platform.processor()


def name_in_taichi() -> str | None:
    """None where Taichi's LLVM cannot be asked."""
    if (address := address_of(HOST_CPU_NAME)) is None:
        return None
    name = ctypes.CFUNCTYPE(_StringRef)(address)()
    return ctypes.string_at(name.text, name.length).decode()


@contextlib.contextmanager
def named(name: str) -> Iterator[None]:
    address, text = address_of(HOST_CPU_NAME), ctypes.create_string_buffer(name.encode())
    assert address is not None
    load = struct.pack(
        "<2sQcI", b"\x48\xb8", ctypes.addressof(text), b"\xba", len(name)
    )  # mov rax, text; mov edx, length
    # Windows returns a struct through memory: mov [rcx], rax; mov [rcx + 8], rdx; mov rax, rcx
    store = bytes.fromhex("488901 48895108 4889c8") if sys.platform == "win32" else b""
    returns_name = load + store + b"\xc3"
    original = ctypes.string_at(address, len(returns_name))
    _overwrite(address, returns_name)
    try:
        yield
    finally:
        _overwrite(address, original)


def has_avx2() -> bool:
    """By NumPy's account, whose newer releases name a level of x86-64 instead."""
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    return bool({"AVX2", "X86_V3"} & {*extensions.get("baseline", ()), *extensions.get("found", ())})


def _overwrite(address: int, code: bytes) -> None:
    """Does nothing where the system forbids it. Kernels are then slower, and no less right."""
    if sys.platform == "win32":
        protect, before = ctypes.windll.kernel32.VirtualProtect, ctypes.c_ulong()
        place = ctypes.c_void_p(address), ctypes.c_size_t(len(code))
        if protect(*place, _PAGE_EXECUTE_READWRITE, ctypes.byref(before)):
            ctypes.memmove(address, code, len(code))
            protect(*place, before, ctypes.byref(before))
    else:
        protect, offset = ctypes.CDLL(None).mprotect, address % mmap.PAGESIZE
        pages, runnable = (ctypes.c_void_p(address - offset), offset + len(code)), mmap.PROT_READ | mmap.PROT_EXEC
        if protect(*pages, runnable | mmap.PROT_WRITE) == 0:
            ctypes.memmove(address, code, len(code))
            protect(*pages, runnable)
