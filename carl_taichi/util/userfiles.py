"""Runs a Python file that the user names, such as an agent's or a training config's."""

import contextlib
import importlib.machinery
import importlib.util
import itertools
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from carl_taichi.util.files import AnyPath, as_path

_numbers = itertools.count()


def run_file(path: AnyPath) -> dict[str, Any]:
    """The names that the file defines. Each call runs it anew. Like a script, it can import its neighbours."""
    file = as_path("path", path)
    if not file.is_file():
        raise ValueError(f"cannot open {file}: {'it is not a file' if file.exists() else 'there is no such file'}")
    name, source = f"carl_taichi_user_file_{next(_numbers)}", file.resolve()
    loader = importlib.machinery.SourceFileLoader(name, str(source))
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader, origin=str(source)))
    module.__file__ = str(source)
    sys.modules[name] = module  # where `inspect` and `dataclasses` look for it
    if str(source.parent) not in sys.path:
        sys.path.append(str(source.parent))
    with blaming(file):
        # Not through cached bytecode, which misses an edit made within a second of the last.
        exec(loader.source_to_code(source.read_bytes(), str(source)), vars(module))
    return vars(module)


@contextlib.contextmanager
def blaming(file: Path, called: object = None) -> Iterator[None]:
    """Turns whatever the file's code raises into a `ValueError` that gives the line. `called` stands for its path."""
    try:
        yield
    except Exception as error:
        source, name, reason = str(file.resolve()), called or file, str(error)
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source]
        if isinstance(error, SyntaxError) and error.filename == source:
            lines, reason = [error.lineno], error.msg
        place = f"{name}, line {lines[-1]}" if lines and lines[-1] else name
        raise ValueError(f"{place}: {type(error).__name__}: {reason}") from error
