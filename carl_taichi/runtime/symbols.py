"""Finds functions and objects in Taichi's compiled library that its Python interface does not offer."""

import ctypes
import functools
import mmap
import platform
import struct
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from carl_taichi.runtime.backend import ti

_EXPORTED = b"PyInit_taichi_python"
_SECTION = np.dtype({"names": ["type", "at", "size", "link"], "formats": "u4 u8 u8 u4".split(),
                     "offsets": [4, 24, 32, 40], "itemsize": 64})  # fmt: skip
_SYMBOL = np.dtype([("name", "u4"), ("kind", "u4"), ("value", "u8"), ("size", "u8")])
_SHT_SYMTAB = 2
_PE_CODE_SHIFT = 0x1000 - 0x400  # from the code's place in the file to its place in memory


@dataclass(frozen=True)
class Function:
    """Linux's wheels have a table of symbols. Windows' have none, so there a function is known by how it begins."""

    elf_symbol: bytes
    windows_code: str  # in hex, with a dash for four bytes that differ between the wheels


HOST_CPU_NAME = Function(  # llvm::sys::getHostCPUName()
    b"_ZN4llvm3sys14getHostCPUNameEv", "415741564155415456575553504989c841bb07000000488d2d-31c04889de0fa24887f3"
)
KERNEL_HASH = Function(  # taichi::lang::get_hashed_offline_cache_key(config, device capabilities, kernel)
    b"_ZN6taichi4lang28get_hashed_offline_cache_keyB5cxx11"
    b"ERKNS0_13CompileConfigERKNS0_22DeviceCapabilityConfigEPNS0_6KernelE",
    "4c894c24204c89442418488954241048894c24084881ec88030000488b05-4833c44889842470030000c744242000000000488d8c24c0",
)


def pointer_at(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def object_address(wrapper: Any) -> int:
    """The address of the C++ object in a pybind11 wrapper, which keeps it first."""
    return pointer_at(id(wrapper) + object.__basicsize__)


@functools.cache
def address_of(function: Function) -> int | None:
    """None but in Taichi's published builds for x86-64."""
    if sys.platform not in ("linux", "win32") or platform.machine() not in ("x86_64", "AMD64"):
        return None
    library = ctypes.CDLL(path := ti._lib.core.__file__)
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        if sys.platform == "win32":
            head, tail = map(bytes.fromhex, function.windows_code.split("-"))
            address = library._handle + _PE_CODE_SHIFT + image.find(head)
            code = ctypes.string_at(address, len(head) + 4 + len(tail))
            return address if code.startswith(head) and code.endswith(tail) else None
        value, exported = _symbol_values(image, function.elf_symbol, _EXPORTED)
    if value is None or exported is None:
        return None
    return ctypes.c_size_t.from_buffer(library[_EXPORTED.decode()]).value - exported + value


def _symbol_values(image: mmap.mmap, *names: bytes) -> list[int | None]:
    """From an ELF file's table. A library would parse all of its symbols, which takes longer than a warm start."""
    sections_at, section_count = struct.unpack_from("<40xQ12xH", image)
    sections = np.frombuffer(image, _SECTION, section_count, sections_at).copy()
    for _, at, size, link in sections[sections["type"] == _SHT_SYMTAB].tolist():
        symbols, strings_at = np.frombuffer(image[at : at + size], _SYMBOL), int(sections["at"][link])
        places = (image.find(b"\0%s\0" % name, strings_at) + 1 - strings_at for name in names)
        return [next(iter(symbols["value"][symbols["name"] == place].tolist()), None) for place in places]
    return [None] * len(names)
