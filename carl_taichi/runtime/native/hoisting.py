"""Loads a kernel's arguments and the addresses of its fields once, at the top of each loop's body.

For all that LLVM knows, any store may overwrite them, so it loads them again at each access after a store: three
quarters of the loads of a kernel that writes observations. They cannot change while a kernel runs.
"""

import re
from enum import Enum, auto

_BODY = re.compile(r"(^define internal void @function_body.*\n(?:\w+:\n)?)((?:.*\n)*?)(?=\}$)", re.MULTILINE)
_POINTER_USE = re.compile(
    r"  (?P<result>%[\w.]+) = (?P<head>(?P<operation>getelementptr|bitcast|load) .*?\* )(?P<pointer>%[\w.]+)"
    r"(?P<tail>(?:, i\d+ \d+)+| to .*|, align \d+)$"
)


class _Target(Enum):
    """What a pointer points at. A body's first parameter is the context, which leads to all the rest."""

    CONTEXT = auto()
    RUNTIME_ADDRESS = auto()
    RUNTIME = auto()
    CONSTANTS = auto()  # the arguments, or the addresses of the fields' trees


_LOADED = {_Target.CONTEXT: _Target.CONSTANTS, _Target.RUNTIME_ADDRESS: _Target.RUNTIME, _Target.CONSTANTS: None}
_MEMBERS = {  # of Taichi's `RuntimeContext` and `LLVMRuntime`, by how their indices begin
    _Target.CONTEXT: {", i64 0, i32 0": _Target.CONTEXT, ", i64 0, i32 1": _Target.RUNTIME_ADDRESS},
    _Target.RUNTIME: {", i64 0, i32 7,": _Target.CONSTANTS},
}


def with_loads_hoisted(ir: str) -> str:
    return _BODY.sub(lambda body: body[1] + _hoisted(body[2]), ir)


def _hoisted(body: str) -> str:
    copies: dict[str, str] = {}  # an instruction at the top: its result
    known: dict[str, tuple[str, _Target]] = {"%0": ("%0", _Target.CONTEXT)}  # a pointer: its copy, and its target
    lines = body.split("\n")
    for number, line in enumerate(lines):
        if not (use := _POINTER_USE.match(line)) or use["pointer"] not in known:
            continue
        (pointer, source), is_load = known[use["pointer"]], use["operation"] == "load"
        target = _target_after(use["operation"], source, use["tail"])
        if target is None and not (is_load and source in _LOADED):
            continue
        copy = copies.setdefault(use["head"] + pointer + use["tail"], f"%hoisted.{len(copies)}")
        if target is not None:
            known[use["result"]] = copy, target
        if is_load:
            kind = _loaded_type(use["head"])
            lines[number] = f"  {use['result']} = bitcast {kind} {copy} to {kind}"
    return "".join(f"  {copy} = {instruction}\n" for instruction, copy in copies.items()) + "\n".join(lines)


def _target_after(operation: str, source: _Target, indices: str) -> _Target | None:
    if operation == "load":
        return _LOADED.get(source)
    if operation == "bitcast" or source is _Target.CONSTANTS:
        return source
    return next((member for start, member in _MEMBERS.get(source, {}).items() if indices.startswith(start)), None)


def _loaded_type(head: str) -> str:
    """Of `load T, T* `."""
    twice = head.removeprefix("load ").removesuffix("* ")
    return twice[: (len(twice) - len(", ")) // 2]
