"""Keeps a CPU kernel's machine code from run to run, and calls it directly.

Taichi's cache stops at LLVM IR, and turning that into machine code was half of every start. So llvmlite does that
last step, once, and the result is stored under a hash of the IR: it cannot be stale. The code still runs on Taichi's
fields and thread pool.
"""

import contextlib
import ctypes
import functools
import hashlib
import importlib.util
import itertools
import os
import platform
import re
import struct
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from carl_taichi.core.backend import impl, ti
from carl_taichi.core.files import replacing
from carl_taichi.core.hoisting import hoist, with_invariant_arguments

LIMIT_BYTES = 1 << 28  # of all stored machine code; a step's is 200 kB
_SUFFIX, _CHECKSUM_BYTES = ".code", 32
_SCALAR_FORMATS = {int: "i", ti.i32: "i", ti.u32: "I", ti.i64: "q", ti.u64: "Q", ti.f32: "f", ti.f64: "d"}

_TASK = re.compile(r"^define void @(\w+_kernel_(\d+)_\w+)\(", re.MULTILINE)
_POOL_CALL = re.compile(r"call void (%[\w.]+)\((?=.*@cpu_parallel_range_for_task\))")
_FAST_ARITHMETIC = re.compile(r"= (fmul|fadd|fsub) reassoc ")  # Taichi's fast maths leaves out fused multiply-add
_INCIDENTAL = tuple(map(re.compile, (r"; (?:preds =|ModuleID|Function Attrs).*", r"attributes #.*\n", r" #\d+")))
_TYPE_NAME = re.compile(r"(%(?:struct|class|union)\.\w+)(?:\.\d+)*")

# The calling thread flushes denormals for the length of a launch, as Taichi's own threads always do.
_ENTRY = """
define void @launch(ptr %context) nounwind {{
  %before = alloca i32
  %during = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %before)
  %mode = load i32, ptr %before
  %flushing = or i32 %mode, 32768
  store i32 %flushing, ptr %during
  call void @llvm.x86.sse.ldmxcsr(ptr %during)
  {calls}
  call void @llvm.x86.sse.ldmxcsr(ptr %before)
  ret void
}}
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)
"""
# A loop of one block runs on the calling thread: waking the pool takes longer than a match's step.
_RUN_BLOCKS = """
define internal void @run_blocks(ptr %run_in_pool, ptr %pool, i32 %blocks, i32 %threads, ptr %loop, ptr %task) {
  %single = icmp eq i32 %blocks, 1
  br i1 %single, label %here, label %pooled
here:
  call void %task(ptr %loop, i32 0, i32 0)
  ret void
pooled:
  call void %run_in_pool(ptr %pool, i32 %blocks, i32 %threads, ptr %loop, ptr %task)
  ret void
}
"""
# Calls each (entry, context) pair of a list that ends in a null.
_RUN_CHAIN = """
define void @run_chain(ptr %calls) nounwind {
start:
  br label %loop
loop:
  %call = phi ptr [%calls, %start], [%next, %loop]
  %entry = load ptr, ptr %call
  %second = getelementptr ptr, ptr %call, i32 1
  %context = load ptr, ptr %second
  call void %entry(ptr %context)
  %next = getelementptr ptr, ptr %call, i32 2
  %following = load ptr, ptr %next
  %done = icmp eq ptr %following, null
  br i1 %done, label %end, label %loop
end:
  ret void
}
"""


class _Context(ctypes.Structure):
    """Taichi's `RuntimeContext`."""

    _fields_ = (
        ("arguments", ctypes.c_char_p),
        ("runtime", ctypes.c_void_p),
        ("thread", ctypes.c_int32),
        ("results", ctypes.c_void_p),
    )


def is_supported() -> bool:
    """Elsewhere, and under Taichi's debugger or profiler, Taichi generates the code and launches it."""
    config = impl.current_cfg()
    on_linux = (sys.platform, platform.machine()) == ("linux", "x86_64")
    return on_linux and not (config.debug or config.kernel_profiler) and bool(importlib.util.find_spec("llvmlite"))


def llvm_ir(traced: Any) -> str:
    """What Taichi compiles a traced kernel to. It comes from Taichi's cache, if that has it."""
    builder = impl.get_runtime().prog.make_aot_module_builder(impl.current_cfg().arch, [])
    builder.add("kernel", traced)
    with tempfile.TemporaryDirectory() as folder:
        builder.dump(os.fsencode(folder), "")
        return Path(folder, "kernel.ll").read_text(encoding="utf-8")


class MachineCode:
    """A kernel's object file: from `folder` if it is there, and otherwise once `generate` is called."""

    def __init__(self, ir: str, folder: Path | None, hoisted: bool = False) -> None:
        ir, self._hoisted = with_invariant_arguments(ir) if hoisted else ir, hoisted
        tasks = sorted(_TASK.findall(ir), key=lambda task: int(task[1]))
        calls = "\n  ".join(f"call void @{name}(ptr %context)" for name, _ in tasks)
        body = _POOL_CALL.sub(r"call void @run_blocks(ptr \1, ", ir)
        body = _FAST_ARITHMETIC.sub(r"= \1 contract reassoc ", body)
        self._ir = body + _RUN_BLOCKS + _ENTRY.format(calls=calls)
        key = hashlib.sha256(f"{_llvm().llvm_version_info} {_host()} {_essence(self._ir)}".encode()).hexdigest()
        self._path = folder and folder / f"{key}{_SUFFIX}"
        self._object = self._path and _read(self._path)

    @property
    def is_ready(self) -> bool:
        return self._object is not None

    def generate(self) -> None:
        module = _llvm().parse_assembly(self._ir)
        if self._hoisted:
            hoist(_llvm(), module, _target_machine())
        self._object = _target_machine().emit_object(module)
        if self._path:
            with contextlib.suppress(OSError, ValueError):  # a full disk costs the next start some time, and no more
                with replacing(self._path) as file:
                    file.write(hashlib.sha256(self._object).digest() + self._object)
                _drop_least_recently_used(self._path.parent)

    def launcher(self, types: Sequence[Any], example: Sequence[Any]) -> "Launcher":
        """Launches the kernel on arguments of these Taichi types, and with as many dimensions as the example's."""
        assert self._object is not None
        return Launcher(_load(self._object), types, example)


