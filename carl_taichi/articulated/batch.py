"""A batch of worlds on the host's side: its range of the store, its tensors and its launches."""

import weakref
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from carl_taichi.articulated import episodes
from carl_taichi.articulated.locomotion import TENDON_TERMS, term_rows
from carl_taichi.articulated.model import Model
from carl_taichi.articulated.rules import task_table
from carl_taichi.articulated.store import MAX_BATCH_VALUES, take_range
from carl_taichi.articulated.tasks import ANYTHING, Task
from carl_taichi.articulated.world import Layout, program_for
from carl_taichi.episodes.result import Results, StepResult
from carl_taichi.episodes.runner import Seeds, random_keys
from carl_taichi.runtime.kernel import Kernel
from carl_taichi.runtime.lanes import CPU_LANES_PER_THREAD, LINE, cpu_lane_span, padded
from carl_taichi.runtime.linalg import FAR
from carl_taichi.runtime.runtime import Runtime
from carl_taichi.state.guard import Guard
from carl_taichi.state.tensors import as_tensor, check_shape, on_default_stream
from carl_taichi.util.checks import whole_number

MAX_WORLDS = 1 << 20


class Batch:
    """The articulated engine's `EpisodeRunner`."""

    rows_each, copies_results = 1, False

    @torch.inference_mode(False)
    def __init__(
        self, runtime: Runtime, model: Model, task: Task, count: int, autoreset: AutoresetMode, threads: int
    ) -> None:
        self.model, self.task, self._runtime = model, task, runtime
        self.device = torch.device("cuda", 0) if runtime.device == "cuda" else torch.device("cpu")
        self.guard = Guard(at_once=self.device.type == "cpu")
        self.dtype = torch.float64 if runtime.precision == 64 else torch.float32
        layout, lane_per_world = Layout(model, has_sensors=not task.is_planar), has_lane_per_world(runtime)
        table, width = task_table(layout, task, autoreset)
        work = layout.work.size
        each = layout.state.size + work * lane_per_world
        shared = 0 if lane_per_world else CPU_LANES_PER_THREAD * runtime.threads * padded(work)
        most = min(MAX_WORLDS, (MAX_BATCH_VALUES - shared) // each - 2 * LINE)
        self.count = whole_number("num_envs", count, 1, most)
        self._stride = padded(self.count)
        self._span = 1 if lane_per_world else cpu_lane_span(self.count, threads, runtime.threads)
        store, self._first = take_range(runtime, each * self._stride + shared)
        self._release = weakref.finalize(self, store.ranges.give_back, self._first)
        self._program = program_for(layout, store, lane_per_world)

        # Fast maths assumes no infinities.
        self._table = torch.tensor(table.clip(-FAR, FAR), dtype=self.dtype, device=self.device)
        self.counters = self._zeros(torch.int32, episodes.COUNTER_COUNT, self.count)
        self._returns = self._zeros(torch.float32, self.count)
        rows = term_rows(layout)
        # Where each key of `info` is among a result's terms
        self.info_rows: dict[str, int | slice] = {name: row for row, name in enumerate(rows)}
        for name in TENDON_TERMS:
            first = rows.index(name) if name in rows else 0
            self.info_rows[name] = slice(first, first + rows.count(name))
        names = [name.removeprefix("reward_") if name.startswith("reward_") else f"info/{name}" for name in rows]
        self._results = Results((self.count, width), names, episodes.DIAGNOSTICS, self.device)
        self.latest = self._results.take(is_copy=False)
        self.observation_shape, self.action_space = (width,), action_space_of(model)
        self.steps_per_second = 1 / (task.options.frame_skip * model.timestep)

    def reset(self, mask: torch.Tensor, seed: Seeds = None) -> StepResult:
        self.check()
        if seed is not None:
            keys, given = random_keys(seed, self)
            self.counters[episodes.KEY] = keys.where(mask & given, self.counters[episodes.KEY])
            self.counters[episodes.EPISODES].masked_fill_(mask & given, 0)
        self.counters[episodes.PHASE].masked_fill_(mask, episodes.RESET_ASKED)
        return self._advance(self._zeros(torch.float32, 1, 1), timesteps=0)

    def step(self, actions: Any) -> StepResult:
        self.check()
        tensor = as_tensor("actions", actions)
        check_shape("actions", tensor, (self.count, self.model.nu))
        if not tensor.is_floating_point():
            raise TypeError(f"actions must be floats, got {tensor.dtype}")
        if isinstance(actions, torch.Tensor) and tensor.device != self.device:
            raise ValueError(f"actions must be on {self.device}, got {tensor.device}")
        self.guard.finite("actions", tensor := tensor.detach().to(self.device))
        checked = tensor.float().resolve_neg().contiguous()
        self.latest = self._advance(checked, self.task.options.frame_skip)
        return self.latest

    def _advance(self, actions: torch.Tensor, timesteps: int) -> StepResult:
        result, limit = self._results.take(is_copy=self.copies_results), self.task.options.max_episode_steps
        placing, kept = (self._first, self._stride, self._span), (self.counters, self._returns)
        self._launch(
            episodes.step, self._program, self._table, *placing, limit, timesteps, actions, *kept, *result.arrays
        )
        return result

    def read(self) -> torch.Tensor:
        """A row for each world: its positions, then its velocities."""
        states = self._zeros(self.dtype, self.count, self.model.nq + self.model.nv)
        self._launch(episodes.transfer, self._program.store, self._first, self._stride, states, 0)
        return states

    def write(self, states: torch.Tensor) -> None:
        """Where an episode has ended, the next begins from this state."""
        self._launch(episodes.transfer, self._program.store, self._first, self._stride, states, 1)
        if self._program.layout.has_sensors:
            self._launch(episodes.sense, self._program, self._table, self._first, self._stride, self._span, self.count)
        self.counters[episodes.STEPS].masked_fill_(self.counters[episodes.PHASE] == episodes.ENDED, 0)
        self.counters[episodes.PHASE] = episodes.RUNNING

    def is_under_way(self) -> torch.Tensor:
        """Which worlds have taken a step since they last reset."""
        return self.counters[episodes.STEPS] > 0

    def check(self) -> None:
        if not self._release.alive:
            raise RuntimeError("this environment is closed")
        self._runtime.check()

    def close(self) -> None:
        self._release()

    def __reduce__(self) -> Any:
        raise TypeError("these worlds live in this process's Taichi field, and cannot be pickled; use get_state()")

    def _launch(self, kernel: Kernel, *arguments: Any) -> None:
        self.check()
        with on_default_stream(self.device):
            kernel(*arguments)

    def _zeros(self, dtype: torch.dtype, *shape: int) -> torch.Tensor:
        return torch.zeros(shape, dtype=dtype, device=self.device)


def action_space_of(model: Model) -> spaces.Box:
    ranges = [actuator.control_range or ANYTHING for actuator in model.actuators]
    low, high = np.array(ranges, np.float32).reshape(-1, 2).T
    return spaces.Box(low, high, dtype=np.float32)


def has_lane_per_world(runtime: Runtime) -> bool:
    return runtime.device != "cpu"
