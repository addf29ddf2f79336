"""Keeps each replay's usable frames on disk, since parsing one takes a second or two."""

import contextlib
import functools
import hashlib
import importlib.metadata
import itertools
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carl_taichi.replay.game_replay import MAX_REPLAY_BYTES
from carl_taichi.replay.load import caveats_of, read_recording
from carl_taichi.replay.recording import MAX_UNPACKED_BYTES, Recording
from carl_taichi.replay.usable import Kind, Table, usable_frames
from carl_taichi.runtime.cache import cache_folder
from carl_taichi.util.archive import read_arrays
from carl_taichi.util.files import AnyPath, as_path, replacing

MAX_CACHE_BYTES = 8 << 30


def chosen_folder(cache: bool | AnyPath) -> Path | None:
    if isinstance(cache, bool):
        return cache_folder().parent / "replays" if cache else None
    return as_path("cache", cache)


def _read(file: Path) -> tuple[dict[Kind, Table], list[str]]:
    recording = read_recording(file)
    if not isinstance(recording, Recording):
        raise ValueError(f"files must hold matches, and {file} is a recording of an MJCF model")
    return usable_frames(recording), caveats_of(recording)


def read_through_cache(file: Path, folder: Path | None) -> tuple[dict[Kind, Table], list[str]]:
    """An entry is named after the replay's content, so a file may be moved, and an edited one is read afresh."""
    entry = None
    if folder is not None and file.suffix.lower() == ".replay" and file.is_file():
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError), file.open("rb") as content:
            if file.stat().st_size <= MAX_REPLAY_BYTES:
                entry = folder / f"{hashlib.file_digest(content, 'sha256').hexdigest()[:32]}.npz"
                found = _from_entry(read_arrays(entry, MAX_UNPACKED_BYTES))
                with contextlib.suppress(OSError):
                    entry.touch()
                return found
    tables, caveats = _read(file)
    if entry is not None:
        header = {"reader": _reader_version(), "kinds": list(tables), "caveats": caveats}
        arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        for number, table in enumerate(tables.values()):
            arrays |= {f"{number}.{name}": values for name, values in table.items()}
        with contextlib.suppress(OSError, ValueError), replacing(entry) as out:  # a full or read-only disk only slows
            np.savez(out, **arrays)
    return tables, caveats


def trim(folder: Path) -> None:
    """Deletes the entries that were used longest ago, down to `MAX_CACHE_BYTES`. Other files there are left alone."""
    with contextlib.suppress(OSError):  # another process may be trimming too
        entries = sorted(folder.glob(f"{'[0-9a-f]' * 32}.npz"), key=lambda entry: -entry.stat().st_mtime)
        for entry, total in zip(entries, itertools.accumulate(each.stat().st_size for each in entries), strict=True):
            if total > MAX_CACHE_BYTES:
                entry.unlink()


def _from_entry(arrays: dict[str, NDArray[Any]]) -> tuple[dict[Kind, Table], list[str]]:
    header = json.loads(arrays.pop("header").tobytes())
    if header["reader"] != _reader_version():
        raise ValueError("another reader wrote it")
    tables: dict[Kind, Table] = defaultdict(dict)
    for key, values in arrays.items():
        number, _, name = key.partition(".")
        tables[tuple(header["kinds"][int(number)])][name] = values
    return tables, header["caveats"]


@functools.cache
def _reader_version() -> str:
    """Changes with this package's readers and with the parser, so that no entry outlives a correction to either."""
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))))
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        digest.update(importlib.metadata.version("subtr-actor-py").encode())
    return digest.hexdigest()
