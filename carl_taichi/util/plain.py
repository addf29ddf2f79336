"""Values in Python's own types, which are all that a file may hold."""

from collections.abc import Mapping
from typing import Any


class NotPlain(TypeError):
    """The value is code, or holds some."""


def as_plain(value: Any) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if hasattr(value, "tolist"):  # NumPy's and torch's
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [as_plain(each) for each in value]
    if isinstance(value, Mapping):
        return {as_plain(key): as_plain(each) for key, each in value.items()}
    raise NotPlain(f"a checkpoint cannot hold a {type(value).__name__}")
