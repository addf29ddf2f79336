"""The one owner of `ti.init`, and of the compiler flags without which Taichi 1.7.4 miscompiles."""

import atexit
import contextlib
import ctypes
import hashlib
import io
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from carl_taichi.runtime import cuda, processor, sharing
from carl_taichi.runtime.backend import impl, ti
from carl_taichi.runtime.cache import TaichiCache
from carl_taichi.runtime.lanes import gpu_block_size, gpu_holds_locals
from carl_taichi.runtime.shortcuts import replaced

# Loop-invariant caching reads stale values when two indices alias, and the "advanced" passes can read
# a vector's old component after a branch. Gradients are wrong without those passes, so there vectors
# are split into scalars first. tests/runtime/test_runtime.py holds a case of each.
# Changing a flag means renaming the cache's folder: see `cache.CACHE_NAME`.
FORWARD_FLAGS = {
    "cache_loop_invariant_global_vars": False,
    "make_cpu_multithreading_loop": False,  # it gives a thread no fewer than 512 iterations
    "advanced_optimization": False,
    "cfg_optimization": False,  # slow on a long kernel, and LLVM does the same work afterwards
    "force_scalarize_matrix": False,
    "opt_level": 1,
}
GRADIENT_FLAGS = FORWARD_FLAGS | {
    "advanced_optimization": True,
    "cfg_optimization": True,
    "force_scalarize_matrix": True,
    # Taichi allocates an autodiff stack 4 bytes short, so one that it sizes exactly loses its last adjoint to LLVM.
    # This is the size that it gives to all the others. tests/autograd/test_gradients.py holds a case.
    "ad_stack_size": 32,
}
FENV_BYTES = 64  # room for any C library's `fenv_t`


@dataclass(frozen=True, eq=False)
class Runtime:
    """The Taichi program of this process."""

    device: str
    precision: int
    threads: int
    program: Any = field(repr=False)
    process_id: int = field(default_factory=os.getpid)

    def check(self) -> None:
        """Raises where a launch would hang or crash the process."""
        if os.getpid() != self.process_id:
            raise RuntimeError(
                "carl_taichi was started before this process was forked, and Taichi does not survive a fork. "
                "Use multiprocessing's 'spawn' or 'forkserver' start method"
            )
        if impl.get_runtime().prog is not self.program:
            raise RuntimeError(
                "ti.init or ti.reset was called after this simulation was made, which destroyed its state. "
                "Call ti.init before making simulations, or not at all"
            )


_runtime: Runtime | None = None
_taichi_cache: TaichiCache | None = None  # of the program that was started here


def own_cache() -> TaichiCache | None:
    """None if the application started Taichi, whose settings and cache are then its own affair."""
    return _taichi_cache if _taichi_cache and _taichi_cache.program is impl.get_runtime().prog else None


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_threads(wanted: int | None) -> int:
    """No more than the cores, and all of them for None."""
    return min(wanted or available_cores(), available_cores())


def running_device() -> str | None:
    """The back end that Taichi is on in this process, whoever started it."""
    if impl.get_runtime().prog is None:
        return None
    arch = impl.current_cfg().arch
    return "cpu" if arch == ti.cpu else str(arch.name)


def on_device(device: str | None = None) -> contextlib.AbstractContextManager[None]:
    """For whatever makes Taichi call a GPU's driver."""
    on_cuda = (device or running_device()) == "cuda" and cuda.driver_library() is not None
    return cuda.own_context() if on_cuda else contextlib.nullcontext()


@contextlib.contextmanager
def making_fields() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        raise RuntimeError("a simulation that needs new Taichi fields must be made on the main thread")
    with on_device():
        yield
        impl.get_runtime().materialize()  # or the first trace would, which only the main thread may


def start(device: str, precision: int | None = None) -> Runtime:
    """The runtime on "cpu" or "cuda". One that the application started is adopted, never restarted."""
    global _runtime
    gpu_block_size(), gpu_holds_locals()  # so that a bad one is an error now, and not inside the compiler
    if _runtime is not None and os.getpid() != _runtime.process_id:
        _runtime.check()
    if impl.get_runtime().prog is None:
        try:
            _init_taichi(device, precision or 32)
        except RuntimeError as error:
            if device != "cuda":
                raise
            stop(device_has_failed=True)  # or the next start would adopt the half-made program
            raise cuda.explained(error) from error
    if running_device() != device:
        raise ValueError(
            f"device must be {running_device()!r}, on which Taichi already runs in this process, got {device!r}. "
            "One process has one back end"
        )
    config, program = impl.current_cfg(), impl.get_runtime().prog
    if _runtime is None or _runtime.program is not program:
        if config.default_ip != ti.i32 or config.default_fp not in (ti.f32, ti.f64):
            raise RuntimeError("carl_taichi needs Taichi started with default_ip=ti.i32 and 32- or 64-bit floats")
        _runtime = Runtime(device, 64 if config.default_fp == ti.f64 else 32, config.cpu_max_num_threads, program)
        if device == "cpu":
            sharing.share_cores()
    if precision not in (None, _runtime.precision):
        raise RuntimeError(
            f"this process already runs at precision={_runtime.precision}; set the precision before any simulation"
        )
    return _runtime


def stop(*, device_has_failed: bool = False) -> None:
    """Ends every simulation of this process, so that the next one starts Taichi and traces its kernels afresh."""
    global _taichi_cache
    if device_has_failed and impl.get_runtime().prog is not None:
        impl.current_cfg().arch = ti._lib.core.host_arch()  # Taichi then leaves the driver alone
    if _taichi_cache is not None:
        _taichi_cache.close()
        _taichi_cache = None
    ti.reset()


@atexit.register  # on import, so that it runs after the handlers that an application registers for its simulations
def _stop_at_exit() -> None:
    """Taichi would write its cache later, unguarded."""
    if _taichi_cache is not None and (_runtime is None or _runtime.process_id == os.getpid()):
        stop() if own_cache() else _taichi_cache.close()


def _init_taichi(device: str, precision: int) -> None:
    global _taichi_cache
    if _taichi_cache is not None:  # the application has reset the last program
        stop()
    overridden = os.environ.pop("TI_ARCH", None)  # it would silently win over `arch`
    try:
        with contextlib.redirect_stdout(io.StringIO()), _float_mode_kept(), on_device(device):
            ti.init(
                arch=ti.cuda if device == "cuda" else ti.cpu,
                enable_fallback=False,
                default_fp=ti.f64 if precision == 64 else ti.f32,
                cpu_max_num_threads=available_cores(),
                cache_loop_invariant_global_vars=False,  # for users' own kernels on our fields too
                log_level="warn",
            )
    finally:
        if overridden is not None:
            os.environ["TI_ARCH"] = overridden
    optimised_for = processor.optimised_for() if device == "cpu" else device  # Taichi's key leaves the processor out
    _taichi_cache = TaichiCache(f"taichi-{hashlib.sha256(optimised_for.encode()).hexdigest()[:8]}")


@contextlib.contextmanager
def _float_mode_kept() -> Iterator[None]:
    """`ti.init` leaves the thread flushing denormals to zero, which would change the application's own arithmetic."""
    c_library, saved = ctypes.CDLL("ucrtbase" if os.name == "nt" else None), ctypes.create_string_buffer(FENV_BYTES)
    c_library.fegetenv(saved)
    try:
        yield
    finally:
        c_library.fesetenv(saved)


def compiler_flags(flags: dict[str, Any]) -> contextlib.AbstractContextManager[None]:
    """Sets flags for our kernels only, so that the application's own keep theirs."""
    return replaced(impl.current_cfg(), **flags)
