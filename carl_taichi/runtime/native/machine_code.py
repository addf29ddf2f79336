"""Turns Taichi's LLVM IR into machine code that can be stored, and loads it. It runs on Taichi's fields and threads."""

import contextlib
import ctypes
import functools
import re
import tempfile
from pathlib import Path
from typing import Any

from carl_taichi.runtime.backend import impl
from carl_taichi.runtime.cache import taichi_path
from carl_taichi.runtime.native import hoisting, threads

_OWN_SOURCE = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
_TASK = re.compile(r"^define (?:dso_local )?void @(\w+_kernel_(\d+)_\w+)\(", re.MULTILINE)
_POOL_CALL = re.compile(r"call void (%[\w.]+)\((?=.*@cpu_parallel_range_for_task\))")
_FAST_ARITHMETIC = re.compile(r"= (fmul|fadd|fsub) reassoc ")  # Taichi's fast maths leaves out fused multiply-add
_LOCAL_ARRAY = re.compile(r"(alloca [\[<]\d+ x \w+[\]>]), align \d+")  # or half of its vectors straddle cache lines
_LINKER_OPTIONS = re.compile(r"^!llvm\.linker\.options.*", re.MULTILINE)  # Windows' are no use without a linker
_TREE_ADDRESS = r"(?m)^  %([\w.]+)( = getelementptr .*%struct\.LLVMRuntime.*, i32 7, i64 )"  # and then the tree's id

_ENTRY = """
@tree_id = global i64 0
define void @launch(ptr %context) nounwind {{
  {calls}
  ret void
}}
"""


class NoRoomError(OSError):
    """The temporary folder is full, or Taichi cannot use it."""


def llvm_ir(traced: Any) -> str:
    """What Taichi compiles a traced kernel to. Taichi hands it over only as a file."""
    builder = impl.get_runtime().prog.make_aot_module_builder(impl.current_cfg().arch, [])
    builder.add("kernel", traced)
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.suppress(RuntimeError, UnicodeEncodeError):
            builder.dump(taichi_path(Path(folder)), "")
            ir = Path(folder, "kernel.ll").read_bytes()
            # Taichi does not check its writes, and IR that is cut short may still be valid. It does note their size.
            if ir and b'"size": %d,' % len(ir) in Path(folder, "metadata.json").read_bytes():
                return ir.decode()
    raise NoRoomError(f"cannot write to {Path(folder).parent}")


def generate(ir: str, *, optimise_again: bool, tree_id: int | None) -> bytes:
    """A kernel's object file, whose entry is `launch(context)`. `load` may replace the tree of fields `tree_id`."""
    llvm, machine = _llvm(), _target_machine()
    module = llvm.parse_assembly(_completed(ir, tree_id))
    if optimise_again:
        passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
        passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def load(object_file: bytes, tree_id: int | None = None) -> Any:
    """An LLVM engine that owns the code."""
    llvm = _llvm()
    llvm.add_symbol(*threads.openmp_table())
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    if tree_id is not None:
        ctypes.c_int64.from_address(engine.get_global_value_address("tree_id")).value = tree_id
    return engine


def _completed(ir: str, tree_id: int | None) -> str:
    """With our changes to Taichi's IR, and a function `launch` that runs its tasks in order."""
    tasks = sorted(_TASK.findall(ir), key=lambda task: int(task[1]))
    calls = "\n  ".join(f"call void @{name}(ptr %context)" for name, _ in tasks)
    ir = _POOL_CALL.sub(r"call void @run_blocks(ptr \1, ", hoisting.with_loads_hoisted(ir))
    if tree_id is not None:
        ir = re.sub(f"{_TREE_ADDRESS}{tree_id}$", r"  %tree.\1 = load i64, ptr @tree_id\n  %\1\2%tree.\1", ir)
    ir = _LOCAL_ARRAY.sub(r"\1, align 32", _LINKER_OPTIONS.sub("", ir))
    return _FAST_ARITHMETIC.sub(r"= \1 contract reassoc ", ir) + threads.IR + _ENTRY.format(calls=calls)


@functools.cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


def generator() -> str:
    """All that machine code depends on but the IR: LLVM, the processor, and the source that changes the IR."""
    return f"{_llvm().llvm_version_info} {_llvm().get_process_triple()} {host()} {_OWN_SOURCE}"


@functools.cache
def host() -> tuple[str, str]:
    """The processor's name, and its features."""
    return _llvm().get_host_cpu_name(), _llvm().get_host_cpu_features().flatten()


def _target_machine() -> Any:
    target = _llvm().Target.from_default_triple()
    return target.create_target_machine(*host(), opt=2, reloc="static", jit=True)
