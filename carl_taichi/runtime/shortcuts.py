"""Spares Taichi's Python half the work that it does in vain as it imports, decorates and traces."""

import contextlib
import gc
import inspect
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextlib.contextmanager
def no_module_search() -> Iterator[None]:
    """Each of Taichi's decorators reads a line of its caller, for which `inspect` goes through every loaded module."""
    search = inspect.getmodule

    def module_of(subject: Any, filename: str | None = None) -> Any:
        return None if inspect.isframe(subject) else search(subject, filename)

    with replaced(inspect, "getmodule", module_of):
        yield


@contextlib.contextmanager
def no_garbage_collection() -> Iterator[None]:
    """For work that makes objects by the million: each full collection would go through all of torch's too."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
