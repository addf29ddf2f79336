"""Spares Taichi's Python half the work that it does in vain as it imports, decorates and traces."""

import contextlib
import gc
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

from carl_taichi.runtime.sources import imported_lines


@contextlib.contextmanager
def replaced(owner: Any, **values: Any) -> Iterator[None]:
    originals = {name: getattr(owner, name) for name in values}
    try:
        for name, value in values.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in originals.items():
            setattr(owner, name, value)


@contextlib.contextmanager
def no_module_search() -> Iterator[None]:
    """Each of Taichi's decorators reads a line of its caller, for which `inspect` goes through every loaded module."""
    search = inspect.getmodule

    def module_of(subject: Any, filename: str | None = None) -> Any:
        return None if inspect.isframe(subject) else search(subject, filename)

    with replaced(inspect, getmodule=module_of):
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


def _position(context: Any, node: Any) -> str:
    """Taichi typesets a source excerpt for every syntax node, in case of an error. A line number is enough."""
    return f'File "{context.file}", line {node.lineno + context.lineno_offset}:\n'


@contextlib.contextmanager
def quick_trace() -> Iterator[None]:
    """It also gives Taichi each function's source as that was imported."""
    from taichi.lang import kernel_impl as walker  # not at the top, since `backend` imports Taichi with these

    find_source, sources = walker.getsourcelines, dict[tuple[str, CodeType], Any]()

    def source_lines(wrapper: Any) -> Any:
        """Taichi would find and tokenise a function's source again at each call."""
        function = inspect.unwrap(wrapper)
        key = function.__code__.co_filename, function.__code__
        if key not in sources:
            sources[key] = imported_lines(function) or find_source(function)
        return sources[key]

    with (
        replaced(walker.ASTTransformerContext, get_pos_info=_position),
        replaced(walker, getsourcelines=source_lines),
        no_garbage_collection(),
        no_module_search(),  # the first walk imports more of Taichi
    ):
        yield
