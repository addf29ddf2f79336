"""Keeps a CPU kernel's machine code from run to run.

Taichi's cache stops at LLVM IR, and turning that into machine code was half of every start. So llvmlite does that
last step, once, and the result is stored under a hash of the IR: it cannot be stale. The code still runs on Taichi's
fields and thread pool.
"""

import contextlib
import functools
import hashlib
import importlib.util
import inspect
import os
import platform
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from carl_taichi.runtime import hoisting, threads
from carl_taichi.runtime.backend import impl
from carl_taichi.util.files import replacing

LIMIT_BYTES = 1 << 28  # of all stored machine code; a step's is 200 kB
_SUFFIX, _CHECKSUM_BYTES = ".code", 32


_TASK = re.compile(r"^define void @(\w+_kernel_(\d+)_\w+)\(", re.MULTILINE)
_POOL_CALL = re.compile(r"call void (%[\w.]+)\((?=.*@cpu_parallel_range_for_task\))")
_FAST_ARITHMETIC = re.compile(r"= (fmul|fadd|fsub) reassoc ")  # Taichi's fast maths leaves out fused multiply-add
_LOCAL_ARRAY = re.compile(r"(alloca [\[<]\d+ x \w+[\]>]), align \d+")  # or half of its vectors straddle cache lines
_INCIDENTAL = tuple(map(re.compile, (r"; (?:preds =|ModuleID|Function Attrs).*", r"attributes #.*\n", r" #\d+")))
_TYPE_NAME = re.compile(r"(%(?:struct|class|union)\.\w+)(?:\.\d+)*")

_ENTRY = """
define void @launch(ptr %context) nounwind {{
  %mode = call i32 @flush_denormals()
  {calls}
  call void @set_float_mode(i32 %mode)
  ret void
}}
"""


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


class Stored:
    """The place of one object file in the cache, if there is a `folder`. `identity` is all that it is made from."""

    def __init__(self, folder: Path | None, identity: str) -> None:
        key = hashlib.sha256(f"{_generator()} {identity}".encode()).hexdigest()
        self._path = folder and folder / f"{key}{_SUFFIX}"

    def read(self) -> bytes | None:
        """None if it is missing or damaged."""
        if self._path is None:
            return None
        try:
            data = self._path.read_bytes()
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(self._path)
        checksum, code = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
        return code if hashlib.sha256(code).digest() == checksum else None

    def write(self, code: bytes) -> None:
        if self._path:
            with contextlib.suppress(OSError, ValueError):  # a full disk costs the next start some time, and no more
                with replacing(self._path) as file:
                    file.write(hashlib.sha256(code).digest() + code)
                _drop_least_recently_used(self._path.parent)


def generate(ir: str, optimised: bool) -> bytes:
    """A kernel's object file, whose entry is `launch(context)`."""
    llvm, machine = _llvm(), _target_machine()
    module = llvm.parse_assembly(_completed(ir))
    if optimised:
        passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
        passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def load_ir(ir: str) -> Any:
    """An LLVM engine with a few lines of IR compiled."""
    return load(_target_machine().emit_object(_llvm().parse_assembly(ir)))


def load(object_file: bytes) -> Any:
    """An LLVM engine that owns the code."""
    llvm = _llvm()
    llvm.add_symbol(*threads.openmp_table())
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    return engine


def _completed(ir: str) -> str:
    """With our changes to Taichi's IR, and a function `launch` that runs its tasks in order."""
    tasks = sorted(_TASK.findall(ir), key=lambda task: int(task[1]))
    calls = "\n  ".join(f"call void @{name}(ptr %context)" for name, _ in tasks)
    ir = _POOL_CALL.sub(r"call void @run_blocks(ptr \1, ", hoisting.with_loads_hoisted(ir))
    ir = _LOCAL_ARRAY.sub(r"\1, align 32", ir)
    return _FAST_ARITHMETIC.sub(r"= \1 contract reassoc ", ir) + threads.IR + _ENTRY.format(calls=calls)


@functools.cache
def _generator() -> str:
    """All that machine code depends on but the IR: LLVM, the processor, and the source that changes the IR."""
    source = "".join(map(inspect.getsource, (sys.modules[__name__], hoisting, threads)))
    return f"{_llvm().llvm_version_info} {host()} {source}"


def essence(ir: str) -> str:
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
def host() -> tuple[str, str]:
    """The processor's name, and its features."""
    return _llvm().get_host_cpu_name(), _llvm().get_host_cpu_features().flatten()


def _target_machine() -> Any:
    target = _llvm().Target.from_default_triple()
    return target.create_target_machine(*host(), opt=2, reloc="static", jit=True)


def _drop_least_recently_used(folder: Path) -> None:
    total = 0
    for path in sorted(folder.glob(f"*{_SUFFIX}"), key=os.path.getmtime, reverse=True):
        total += path.stat().st_size
        if total > LIMIT_BYTES:
            path.unlink()