class Launcher:
    def __init__(self, engine: Any, types: Sequence[Any], example: Sequence[Any]) -> None:
        program = impl.get_runtime().prog
        self._engine, self.address = engine, engine.get_function_address("launch")  # the engine owns the code
        # It holds the GIL, as Taichi does: the pool and the runtime's scratch serve one launch at a time.
        self._entry = ctypes.PYFUNCTYPE(None, ctypes.POINTER(_Context))(self.address)
        self._runtime, self._address_of = _runtime_address(program), program.get_ndarray_data_ptr_as_int
        self._pack = struct.Struct("".join(map(_format, types, example))).pack
        self._gradients = [getattr(kind, "needs_grad", None) for kind in types]  # None for a number

    def context(self, arguments: Sequence[Any]) -> _Context:
        values = []
        for argument, with_gradient in zip(arguments, self._gradients, strict=True):
            if with_gradient is None:
                values.append(argument)
            elif isinstance(argument, ti.Ndarray):
                values += *argument.shape, self._address_of(argument.arr)
            else:
                assert argument.is_contiguous()
                values += *argument.shape, argument.data_ptr()
                if with_gradient:
                    values.append(argument.grad.data_ptr())
        return _Context(self._pack(*values), self._runtime)

    def __call__(self, arguments: Sequence[Any]) -> None:
        self._entry(self.context(arguments))


class Chain:
    """One or more launches, which a single call makes in order, without the GIL. The caller keeps their arrays alive.

    Threads may run chains at once. So each kernel must be one block of a loop whose bound is a constant: any other
    uses the pool or the runtime's scratch.
    """

    def __init__(self, launches: Sequence[tuple[Launcher, Sequence[Any]]]) -> None:
        self._contexts = [launcher.context(arguments) for launcher, arguments in launches]
        pairs = zip((launcher.address for launcher, _ in launches), map(ctypes.addressof, self._contexts), strict=True)
        self._calls = (ctypes.c_void_p * (2 * len(launches) + 1))(*itertools.chain.from_iterable(pairs))
        self._run = _chain_runner()

    def __call__(self) -> None:
        self._run(self._calls)


@functools.cache
def _chain_runner() -> Any:
    engine = _load(_target_machine().emit_object(_llvm().parse_assembly(_RUN_CHAIN)))
    run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("run_chain"))
    run.engine = engine  # type: ignore[attr-defined]  # which owns the code
    return run


def _load(object_file: bytes) -> Any:
    llvm = _llvm()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    return engine


def _format(kind: Any, example: Any) -> str:
    """For `struct`. An array is a C struct of its shape and its addresses."""
    if isinstance(kind, ti.types.ndarray):
        return f"0P{len(example.shape)}iP{'P' * kind.needs_grad}"
    return _SCALAR_FORMATS[impl.get_runtime().default_fp if kind is float else kind]


def _essence(ir: str) -> str:
    """The same whether Taichi compiled the IR or loaded it, and whatever else the process has compiled.

    Those change only comments, the attributes that LLVM infers from the code, and the numbers after type names.
    """
    for pattern in _INCIDENTAL:
        ir = pattern.sub("", ir)
    names: dict[str, str] = {}
    return _TYPE_NAME.sub(lambda name: names.setdefault(name[0], f"{name[1]}.{len(names)}"), ir)


@functools.cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@functools.cache
def _host() -> tuple[str, str]:
    return _llvm().get_host_cpu_name(), _llvm().get_host_cpu_features().flatten()


def _target_machine() -> Any:
    target = _llvm().Target.from_default_triple()
    return target.create_target_machine(*_host(), opt=2, reloc="static", jit=True)


def _read(path: Path) -> bytes | None:
    """None if it is missing or damaged."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    checksum, code = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    return code if hashlib.sha256(code).digest() == checksum else None


def _drop_least_recently_used(folder: Path) -> None:
    total = 0
    for path in sorted(folder.glob(f"*{_SUFFIX}"), key=os.path.getmtime, reverse=True):
        total += path.stat().st_size
        if total > LIMIT_BYTES:
            path.unlink()


@functools.lru_cache(maxsize=1)
def _runtime_address(program: Any) -> int:
    """Of Taichi's `LLVMRuntime`. Python is never told it, but a launch leaves it in the launch's context."""

    def declare_nothing(kernel: Any) -> None:
        kernel.finalize_rets()
        kernel.finalize_params()

    def pointer_at(address: int) -> int:
        return ctypes.c_size_t.from_address(address).value

    empty = program.create_kernel(declare_nothing, "empty", ti._lib.core.AutodiffMode.NONE)
    launch = empty.make_launch_context()
    program.launch_kernel(program.compile_kernel(program.config(), program.get_device_caps(), empty), launch)
    builder = pointer_at(id(launch) + object.__basicsize__)  # pybind11 keeps the C++ object's address first
    return _Context.from_address(pointer_at(builder + ctypes.sizeof(ctypes.c_void_p))).runtime  # after the kernel's
