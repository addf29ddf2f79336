"""`ti.kernel`, compiled under our flags and launched without Taichi's Python-side checks."""

import functools
import hashlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from carl_taichi.runtime import cache, machine_code, processor
from carl_taichi.runtime.backend import impl, ti
from carl_taichi.runtime.forks import Fork
from carl_taichi.runtime.launch import Launcher, launch_through_taichi, unwrapped
from carl_taichi.runtime.progress import progress
from carl_taichi.runtime.quick_trace import quick_trace
from carl_taichi.runtime.runtime import (
    FORWARD_FLAGS,
    GRADIENT_FLAGS,
    available_cores,
    cache_in_use,
    compiler_flags,
    compiler_settings,
    running_device,
)
from carl_taichi.runtime.shortcuts import no_module_search
from carl_taichi.runtime.tracing import ARRAY_TYPES, Differentiable, is_static

Launch = Callable[[Sequence[Any]], None]

SHORT_COMPILE_S = 0.1
COMPILE_TIMEOUT_S = 180


class Kernel:
    """Arguments are numbers and arrays, after at most one `Static` object, for each of which it compiles anew.

    Types are checked on the first launch only. Taichi's own checks cost more than a small batch's step, so
    callers must keep to the same types, and to arrays on the kernel's device.
    """

    def __init__(
        self, function: Callable[..., None], *, gradient: bool = False, in_arrays: bool = False, source: str = ""
    ) -> None:
        declared = {name: annotation for name, annotation in function.__annotations__.items() if name != "return"}
        function.__annotations__ = {name: _taichi_type(annotation) for name, annotation in declared.items()}
        self.name, self._in_arrays, self._source = function.__name__, in_arrays, source
        self._takes_static = is_static(next(iter(declared.values())))
        self._types = list(function.__annotations__.values())[self._takes_static :]
        with no_module_search():
            compiled = ti.kernel(function)
        self._kernel = compiled._adjoint if gradient else compiled._primal
        self._flags = GRADIENT_FLAGS if gradient else FORWARD_FLAGS
        self._program: Any = None
        self._launchers: dict[Any, Launch] = {}
        self._forks: dict[Any, Fork] = {}

    def __call__(self, *arguments: Any) -> None:
        launcher, run_time_arguments = self.prepare(*arguments)
        launcher(run_time_arguments)

    def prepare(self, *arguments: Any) -> tuple[Any, Sequence[Any]]:
        """Compiles for these arguments, if that is still to do. Gives the launcher, and what to call it with."""
        program = impl.get_runtime().prog
        if program is not self._program:
            self._program, self._launchers = program, {}
        instance = arguments[0] if self._takes_static else None
        if instance not in self._launchers:
            self._launchers[instance] = self._compile(arguments)
        return self._launchers[instance], arguments[self._takes_static :]

    def is_cold(self, *arguments: Any) -> bool:
        """Whether the cache could hold a stock kernel's machine code, and does not."""
        may_be_stored = running_device() == "cpu" and machine_code.is_supported() and cache_in_use() is not None
        return may_be_stored and arguments[0] not in self._launchers and self._stored(arguments).read() is None

    def compile_ahead(self, *arguments: Any) -> None:
        """Has another core compile a stock kernel into the cache, while this one goes on with the other kernels."""
        can_fork = impl.current_cfg().num_compile_threads == 0 and available_cores() > 1
        if can_fork and arguments[0] not in self._forks and self.is_cold(*arguments):
            self._forks[arguments[0]] = Fork(lambda: self._code_by_source(arguments), COMPILE_TIMEOUT_S)

    def trace(self, *arguments: Any) -> Any:
        """Walks the source for arguments like these, if that is still to do, and launches nothing."""
        self._kernel.return_type = ()  # Taichi trips over `-> None` unless it has a list of types to walk
        with compiler_flags(self._flags), quick_trace():
            return self._kernel.compiled_kernels[self._kernel.ensure_compiled(*map(unwrapped, arguments))]

    def optimised_ir(self, arguments: Sequence[Any]) -> str:
        """For this machine's CPU."""
        with processor.recognised():
            return machine_code.llvm_ir(self._compile_in_taichi(arguments)[0])

    def _compile(self, arguments: Sequence[Any]) -> Launch:
        if running_device() != "cpu" or not machine_code.is_supported():
            return functools.partial(launch_through_taichi, self._program, *self._compile_in_taichi(arguments))
        code = self._code_by_source(arguments) if self._source else self._code_by_ir(arguments)
        return Launcher(machine_code.load(code), self._types, arguments[self._takes_static :])

    def _compile_in_taichi(self, arguments: Sequence[Any]) -> tuple[Any, Any]:
        program, folder, began = impl.get_runtime().prog, cache_in_use(), time.process_time()
        with progress.working_on(self.name):
            traced = self.trace(*arguments)
            traced_at = time.process_time()
            with compiler_flags(self._flags):
                compiled = program.compile_kernel(program.config(), program.get_device_caps(), traced)
        # Taichi does not say whether its cache had the kernel. Loading is quicker than tracing, and compiling slower.
        if time.process_time() - traced_at > traced_at - began + SHORT_COMPILE_S:
            progress.announce()
            if folder:
                cache.save(folder)
        return traced, compiled

    def _code_by_ir(self, arguments: Sequence[Any]) -> bytes:
        ir = self.optimised_ir(arguments)
        stored = machine_code.Stored(cache_in_use(), f"{self._in_arrays} {machine_code.essence(ir)}")
        if (code := stored.read()) is None:
            progress.announce()
            with progress.working_on(self.name, counts=False):
                stored.write(code := machine_code.generate(ir, self._in_arrays))
        return code

    def _code_by_source(self, arguments: Sequence[Any]) -> bytes:
        if fork := self._forks.pop(arguments[0], None):
            with progress.working_on(self.name):
                fork.wait()
        stored = self._stored(arguments)
        if (code := stored.read()) is None:
            stored.write(code := self._code_by_ir(arguments))
        return code

    def _stored(self, arguments: Sequence[Any]) -> machine_code.Stored:
        static, *rest = arguments
        dimensions = [len(getattr(argument, "shape", ())) for argument in rest]
        identity = self.name, self._source, static.identity, dimensions, self._flags, compiler_settings()
        return machine_code.Stored(cache_in_use(), repr(identity))


kernel = Kernel


def stock_kernel(function: Callable[..., None], variant: str = "") -> Kernel:
    """For a kernel that runs nothing from outside this package, so that a warm start need not trace it.

    `variant` and its first argument's `identity` must name all else that its code depends on.
    """
    return Kernel(function, source=_stock_checksum() + variant)


def array_kernel(function: Callable[..., None]) -> Kernel:
    """For a kernel that keeps its variables in its arrays. It pays to optimise that again after `hoisting`."""
    return Kernel(function, in_arrays=True)


def gradient_kernel(function: Callable[..., None]) -> Kernel:
    """The reverse-mode derivative of the function. The function itself is never compiled."""
    return Kernel(function, gradient=True)  # not `in_arrays`: LLVM's second pass drops some branches' gradients


@functools.cache
def _stock_checksum() -> str:
    """Taken as the physics is imported: its files may change while a process runs."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def _taichi_type(annotation: Any) -> Any:
    if annotation in ARRAY_TYPES:
        return ti.types.ndarray(dtype=ARRAY_TYPES[annotation], needs_grad=annotation is Differentiable)
    return ti.template() if is_static(annotation) else annotation
