"""Finds functions and objects in Taichi's compiled library that its Python interface does not offer."""

import ctypes
import functools
import mmap
import struct
import sys
from typing import Any

import numpy as np

from carl_taichi.runtime.backend import ti

_EXPORTED = b"PyInit_taichi_python"
_SECTION = np.dtype({"names": ["type", "at", "size", "link"], "formats": "u4 u8 u8 u4".split(),
                     "offsets": [4, 24, 32, 40], "itemsize": 64})  # fmt: skip
_SYMBOL = np.dtype([("name", "u4"), ("kind", "u4"), ("value", "u8"), ("size", "u8")])
_SHT_SYMTAB = 2


def pointer_at(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def object_address(wrapper: Any) -> int:
    """The address of the C++ object in a pybind11 wrapper, which keeps it first."""
    return pointer_at(id(wrapper) + object.__basicsize__)


@functools.cache
def function_address(mangled_name: bytes) -> int | None:
    """None if the library has no table of symbols. Of Taichi's wheels, only Linux's has."""
    if sys.platform != "linux":
        return None
    path = ti._lib.core.__file__
    function, exported = _symbol_values(path, mangled_name, _EXPORTED)
    if function is None or exported is None:
        return None
    return ctypes.c_size_t.from_buffer(ctypes.CDLL(path)[_EXPORTED.decode()]).value - exported + function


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
