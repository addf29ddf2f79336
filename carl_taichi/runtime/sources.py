"""The source of Taichi functions as it was imported.

Taichi reads a function's file when it compiles, at the line that the function had when it was imported. After an edit
or a checkout in between, that is other code.
"""

import functools
import hashlib
import inspect
import linecache
import os
import time
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from carl_taichi.runtime import IMPORTED_AT

_PACKAGE_FILES = sorted(Path(__file__).parents[1].rglob("*.py"))
_PACKAGE_CHECKSUM = hashlib.sha256(b"\0".join(path.read_bytes() for path in _PACKAGE_FILES)).hexdigest()
_versions: dict[str, list[list[str]]] = {}  # by file name: the lines of each text that it has been seen to hold


def keep(function: Any) -> list[list[str]]:
    """Notes the text of the function's file: what Python has cached of it, and what it holds now."""
    file = function.__code__.co_filename
    cached = linecache.getlines(file, function.__globals__)
    linecache.checkcache(file)
    versions = _versions.setdefault(file, [])
    for lines in (cached, linecache.getlines(file, function.__globals__)):
        if lines and lines not in versions:
            versions.append(lines)
    return versions


def imported_lines(function: Any) -> tuple[list[str], int] | None:
    """Like `inspect.getsourcelines`. None if the function has no file, as at Python's prompt."""
    code, versions = function.__code__, keep(function)
    if len(versions) > 1 or _has_changed(code.co_filename):
        versions = [lines for lines in versions if code in _compiled("".join(lines))]
        if not versions:
            raise OSError(f"{code.co_filename} has changed since it was imported. Import it again, or restart")
    return (list(inspect.getblock(versions[-1][code.co_firstlineno - 1 :])), code.co_firstlineno) if versions else None


def package_checksum() -> str | None:
    """None once a file of the package has changed: the modules in memory may then be from before or after."""
    return None if any(map(_has_changed, _PACKAGE_FILES)) else _PACKAGE_CHECKSUM


def _has_changed(file: str | Path) -> bool:
    """A time in the future comes from another machine's clock, and a notebook's cell has no file."""
    try:
        status = os.stat(file)
    except OSError:
        return False
    return any(IMPORTED_AT <= changed <= time.time() + 1 for changed in (status.st_mtime, status.st_ctime))


@functools.cache
def _compiled(text: str) -> frozenset[CodeType]:
    def nested(code: CodeType) -> Iterator[CodeType]:
        yield code
        yield from (each for constant in code.co_consts if isinstance(constant, CodeType) for each in nested(constant))

    try:
        return frozenset(nested(compile(text, "", "exec", dont_inherit=True)))
    except SyntaxError:
        return frozenset()
