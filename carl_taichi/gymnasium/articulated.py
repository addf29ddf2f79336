"""`ArticulatedVectorEnv`: a batch of one MJCF model, under the rules of one of Gymnasium's planar runners."""

from typing import Any

import torch
from gymnasium.vector import AutoresetMode

from carl_taichi.articulated.batch import MAX_WORLDS, Batch
from carl_taichi.articulated.mjcf import load_model
from carl_taichi.articulated.model import Model
from carl_taichi.articulated.tasks import ANYTHING, TASKS, Task, changed, task_named
from carl_taichi.core import runtime
from carl_taichi.core.checks import one_of, switch, whole_number
from carl_taichi.core.files import AnyPath
from carl_taichi.core.lanes import thread_count
from carl_taichi.core.rng import MAX_SEED
from carl_taichi.episodes.result import StepResult
from carl_taichi.gymnasium.base import (
    AUTORESET_NAMES,
    BatchedVectorEnv,
    Info,
    autoreset_mode_named,
    registered_defaults,
)
from carl_taichi.state.tensors import MAX_MAGNITUDE, as_tensor, check_finite, check_shape, choose_device
from carl_taichi.viewer.options import DEFAULT_SIZE, POSE_CAMERAS


class ArticulatedVectorEnv(BatchedVectorEnv):
    """`task` is "halfcheetah", "hopper" or "walker2d", and `model_path` is Gymnasium's file for it unless given.

    With no task, a model whose name is one of these gets that one, and any other the cheetah's.
    docs/articulated.md describes the options. Those not named here change the task's rules.
    """

    runner: Batch

    def __init__(
        self,
        num_envs: int,
        model_path: AnyPath | None = None,
        *,
        task: str | None = None,
        device: str | torch.device = "auto",
        num_threads: int | None = None,
        seed: int = 0,
        check_inputs: bool = False,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        array_backend: str = "torch",
        copy_outputs: bool = True,
        render_mode: str | None = None,
        render_matches: Any = None,
        render_camera: str = "broadcast",
        render_size: tuple[int, int] = DEFAULT_SIZE,
        **options: Any,
    ) -> None:
        mode, count = autoreset_mode_named(autoreset_mode), whole_number("num_envs", num_envs, 1, MAX_WORLDS)
        threads, seed = thread_count(num_threads), whole_number("seed", seed, 0, MAX_SEED)
        model, rules = _model_and_task(model_path, task, options)
        self.frame_skip = rules.options.frame_skip
        self.dt = self.frame_skip * model.timestep
        batch = Batch(runtime.start(choose_device(device)), model, rules, count, AUTORESET_NAMES[mode], threads)
        self.check_inputs = batch.check_inputs = switch("check_inputs", check_inputs)
        one_of("render_camera", render_camera, POSE_CAMERAS)
        rendering = {"render_matches": render_matches, "render_camera": render_camera, "render_size": render_size}
        super().__init__(batch, mode, array_backend, copy_outputs, render_mode=render_mode, **rendering)
        batch.reset(torch.ones(count, dtype=torch.bool, device=self.device), seed)
        given = {
            "model_path": model_path,
            "task": task,
            "device": self.device,
            "num_threads": num_threads,
            "seed": seed,
        }
        self._fix(vars(rules.options) | given | {"check_inputs": check_inputs})

    def get_state(self) -> tuple[Any, Any]:
        """Copies of `qpos` and `qvel`, each (num_envs, joints) in MuJoCo's order. They are the whole physical state."""
        return self._output(tuple(half.contiguous() for half in self.runner.read().chunk(2, dim=1)))

    def set_state(self, qpos: Any, qvel: Any) -> None:
        """Episodes go on from there. One that has just ended is not restarted: the next begins with this state."""
        self.runner.check()
        halves = []
        for name, value in (("qpos", qpos), ("qvel", qvel)):
            tensor = as_tensor(name, value).detach()
            check_shape(name, tensor, (self.num_envs, len(self.runner.model.joints)))
            check_finite(name, tensor)
            halves.append(tensor.to(self.device, self.runner.dtype))
            if (largest := halves[-1].abs().max().item()) > MAX_MAGNITUDE:
                raise ValueError(f"{name} must be within {MAX_MAGNITUDE:,.0f}, got a value of size {largest:g}")
        self.runner.write(torch.cat(halves, dim=1).contiguous())

    def _info(self, result: StepResult) -> Info:
        info = super()._info(result)
        for name, values in zip(result.term_names, result.terms.unbind(), strict=True):
            info[name], info[f"_{name}"] = values, result.played
        return info


def make_registered(num_envs: int, **options: Any) -> ArticulatedVectorEnv:
    return ArticulatedVectorEnv(num_envs, **(registered_defaults() | options))


def _model_and_task(path: AnyPath | None, name: str | None, options: dict[str, Any]) -> tuple[Model, Task]:
    task = task_named("halfcheetah" if name is None else name)
    model = load_model(task.model_path if path is None else path, "model_path")
    task = changed(TASKS.get(model.name.lower(), task) if name is None else task, options)
    if len(model.joints) < 3 and {task.options.healthy_z_range, task.options.healthy_angle_range} != {ANYTHING}:
        raise ValueError(
            f"healthy_z_range and healthy_angle_range need 3 joints, and the model has {len(model.joints)}"
        )
    return model, task
