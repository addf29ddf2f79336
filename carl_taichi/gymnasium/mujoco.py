"""Gymnasium's own environments over MuJoCo, for comparison. Nothing else needs MuJoCo."""

from importlib.util import find_spec
from typing import Any

import gymnasium

from carl_taichi.articulated.tasks import task_named

INSTALL_MUJOCO = "pip install 'carl-taichi[mujoco]'"


def mujoco_is_installed() -> bool:
    return all(find_spec(name) for name in ("mujoco", "imageio"))


def mujoco_env(task: str, **options: Any) -> gymnasium.Env[Any, Any]:
    if not mujoco_is_installed():
        raise ValueError(f"the engine 'mujoco' is not installed: {INSTALL_MUJOCO}")
    import mujoco

    # It finds a deprecated attribute in Gymnasium's cheetah, and would say so in a file in the working folder.
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        return gymnasium.make(f"{task_named(task).name}-v5", **options)
    finally:
        mujoco.set_mju_user_warning(handler)
