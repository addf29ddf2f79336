"""`ArticulatedVectorEnv`: a batch of one MJCF model, under the rules of one of Gymnasium's locomotion tasks."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from gymnasium.vector import AutoresetMode

from carl_taichi.articulated.batch import MAX_WORLDS, Batch
from carl_taichi.articulated.mjcf import load_model
from carl_taichi.articulated.model import WORLD, Model
from carl_taichi.articulated.tasks import TASKS, Task, changed, task_named
from carl_taichi.episodes.result import StepResult
from carl_taichi.gymnasium.base import BatchedVectorEnv, Info, autoreset_mode_named, registered_defaults
from carl_taichi.runtime import runtime
from carl_taichi.runtime.lanes import thread_count
from carl_taichi.runtime.rng import MAX_SEED
from carl_taichi.state.tensors import MAX_MAGNITUDE, as_tensor, check_finite, check_shape, choose_device
from carl_taichi.util.checks import one_of, switch, whole_number
from carl_taichi.util.files import AnyPath
from carl_taichi.viewer.options import DEFAULT_SIZE, POSE_CAMERAS

SHORTEST_QUATERNION = 1e-6


class ArticulatedVectorEnv(BatchedVectorEnv):
    """`task` is "halfcheetah", "hopper", "walker2d", "ant" or "humanoid", and `model_path` is Gymnasium's file for it
    unless given.

    With no task, a model whose name is one of these gets that one, and any other with a planar root the cheetah's.
    docs/articulated.md describes the options. Those not named here change the task's rules.
    """

    runner: Batch

    def __init__(
        self,
        num_envs: int,
        model_path: AnyPath | Model | None = None,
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
        batch = Batch(runtime.start(choose_device(device)), model, rules, count, mode, threads)
        batch.guard.at_once |= switch("check_inputs", check_inputs)
        one_of("render_camera", render_camera, POSE_CAMERAS)
        rendering = {"render_matches": render_matches, "render_camera": render_camera, "render_size": render_size}
        super().__init__(batch, mode, array_backend, copy_outputs, render_mode=render_mode, **rendering)
        batch.reset(torch.ones(count, dtype=torch.bool, device=self.device), seed)
        self._fix([*inspect.signature(ArticulatedVectorEnv).parameters, *vars(rules.options)])

    def get_state(self) -> tuple[Any, Any]:
        """Copies of `qpos` and `qvel`, with a row for each world, as MuJoCo has them: the whole physical state."""
        model = self.runner.model
        return self._output(tuple(part.contiguous() for part in self.runner.read().split([model.nq, model.nv], dim=1)))

    def set_state(self, qpos: Any, qvel: Any) -> None:
        """Episodes go on from there. One that has just ended is not reset: the next begins with this state."""
        self.runner.check()
        model, parts = self.runner.model, []
        for name, value, width in (("qpos", qpos, model.nq), ("qvel", qvel, model.nv)):
            tensor = as_tensor(name, value).detach()
            check_shape(name, tensor, (self.num_envs, width))
            check_finite(name, tensor)
            parts.append(tensor.to(self.device, self.runner.dtype))
            if (largest := parts[-1].abs().max().item()) > MAX_MAGNITUDE:
                raise ValueError(f"{name} must be within {MAX_MAGNITUDE:,.0f}, got a value of size {largest:g}")
        for columns in (joint.coordinates for joint in model.balls):
            if (parts[0][:, columns].norm(dim=1) < SHORTEST_QUATERNION).any():
                raise ValueError(f"qpos[:, {columns.start}:{columns.stop}] is a quaternion, and must not be zero")
        self.runner.write(torch.cat(parts, dim=1).contiguous())

    def _reset_info(self, result: StepResult, mask: torch.Tensor) -> Info:
        return self._rows_of(self._output(result.terms), self._output(mask), self.runner.task.position_info)

    def _info(self, result: StepResult) -> Info:
        """A step that only resets has the position that a reset would report, as in Gymnasium."""
        # Converted first, since NumPy indexes far more quickly than torch.
        terms, played, was_reset = self._output((result.terms, result.played, result.was_reset))
        task = self.runner.task
        info = super()._info(result) | self._rows_of(terms, played, task.step_info)
        return info | self._rows_of(terms, played | was_reset, task.position_info)

    def _rows_of(self, terms: Any, mask: Any, names: Sequence[str]) -> Info:
        info = {}
        for name in names:
            rows = self.runner.info_rows[name]
            info[name], info[f"_{name}"] = terms[rows].T if isinstance(rows, slice) else terms[rows], mask
        return info


def make_registered(num_envs: int, **options: Any) -> ArticulatedVectorEnv:
    return ArticulatedVectorEnv(num_envs, **(registered_defaults() | options))


def _model_and_task(source: AnyPath | Model | None, name: str | None, options: dict[str, Any]) -> tuple[Model, Task]:
    task = task_named("halfcheetah" if name is None else name)
    source = task.model_path if source is None else source
    model = source if isinstance(source, Model) else load_model(source, "model_path")
    if name is None:
        namesake = TASKS.get(model.name.lower())
        if namesake is not None and (namesake.is_planar or model.has_free_root):
            task = namesake
        elif not _has_planar_root(model):
            raise ValueError(
                f"task must say whose rules the model plays by ({', '.join(TASKS)}), since its first three joints are "
                "not the cheetah's: two slides and a hinge"
            )
    return model, changed(task, options)


def _has_planar_root(model: Model) -> bool:
    return [(joint.kind, joint.parent) for joint in model.joints[:3]] == [("slide", WORLD), ("slide", 0), ("hinge", 1)]
