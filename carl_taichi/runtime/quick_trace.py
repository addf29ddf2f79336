"""Makes Taichi's walk over a kernel's source cheaper, and gives it the source that was imported."""

import contextlib
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

from carl_taichi.runtime.backend import ASTTransformerContext, ti
from carl_taichi.runtime.shortcuts import no_garbage_collection, no_module_search, replaced
from carl_taichi.runtime.sources import imported_lines


def _position(context: Any, node: Any) -> str:
    """Taichi typesets a source excerpt for every syntax node, in case of an error. A line number is enough."""
    return f'File "{context.file}", line {node.lineno + context.lineno_offset}:\n'


@contextlib.contextmanager
def quick_trace() -> Iterator[None]:
    walker = ti.lang.kernel_impl
    find_source, sources = walker.getsourcelines, dict[tuple[str, CodeType], Any]()

    def source_lines(wrapper: Any) -> Any:
        """Taichi would find and tokenise a function's source again at each call."""
        function = inspect.unwrap(wrapper)
        key = function.__code__.co_filename, function.__code__
        if key not in sources:
            sources[key] = imported_lines(function) or find_source(function)
        return sources[key]

    with (
        replaced(ASTTransformerContext, "get_pos_info", _position),
        replaced(walker, "getsourcelines", source_lines),
        no_garbage_collection(),
        no_module_search(),  # the first walk imports more of Taichi
    ):
        yield
