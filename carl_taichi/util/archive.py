"""Reads an `.npz` file that anyone may have written. `numpy.load` would allocate whatever a header claims."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

MAX_MEMBERS = 1000

_HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}
# RuntimeError is zipfile's answer to a password, and the last three are NumPy's to a garbled header.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, SyntaxError, tokenize.TokenError, TypeError)


def read_arrays(path: Path, max_unpacked_bytes: int) -> dict[str, NDArray[Any]]:
    """The arrays by name. A `ValueError` says what is wrong with the file, without naming it."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            _check_members(members, max_unpacked_bytes)
            arrays = {}
            for member in members:
                with archive.open(member) as file:
                    arrays[member.filename.removesuffix(".npy")] = _read_array(file, member)
            return arrays
    except _DAMAGE as error:
        raise ValueError("the file is cut short or damaged") from error


def _check_members(members: list[zipfile.ZipInfo], max_unpacked_bytes: int) -> None:
    if (size := sum(member.file_size for member in members)) > max_unpacked_bytes:
        raise ValueError(f"it would unpack to {size / 2**30:,.1f} GiB, and the limit is {max_unpacked_bytes >> 30} GiB")
    if len(members) > MAX_MEMBERS:
        raise ValueError(f"it holds {len(members):,} arrays, and the limit is {MAX_MEMBERS:,}")
    # zipfile puts no bound on what the other methods unpack at a time.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("it is compressed by a method other than deflate")


def _read_array(file: IO[bytes], member: zipfile.ZipInfo) -> NDArray[Any]:
    try:
        shape, fortran_order, dtype = _HEADER_READERS[npy.read_magic(file)](file)
    except (KeyError, ValueError) as error:
        raise zipfile.BadZipFile from error
    if dtype.kind not in "biuf":
        raise ValueError(f"{member.filename!r} holds {dtype}, not numbers")
    size = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or size != member.file_size - file.tell() or len(data := file.read(size)) != size:
        raise zipfile.BadZipFile
    return np.frombuffer(bytearray(data), dtype).reshape(shape, order="F" if fortran_order else "C")


def checked_array(arrays: Mapping[str, NDArray[Any]], name: str, dtype: type, *shape: int | None) -> NDArray[Any]:
    """None in `shape` stands for any length."""
    if name not in arrays:
        raise ValueError(f"{name} is missing")
    array = arrays[name]
    if array.ndim != len(shape) or any(size not in (None, got) for size, got in zip(shape, array.shape, strict=True)):
        raise ValueError(f"{name} must have shape {str(shape).replace('None', 'n')}, got {array.shape}")
    # Widening could take eight times the memory that the limit on unpacking allows.
    if not np.can_cast(array.dtype, dtype, "same_kind") or array.itemsize < np.dtype(dtype).itemsize // 2:
        raise ValueError(f"{name} must be {np.dtype(dtype)}, got {array.dtype}")
    return array.astype(dtype, copy=False)
