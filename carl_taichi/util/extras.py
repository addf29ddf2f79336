"""Packages that only some features need."""

import importlib
from typing import Any


def require(module: str, purpose: str, *, extra: str) -> Any:
    """Imports the module, or says which of this package's extras brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ValueError(f'{purpose} needs {error.name}: in the clone, pip install ".[{extra}]"') from None
