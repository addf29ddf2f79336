"""The native path: machine code that is stored from run to run, and called without Taichi's launcher.

This module is the only door to it, and `CARL_TAICHI_NATIVE=0` shuts it. docs/runtime.md has what each part gains.
"""

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from carl_taichi.runtime import processor, progress, runtime
from carl_taichi.runtime.backend import impl
from carl_taichi.runtime.launch import Launch
from carl_taichi.runtime.native import machine_code
from carl_taichi.runtime.native.code_cache import stored_or_made
from carl_taichi.runtime.native.launcher import Chain, Launcher
from carl_taichi.runtime.native.threads import run_together
from carl_taichi.runtime.symbols import KERNEL_HASH, address_of, object_address
from carl_taichi.util.checks import one_of
from carl_taichi.util.log import log

__all__ = ["Job", "compile", "in_order", "obstacle", "run_together"]
_warn_once = functools.cache(log.warning)


@dataclass(frozen=True)
class Job:
    """A kernel to compile."""

    name: str
    trace: Callable[[], Any]
    settings: str  # of the compiler
    source: str | None  # names a built-in kernel's code, which then needs no trace once it is stored
    tree_id: int | None  # of a built-in kernel's fields. It depends on what the process made before them
    optimise_again: bool  # after `hoisting`


def obstacle(device: str | None = None) -> str | None:
    """Why kernels take the plain path, if they do, on `device` or else on the one that runs."""
    if one_of("CARL_TAICHI_NATIVE", os.environ.get("CARL_TAICHI_NATIVE") or "1", ("0", "1")) == "0":
        return "CARL_TAICHI_NATIVE is 0"
    if address_of(KERNEL_HASH) is None:
        return "the native path needs Taichi's published build for x86-64 Linux or Windows"
    if (device or runtime.running_device()) != "cpu":
        return "the native path is for the CPU"
    if runtime.running_device() and (impl.current_cfg().debug or impl.current_cfg().kernel_profiler):
        return "Taichi's debugger or profiler is on"
    return None


def compile(job: Job, types: Sequence[Any], example: Sequence[Any]) -> Launch | None:
    """None if the kernel must take the plain path after all. `example` holds arguments of these Taichi types."""
    settings = job.settings, job.optimise_again, job.tree_id is None, processor.name_in_taichi()

    def generate() -> bytes:
        with progress.compiling(job.name), runtime.compiler_flags({"offline_cache": False}):
            ir = machine_code.llvm_ir(job.trace())
            return machine_code.generate(ir, optimise_again=job.optimise_again, tree_id=job.tree_id)

    def by_trace() -> bytes:
        """So an edit elsewhere in the package costs a built-in kernel only its trace."""
        return stored_or_made(repr((settings, _trace_hash(job.trace()))), generate)

    try:
        code = by_trace() if job.source is None else stored_or_made(repr((settings, job.source)), by_trace)
    except machine_code.NoRoomError as error:
        _warn_once(f"carl_taichi: {error}, so kernels are slower and are not cached")
        return None
    return Launcher(machine_code.load(code, job.tree_id), types, example)


def in_order(launches: Sequence[tuple[Any, Sequence[Any]]], *, chained: bool) -> Callable[[], None]:
    """Makes these launches each time it is called. `Chain` says which kernels may be `chained`."""
    if chained and all(isinstance(launcher, Launcher) for launcher, _ in launches):
        return Chain(launches)

    def launch_each() -> None:
        for launcher, arguments in launches:
            launcher(arguments)

    return launch_each


def _trace_hash(traced: Any) -> bytes:
    """The key that Taichi's own cache gives a traced kernel. It covers the syntax tree, its fields and the settings."""
    program, string = impl.get_runtime().prog, (ctypes.c_size_t * 4)()  # room for a std::string
    arguments = program.config(), program.get_device_caps(), traced
    hasher = ctypes.PYFUNCTYPE(*[ctypes.c_void_p] * 5)(address_of(KERNEL_HASH) or 0)
    hasher(string, *map(object_address, arguments))
    return ctypes.string_at(string[0])  # one this long starts with the address of its text
