"""Tells LLVM that a kernel's arguments do not change while it runs.

For all that it knows, a store to an array may overwrite them. So it loads an array's address and shape again at each
access after a store, which is most of the work of a kernel that keeps its variables in arrays.
"""

import re
from typing import Any

_EMPTY_NODE = "!999999"
_CONTEXT_CAST = re.compile(r"  (%[\w.]+) = bitcast %struct\.RuntimeContext[\w.]*\* %0 to \{")
_OFFSET = re.compile(r"  (%[\w.]+) = (?:getelementptr|bitcast) [^%]*(%[\w.]+)")
_LOAD = re.compile(r"  (%[\w.]+) = load [^%]*(%[\w.]+), align \d+$")


def with_invariant_arguments(ir: str) -> str:
    """Marks each load of the arguments' buffer, and from it, in the bodies of a kernel's loops."""
    lines, in_body = [], False
    contexts: set[str] = set()
    arguments: set[str] = set()
    for line in ir.split("\n"):
        mark = ""
        if line.startswith("define "):
            in_body, contexts, arguments = "@function_body" in line, set(), set()
        elif in_body and (found := _CONTEXT_CAST.match(line)):
            contexts.add(found[1])
        elif (found := _OFFSET.match(line)) and found[2] in arguments:
            arguments.add(found[1])
        elif (found := _LOAD.match(line)) and (found[2] in contexts or found[2] in arguments):
            mark = f", !invariant.load {_EMPTY_NODE}"
            if found[2] in contexts:
                arguments.add(found[1])
        lines.append(line + mark)
    return "\n".join([*lines, f"{_EMPTY_NODE} = !{{}}\n"])


def hoist(llvm: Any, module: Any, target_machine: Any) -> None:
    """Merges the marked loads, and the address arithmetic that rests on them."""
    for function in module.functions:
        if function.name.startswith("function_body"):  # its caller writes a copy of the context
            function.add_function_attribute("noinline")
    builder = llvm.create_pass_builder(target_machine, llvm.create_pipeline_tuning_options(speed_level=2))
    builder.getModulePassManager().run(module, builder)
