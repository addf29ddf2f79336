"""Gymnasium's own environments over MuJoCo, for comparison. Nothing else needs MuJoCo."""

import contextlib
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium

from carl_taichi.articulated.model import Model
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


def mujoco_env(task: str, model: Model | None = None, **options: Any) -> gymnasium.Env[Any, Any]:
    """`options` are ours, which have Gymnasium's names."""
    if "max_episode_steps" in options and options["max_episode_steps"] is None:
        options["max_episode_steps"] = -1  # Gymnasium's word for no limit
    with quiet_mujoco(), tempfile.TemporaryDirectory() as folder:
        if model is not None:
            (file := Path(folder, "model.xml")).write_text(model.text, encoding="utf-8")
            options["xml_file"] = str(file)
        return gymnasium.make(f"{task_named(task).name}-v5", **options)
