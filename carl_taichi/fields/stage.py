"""Smooth stages: the pieces of a tick that gradients pass through.

A stage acts on one view, and has no loop but `ti.static` ones. Anything that needs a loop or a search is
detection: an ordinary `func`, which hands its findings on as integers. Under these two rules the same
source serves the fast kernel and the gradient kernels.

Gradients are taken one stage at a time, in the reverse of the order in which the tick first names them. So
no call of a stage may depend on a call of a stage that is named later.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from carl_taichi.fields.schema import View
from carl_taichi.runtime.tracing import Static, func

Subject = TypeVar("Subject", bound=View)


class Stage(Static, Generic[Subject]):
    def __init__(self, body: Callable[[Subject], None], repeats: int) -> None:
        self.repeats = repeats
        self.view: type[View] = next(iter(body.__annotations__.values()))
        self.body = func(body)

    def __call__(self, view: Subject) -> None:
        view.storage.run_stage(self, view)

    def in_own_block(self, view: View) -> None:
        _in_own_block(self, view)


@func
def _in_own_block(stage: Stage[Any], view: View) -> None:
    # Taichi's compile time grows with the square of a block's length, and LLVM removes the branch.
    if True:
        stage.body(view)


def stage(body: Callable[[Subject], None]) -> Stage[Subject]:
    """For a stage that runs at most once on each subject in a tick."""
    return Stage(body, repeats=1)


def repeated_stage(repeats: int) -> Callable[[Callable[[Subject], None]], Stage[Subject]]:
    return lambda body: Stage(body, repeats)
