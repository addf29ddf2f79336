"""Imports Taichi without its banner and without its version check, which contacts a server."""

import os

from carl_taichi.runtime.shortcuts import no_garbage_collection, no_module_search

os.environ["TI_SKIP_VERSION_CHECK"] = "ON"
os.environ.setdefault("ENABLE_TAICHI_HEADER_PRINT", "0")

with no_module_search(), no_garbage_collection():
    import taichi as ti
    from taichi.lang import impl
    from taichi.lang.expr import Expr
    from taichi.ui.utils import get_field_info

__all__ = ["Expr", "get_field_info", "impl", "ti"]
