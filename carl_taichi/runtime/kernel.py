"""`ti.kernel`, compiled under our flags and launched without Taichi's Python-side checks."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from carl_taichi.runtime import native, processor, progress, sources
from carl_taichi.runtime.backend import impl, ti
from carl_taichi.runtime.launch import Launch, PlainLauncher, unwrapped
from carl_taichi.runtime.runtime import FORWARD_FLAGS, GRADIENT_FLAGS, compiler_flags, own_cache
from carl_taichi.runtime.shortcuts import no_module_search, quick_trace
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
        self.name, self.module, self.in_arrays, self.variant = (
            function.__name__,
            function.__module__,
            in_arrays,
            variant,
        )
        self.takes_static = is_static(next(iter(declared.values())))
        self.types = list(function.__annotations__.values())[self.takes_static :]
        sources.keep(function)
        with no_module_search():
            compiled = ti.kernel(function)
        self._kernel = compiled._adjoint if gradient else compiled._primal
        self.flags = GRADIENT_FLAGS if gradient else FORWARD_FLAGS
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
        instance = arguments[0] if self.takes_static else None
        if instance not in self._launchers:
            self._launchers[instance] = self._compile(arguments)
        return self._launchers[instance], arguments[self.takes_static :]

    def trace(self, *arguments: Any) -> Any:
        """Walks the source for arguments like these, if that is still to do, and launches nothing."""
        self._kernel.return_type = ()  # Taichi trips over `-> None` unless it has a list of types to walk
        with compiler_flags(self.flags), quick_trace():
            return self._kernel.compiled_kernels[self._kernel.ensure_compiled(*map(unwrapped, arguments))]

    def _compile(self, arguments: Sequence[Any]) -> Launch:
        with compiler_flags(self.flags), processor.recognised():
            if launcher := native.compile(self, arguments):
                return launcher
            # Taichi does not say whether its cache has a kernel, so only a start with an empty one is announced.
            is_cold = (cache := own_cache()) and cache.is_empty
            with progress.compiling(self.name) if is_cold else contextlib.nullcontext():
                return PlainLauncher(self.trace(*arguments))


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
