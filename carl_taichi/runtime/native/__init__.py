"""The native path: machine code that is stored from run to run, and called without Taichi's launcher.

This module is the only door to it, and `CARL_TAICHI_NATIVE=0` shuts it. docs/runtime.md has what each part gains.
"""

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from carl_taichi.runtime import processor, progress, runtime, sources
from carl_taichi.runtime.backend import impl, ti
from carl_taichi.runtime.launch import Launch
from carl_taichi.runtime.native import machine_code
from carl_taichi.runtime.native.code_cache import stored_or_made
from carl_taichi.runtime.native.launcher import Chain, Launcher
from carl_taichi.runtime.native.threads import run_together
from carl_taichi.runtime.symbols import KERNEL_HASH, address_of, object_address
from carl_taichi.util.checks import one_of
from carl_taichi.util.log import log

if TYPE_CHECKING:
    from carl_taichi.runtime.kernel import Kernel

__all__ = ["compile", "in_order", "obstacle", "run_together"]
_warn_once = functools.cache(log.warning)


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


def compile(kernel: "Kernel", arguments: Sequence[Any]) -> Launch | None:
    """None if the kernel takes the plain path."""
    if obstacle():
        return None
    # A tree's id depends on what the process made before it, so a built-in kernel is told its own as it is loaded.
    tree_id = None if kernel.variant is None else getattr(arguments[0], "tree_id", None)
    overrides = sorted(item for item in os.environ.items() if item[0].startswith("TI_"))  # of any of Taichi's settings
    settings = ti.__version__, overrides, kernel.flags, kernel.in_arrays, tree_id is None, processor.name_in_taichi()

    def generate() -> bytes:
        with progress.compiling(kernel.name), runtime.compiler_flags({"offline_cache": False}):
            ir = machine_code.llvm_ir(kernel.trace(*arguments))
            return machine_code.generate(ir, optimise_again=kernel.in_arrays, tree_id=tree_id)

    def by_trace() -> bytes:
        """So an edit elsewhere in the package costs a built-in kernel only its trace."""
        return stored_or_made((settings, _trace_hash(kernel.trace(*arguments))), generate)

    try:
        source = _source_identity(kernel, arguments)
        code = stored_or_made((settings, source), by_trace) if source else by_trace()
    except machine_code.NoRoomError as error:
        _warn_once(f"carl_taichi: {error}, so kernels are slower and are not cached")
        return None
    return Launcher(machine_code.load(code, tree_id), kernel.types, arguments[kernel.takes_static :])


def in_order(launches: Sequence[tuple[Any, Sequence[Any]]], *, chained: bool) -> Callable[[], None]:
    """Makes these launches each time it is called. `Chain` says which kernels may be `chained`."""
    if chained and all(isinstance(launcher, Launcher) for launcher, _ in launches):
        return Chain(launches)

    def launch_each() -> None:
        for launcher, arguments in launches:
            launcher(arguments)

    return launch_each


def _source_identity(kernel: "Kernel", arguments: Sequence[Any]) -> tuple[Any, ...] | None:
    """All else that a built-in kernel's code depends on, if Taichi was started here."""
    if kernel.variant is None or not runtime.own_cache() or (checksum := sources.package_checksum()) is None:
        return None
    process = str(impl.current_cfg().default_fp), impl.current_cfg().cpu_max_num_threads
    dimensions = [len(getattr(argument, "shape", ())) for argument in arguments[1:]]
    return checksum, process, kernel.module, kernel.name, kernel.variant, arguments[0].identity, dimensions


def _trace_hash(traced: Any) -> bytes:
    """The key that Taichi's own cache gives a traced kernel. It covers the syntax tree, its fields and the settings."""
    program, string = impl.get_runtime().prog, (ctypes.c_size_t * 4)()  # room for a std::string
    arguments = program.config(), program.get_device_caps(), traced
    hasher = ctypes.PYFUNCTYPE(*[ctypes.c_void_p] * 5)(address_of(KERNEL_HASH) or 0)
    hasher(string, *map(object_address, arguments))
    return ctypes.string_at(string[0])  # one this long starts with the address of its text
