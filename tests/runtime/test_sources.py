"""A kernel runs the code that was imported, whatever its file holds by the time it compiles."""

import linecache

import pytest
import torch

from carl_taichi.util.userfiles import run_file

MODULE = """from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.tracing import Ints, func

@func
def one() -> int:
    return 1

@ti.func
def tens():
    return 20

def made_later():
    @kernel
    def write(x: Ints) -> None:
        for index in range(1):
            x[index] = one() + tens() + 300
    return write
"""
EDITS = {
    "other values": MODULE.replace("return 1", "return 4").replace("20", "50").replace("300", "600"),
    "comments above": "# a note\n" * 4 + MODULE,
    "not Python": "<<<<<<< HEAD\n",
}


def written_by(module, device):
    module["made_later"]()(x := torch.zeros(1, dtype=torch.int32, device=device))
    return x.item()


@pytest.mark.parametrize("edit", [*EDITS, "deleted"])
def test_an_edit_after_the_import_changes_nothing(edit, tmp_path, device):
    (file := tmp_path / "module.py").write_text(MODULE)
    module = run_file(file)
    file.write_text(EDITS[edit]) if edit in EDITS else file.unlink()
    linecache.checkcache()  # as printing any traceback does
    assert written_by(module, device) == 321


def test_each_import_of_a_file_keeps_its_own_code(tmp_path, device):
    (file := tmp_path / "module.py").write_text(MODULE)
    first = run_file(file)
    file.write_text(EDITS["other values"] + "\n")
    second = run_file(file)
    assert (written_by(first, device), written_by(second, device)) == (321, 654)


def test_source_that_was_never_seen_is_an_error(tmp_path, device):
    """No decorator ran as this file was imported."""
    unseen = MODULE[: MODULE.index("@func")] + MODULE[MODULE.index("def made_later") :].replace("one() + tens() + ", "")
    (file := tmp_path / "module.py").write_text(unseen)
    module = run_file(file)
    file.write_text(unseen.replace("300", "6000"))
    with pytest.raises(OSError, match=r"module\.py has changed since it was imported"):
        written_by(module, device)
