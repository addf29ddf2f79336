"""Gymnasium's own environments over MuJoCo, for comparison. Nothing else needs MuJoCo."""

import contextlib
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import gymnasium

from carl_taichi.articulated.tasks import task_named

INSTALL_MUJOCO = "pip install mujoco imageio"


def mujoco_is_installed() -> bool:
    return all(find_spec(name) for name in ("mujoco", "imageio"))


@contextlib.contextmanager
def quiet_mujoco() -> Iterator[None]:
    """It finds a deprecated attribute in Gymnasium's cheetah, and would say so in a file in the working folder."""
    if not mujoco_is_installed():
        raise ValueError(f"the engine 'mujoco' is not installed: {INSTALL_MUJOCO}")
    import mujoco

    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(handler)


def mujoco_env(task: str, **options: Any) -> gymnasium.Env[Any, Any]:
    with quiet_mujoco():
        return gymnasium.make(f"{task_named(task).name}-v5", **options)
