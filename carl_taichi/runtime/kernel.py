"""`ti.kernel`, compiled under our flags and launched without Taichi's Python-side checks."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from carl_taichi.runtime import native, processor, progress, runtime, sources
from carl_taichi.runtime.backend import impl, ti
from carl_taichi.runtime.launch import CpuLauncher, Launch, launch_on_gpu, unwrapped
from carl_taichi.runtime.quick_trace import quick_trace
from carl_taichi.runtime.runtime import FORWARD_FLAGS, GRADIENT_FLAGS, compiler_flags
from carl_taichi.runtime.shortcuts import no_module_search
from carl_taichi.runtime.tracing import ARRAY_TYPES, Differentiable, is_static


class Kernel:
    """Arguments are numbers and arrays, after at most one `Static` object, for each of which it compiles anew.

    Types are checked on the first launch only. Taichi's own checks cost more than a small batch's step, so
    callers must keep to the same types, and to arrays on the kernel's device.
    """

    def __init__(
        self,
        function: Callable[..., None],
        *,
        gradient: bool = False,
        in_arrays: bool = False,
        variant: str | None = None,
    ) -> None:
        declared = {name: annotation for name, annotation in function.__annotations__.items() if name != "return"}
        function.__annotations__ = {name: _taichi_type(annotation) for name, annotation in declared.items()}
        self.name, self._in_arrays, self._variant = function.__name__, in_arrays, variant
        self._takes_static = is_static(next(iter(declared.values())))
        self._types = list(function.__annotations__.values())[self._takes_static :]
        sources.keep(function)
        with no_module_search():
            compiled = ti.kernel(function)
        self._kernel = compiled._adjoint if gradient else compiled._primal
        self._flags = GRADIENT_FLAGS if gradient else FORWARD_FLAGS
        self._program: Any = None
        self._launchers: dict[Any, Launch] = {}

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

    def trace(self, *arguments: Any) -> Any:
        """Walks the source for arguments like these, if that is still to do, and launches nothing."""
        self._kernel.return_type = ()  # Taichi trips over `-> None` unless it has a list of types to walk
        with compiler_flags(self._flags), quick_trace():
            return self._kernel.compiled_kernels[self._kernel.ensure_compiled(*map(unwrapped, arguments))]

    def _compile(self, arguments: Sequence[Any]) -> Launch:
        with compiler_flags(self._flags), processor.recognised():
            if native.obstacle() is None:
                job = native.Job(
                    name=self.name,
                    trace=functools.partial(self.trace, *arguments),
                    settings=repr((self._flags, runtime.compiler_settings())),
                    source=self._source_identity(arguments),
                    tree_id=None if self._variant is None else getattr(arguments[0], "tree_id", None),
                    optimise_again=self._in_arrays,
                )
                if launcher := native.compile(job, self._types, arguments[self._takes_static :]):
                    return launcher
            return self._compile_in_taichi(arguments)

    def _compile_in_taichi(self, arguments: Sequence[Any]) -> Launch:
        program = impl.get_runtime().prog
        # Taichi does not say whether its cache has a kernel, so only a start with an empty one is announced.
        with progress.compiling(self.name) if runtime.started_cold() else contextlib.nullcontext():
            traced = self.trace(*arguments)
            compiled = program.compile_kernel(program.config(), program.get_device_caps(), traced)
        if runtime.running_device() == "cpu":
            return CpuLauncher(traced, compiled, self._types)
        return functools.partial(launch_on_gpu, traced, compiled)

    def _source_identity(self, arguments: Sequence[Any]) -> str | None:
        """All that a built-in kernel's code depends on, under our own settings of Taichi."""
        if self._variant is None or not runtime.is_ours() or (checksum := sources.package_checksum()) is None:
            return None
        static, *rest = arguments
        dimensions = [len(getattr(argument, "shape", ())) for argument in rest]
        return repr((checksum, self._kernel.func.__module__, self.name, self._variant, static.identity, dimensions))


kernel = Kernel


def stock_kernel(function: Callable[..., None], variant: str = "") -> Kernel:
    """For a kernel that runs nothing from outside this package, so that a warm start need not trace it.

    `variant` and its first argument's `identity` must name all else that its code depends on. That argument's
    `tree_id`, if it has one, names the tree of the fields that it uses.
    """
    return Kernel(function, variant=variant)


def array_kernel(function: Callable[..., None]) -> Kernel:
    """For a kernel that keeps its variables in its arrays. It pays to optimise that again after `hoisting`."""
    return Kernel(function, in_arrays=True)


def gradient_kernel(function: Callable[..., None]) -> Kernel:
    """The reverse-mode derivative of the function. The function itself is never compiled."""
    return Kernel(function, gradient=True)  # not `in_arrays`: LLVM's second pass drops some branches' gradients


def _taichi_type(annotation: Any) -> Any:
    if annotation in ARRAY_TYPES:
        return ti.types.ndarray(dtype=ARRAY_TYPES[annotation], needs_grad=annotation is Differentiable)
    return ti.template() if is_static(annotation) else annotation
