"""`ArticulatedVectorEnv`: a batch of one MJCF model, under the rules of one of Gymnasium's planar runners."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from carl_taichi.articulated import episodes
from carl_taichi.articulated.batch import MAX_WORLDS, Batch
from carl_taichi.articulated.mjcf import load_model
from carl_taichi.articulated.model import Model
from carl_taichi.articulated.tasks import ANYTHING, TASKS, Task, changed, task_named
from carl_taichi.core import runtime
from carl_taichi.core.checks import one_of, switch, whole_number
from carl_taichi.core.files import AnyPath
from carl_taichi.core.lanes import thread_count
from carl_taichi.core.rng import MAX_SEED
from carl_taichi.gymnasium.base import AUTORESET_NAMES, BatchedVectorEnv, Info
from carl_taichi.gymnasium.rendering import Renderer
from carl_taichi.state.tensors import MAX_MAGNITUDE, as_tensor, check_finite, check_shape, choose_device
from carl_taichi.viewer.options import DEFAULT_SIZE, POSE_CAMERAS

STEP_INFO = {
    "x_position": episodes.X_POSITION,
    "x_velocity": episodes.X_VELOCITY,
    "reward_forward": episodes.REWARD_FORWARD,
    "reward_ctrl": episodes.REWARD_CTRL,
    "reward_survive": episodes.REWARD_SURVIVE,
}


class ArticulatedVectorEnv(BatchedVectorEnv):
    """`task` is "halfcheetah", "hopper" or "walker2d", and `model_path` is Gymnasium's file for it unless given.

    With no task, a model whose name is one of these gets that one, and any other the cheetah's.
    docs/articulated.md describes the options. Those not named here change the task's rules.
    """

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
        super().__init__(autoreset_mode, array_backend, copy_outputs)
        self.num_envs = whole_number("num_envs", num_envs, 1, MAX_WORLDS)
        self.check_inputs = switch("check_inputs", check_inputs)
        threads, seed = thread_count(num_threads), whole_number("seed", seed, 0, MAX_SEED)
        model, rules = _model_and_task(model_path, task, options)
        self.frame_skip = rules.options.frame_skip
        self.dt = self.frame_skip * model.timestep
        mode = AUTORESET_NAMES[self.autoreset_mode]
        batch = self._batch = Batch(runtime.start(choose_device(device)), model, rules, self.num_envs, mode, threads)
        self.device = batch.device
        one_of("render_camera", render_camera, POSE_CAMERAS)
        self._renderer = Renderer(batch, render_mode, render_matches, render_camera, render_size)
        self.render_mode = render_mode
        observations = spaces.Box(-math.inf, math.inf, batch.observations.shape[2:], np.float32)
        self._declare(observations, action_space_of(model), 1 / self.dt)
        self._everywhere = torch.ones(self.num_envs, dtype=torch.bool, device=self.device)
        batch.reset(self._everywhere, seed)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        """`options={"reset_mask": mask}` restarts only the marked worlds."""
        seed, rows = self._reset_request(seed, options)
        mask = self._everywhere if rows is None else as_tensor("reset_mask", rows).to(self.device)
        if mask.dtype != torch.bool:
            raise TypeError(f"reset_mask must be boolean, got {mask.dtype}")
        check_shape("reset_mask", mask, (self.num_envs,))
        self._batch.reset(mask, seed)
        super().reset(seed=seed)
        return self._result(self._batch.observations[episodes.LATEST]), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        batch = self._batch
        batch.check()
        checked = self._checked_actions(actions)
        self._renderer.before_step()
        batch.step(checked, self.frame_skip)
        observations, scores, counters, marks = (
            self._rows(array) for array in (batch.observations, batch.scores, batch.counters, batch.marks)
        )
        self._renderer.after_step(scores[episodes.REWARD])
        info = self._ending_info(
            scores[episodes.RETURN],
            counters[episodes.LENGTH],
            marks[episodes.DONE],
            lambda: observations[episodes.TRANSITION],
        )
        for name, row in STEP_INFO.items():
            info[name], info[f"_{name}"] = scores[row], marks[episodes.PLAYED]
        info["faults"], info["_faults"] = counters[episodes.FAULTS], marks[episodes.HAS_FAULTED]
        terminated, truncated = marks[episodes.TERMINATED], marks[episodes.TRUNCATED]
        return observations[episodes.LATEST], scores[episodes.REWARD], terminated, truncated, info

    def get_state(self) -> tuple[Any, Any]:
        """Copies of `qpos` and `qvel`, each (num_envs, joints) in MuJoCo's order. They are the whole physical state."""
        return self._output(tuple(half.contiguous() for half in self._batch.read().chunk(2, dim=1)))

    def set_state(self, qpos: Any, qvel: Any) -> None:
        """Episodes go on from there. One that has just ended is not restarted: the next begins with this state."""
        self._batch.check()
        halves = []
        for name, value in (("qpos", qpos), ("qvel", qvel)):
            tensor = as_tensor(name, value).detach()
            check_shape(name, tensor, (self.num_envs, len(self._batch.model.joints)))
            check_finite(name, tensor)
            halves.append(tensor.to(self.device, self._batch.dtype))
            if (largest := halves[-1].abs().max().item()) > MAX_MAGNITUDE:
                raise ValueError(f"{name} must be within {MAX_MAGNITUDE:,.0f}, got a value of size {largest:g}")
        self._batch.write(torch.cat(halves, dim=1).contiguous())

    def render(self) -> Any:
        """With `render_mode="rgb_array"`, a tuple with a picture for each world."""
        return self._renderer.render()

    def close_extras(self, **kwargs: Any) -> None:
        self._renderer.close()
        self._batch.close()

    def _checked_actions(self, actions: Any) -> torch.Tensor:
        tensor = as_tensor("actions", actions)
        check_shape("actions", tensor, (self.num_envs, len(self._batch.model.motors)))
        if not tensor.is_floating_point():
            raise TypeError(f"actions must be floats, got {tensor.dtype}")
        if isinstance(actions, torch.Tensor) and tensor.device != self.device:
            raise ValueError(f"actions must be on {self.device}, got {tensor.device}")
        if self.check_inputs:
            check_finite("actions", tensor)
        return tensor.detach().to(self.device, torch.float32).resolve_neg().contiguous()

    def _result(self, buffer: torch.Tensor) -> Any:
        if self.array_backend == "torch":
            return buffer.clone() if self.copy_outputs else buffer
        return buffer.numpy(force=True).copy() if self.copy_outputs else buffer.numpy(force=True)

    def _rows(self, buffer: torch.Tensor) -> Any:
        """One copy, split afterwards: a small batch's step costs less than a dozen calls to torch would."""
        result = self._result(buffer)
        return result.unbind() if self.array_backend == "torch" else result


def action_space_of(model: Model) -> spaces.Box:
    low, high = np.array([motor.control_range or ANYTHING for motor in model.motors], np.float32).reshape(-1, 2).T
    return spaces.Box(low, high, dtype=np.float32)


def make_registered(num_envs: int, **options: Any) -> ArticulatedVectorEnv:
    """For `gymnasium.make_vec`, with the defaults that Gymnasium's wrappers need."""
    defaults: dict[str, Any] = {"array_backend": "numpy", "autoreset_mode": AutoresetMode.NEXT_STEP}
    return ArticulatedVectorEnv(num_envs, **(defaults | options))


def _model_and_task(path: AnyPath | None, name: str | None, options: dict[str, Any]) -> tuple[Model, Task]:
    task = task_named("halfcheetah" if name is None else name)
    model = load_model(task.model_path if path is None else path, "model_path")
    task = changed(TASKS.get(model.name.lower(), task) if name is None else task, options)
    if len(model.joints) < 3 and {task.options.healthy_z_range, task.options.healthy_angle_range} != {ANYTHING}:
        raise ValueError(
            f"healthy_z_range and healthy_angle_range need 3 joints, and the model has {len(model.joints)}"
        )
    return model, task
