"""`DifferentiableEnv`: episodes whose observations and rewards carry gradients from step to step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Tensor

from carl_taichi.autograd.buttons import ESTIMATES
from carl_taichi.autograd.step import MAX_TICKS, GradientOptions, check_differentiable, step
from carl_taichi.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.constants.actions import CONTROL_COUNT, CONTROLS, FIRST_BUTTON
from carl_taichi.runtime.rng import MAX_SEED
from carl_taichi.simulation import Simulation
from carl_taichi.state.faults import find_faults
from carl_taichi.state.flat import FlatState
from carl_taichi.state.tensors import as_tensor, check_shape, clamp_inclusive
from carl_taichi.state.view import State
from carl_taichi.util.checks import one_of, switch, whole_number


@dataclass(frozen=True)
class Outcome:
    """Of a step, with a value for each match."""

    reward: Tensor
    terminated: Tensor
    success: Tensor | None = None  # it counts in the step that ends the episode


class Skill(Protocol):
    """What an episode is. Its functions are torch's, with a row for each match."""

    controls: Sequence[str]  # those that an action sets, for each car
    max_steps: int

    def start(self, count: int, generator: torch.Generator) -> Mapping[str, Any]:
        """Values for `set_state`, which go over a kickoff."""

    def observe(self, state: State) -> Tensor:
        """Of shape (matches, size)."""

    def judge(self, previous: State, state: State) -> Outcome: ...


@dataclass
class _Moment:
    state: State
    observation: Tensor


class DifferentiableEnv(VectorEnv[Tensor, Tensor, Tensor]):
    """A row for each of a simulation's matches. An action is within ±1, and holds a button down from 0.

    Gradients reach back to the last `detach` or `reset`, or to the match's own reset if that is later.
    """

    def __init__(
        self,
        simulation: Simulation,
        skill: Skill,
        *,
        frameskip: int = 8,
        autoreset: bool = True,
        time_of_impact: bool = False,
        straight_through: bool = True,
        seed: int = 0,
    ) -> None:
        check_differentiable("simulation", simulation)
        self.simulation, self.skill, self.device, self.num_envs = simulation, skill, simulation.device, simulation.n_sim
        self.frameskip = whole_number("frameskip", frameskip, 1, MAX_TICKS)
        self._autoreset = switch("autoreset", autoreset)
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP if autoreset else AutoresetMode.DISABLED}
        self.metadata["render_fps"] = PHYS_TICKS_PER_SECOND / self.frameskip
        self._max_steps = whole_number("max_steps", skill.max_steps, 1, 2**31 - 1)
        buttons = tuple(name for name in ESTIMATES if name in skill.controls)
        self._options = GradientOptions(
            switch("time_of_impact", time_of_impact), buttons if switch("straight_through", straight_through) else ()
        )
        self._generator = torch.Generator(self.device).manual_seed(whole_number("seed", seed, 0, MAX_SEED))
        self._bridge = simulation.bridge
        self._control_weights, self._control_bias = (
            each.to(self.device, self._bridge.dtype) for each in _action_to_controls(skill.controls)
        )
        self.reset()
        self.final_state = self._now.state  # after the last step, and before any reset
        self.single_observation_space = spaces.Box(-np.inf, np.inf, self._now.observation.shape[1:], np.float32)
        self.single_action_space = spaces.Box(-1, 1, (simulation.n_cars * len(skill.controls),), np.float32)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    @property
    def state(self) -> State:
        """With its gradients."""
        self._follow_simulation()
        return self._now.state

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Tensor, dict[str, Any]]:
        if options:
            raise ValueError(f"reset takes no options, got {options!r}")
        if seed is not None:
            self._generator.manual_seed(whole_number("seed", seed, 0, MAX_SEED))
            self.simulation.reset(seed=seed)
        super().reset(seed=seed)
        self._now = self._starts = self._draw_starts()
        self._start_is_used = torch.ones(self.num_envs, dtype=torch.bool, device=self.device)
        self._lengths = torch.zeros(self.num_envs, dtype=torch.int32, device=self.device)
        self._returns, self._faults = torch.zeros(self.num_envs, device=self.device), torch.zeros_like(self._lengths)
        self._changes = self._bridge.changes
        return self._now.observation, {}

    def detach(self) -> Tensor:
        """Ends a window: no later gradient reaches back past here. Gives the observation, cut off likewise."""
        flat = self.state.flat
        flat = FlatState(flat.ints, flat.reals.detach(), flat.n_cars)
        self._now = _Moment(self._bridge.named(flat), self._now.observation.detach())
        return self._now.observation

    def step(self, actions: Any) -> tuple[Tensor, Tensor, Tensor, Tensor, dict[str, Any]]:
        """`info["final_obs"]` is the observation before any reset, and carries gradients too.

        A match that breaks is truncated in its last sound state, and earns nothing.
        """
        controls, previous = self._controls(actions), self.state
        flat = self._simulate(previous.flat, controls)
        is_broken = find_faults(self._bridge)
        reached = self._moment(_where(is_broken, previous.flat, flat) if is_broken.any() else flat)
        self.final_state, outcome = reached.state, self.skill.judge(previous, reached.state)
        for name, value in vars(outcome).items():
            if value is not None:
                check_shape(f"the outcome's {name}", value, (self.num_envs,))
        reward, self._faults = outcome.reward.masked_fill(is_broken, 0), self._faults + is_broken
        self.simulation.guard.finite("the outcome's reward", reward.detach())
        lengths, returns = self._lengths + 1, self._returns + reward.detach()
        terminated = outcome.terminated.bool() & ~is_broken
        truncated = ((lengths >= self._max_steps) | is_broken) & ~terminated
        done = terminated | truncated
        final_info = {"episode_return": returns, "episode_length": lengths}
        if outcome.success is not None:
            final_info["episode_success"] = outcome.success.masked_fill(is_broken, 0)
        self._now, self._lengths, self._returns = reached, lengths, returns
        if not self._autoreset and is_broken.any():
            self._bridge.write(self._bridge.all_matches, reached.state.flat)
        elif self._autoreset and done.any():
            self._reset_matches(done)
        self._changes = self._bridge.changes
        info = {"final_obs": reached.observation, "_final_obs": done, "final_info": final_info, "_final_info": done}
        return (
            self._now.observation,
            reward,
            terminated,
            truncated,
            info | {"faults": self._faults, "_faults": self._faults > 0},
        )

    def check(self) -> None:
        """As `Simulation.check`."""
        self.simulation.check()

    def close_extras(self, **options: Any) -> None:
        self.simulation.close()

    def _controls(self, actions: Any) -> Tensor:
        self._bridge.batch.check()
        tensor = as_tensor("actions", actions).to(self._control_bias)
        check_shape("actions", tensor, (self.num_envs, self.simulation.n_cars * self._control_weights.shape[1]))
        self.simulation.guard.finite("actions", tensor.detach())
        by_car = clamp_inclusive(tensor, -1, 1).view(self.num_envs, self.simulation.n_cars, -1)
        return torch.nn.functional.linear(by_car, self._control_weights, self._control_bias)

    def _simulate(self, flat: FlatState, controls: Tensor) -> FlatState:
        wants_gradients = torch.is_grad_enabled() and (controls.requires_grad or flat.reals.requires_grad)
        if wants_gradients or controls.dtype != torch.float32:
            return step(self.simulation, flat, controls, self.frameskip, self._options)
        self.simulation.step(controls, self.frameskip)  # it holds the state already
        return self._bridge.read(self._bridge.all_matches)

    def _moment(self, flat: FlatState) -> _Moment:
        state = self._bridge.named(flat)
        observation = self.skill.observe(state)
        if observation.ndim != 2 or len(observation) != self.num_envs:
            raise ValueError(f"observe must give shape ({self.num_envs}, size), got {tuple(observation.shape)}")
        return _Moment(state, observation)

    def _follow_simulation(self) -> None:
        """What was done to it between two steps, such as `set_state`, holds, and cuts every gradient."""
        if self._changes != self._bridge.changes:
            self._now, self._changes = self._moment(self._bridge.read(self._bridge.all_matches)), self._bridge.changes
            self._start_is_used = torch.ones_like(self._start_is_used)  # they hold the old mutators

    @torch.no_grad()
    def _draw_starts(self) -> _Moment:
        """One for every match, since a whole batch of them costs little more than one."""
        values = self.skill.start(self.num_envs, self._generator)
        self.simulation.reset()
        self.simulation.set_state(**values)
        return self._moment(self._bridge.read(self._bridge.all_matches))

    def _reset_matches(self, done: Tensor) -> None:
        now, rows = self._now.state.flat, done.nonzero()[:, 0]
        if self._start_is_used[rows].any():
            self._starts, self._start_is_used = self._draw_starts(), torch.zeros_like(done)
            self._bridge.write(self._bridge.all_matches, now)  # since they were made in the simulation
        self._start_is_used = self._start_is_used | done
        start = self._starts.state.flat[rows]
        self._bridge.write(rows.int(), start)
        flat = FlatState(
            now.ints.index_copy(0, rows, start.ints), now.reals.index_copy(0, rows, start.reals), now.n_cars
        )
        observation = self._now.observation.index_copy(0, rows, self._starts.observation[rows])
        self._now = _Moment(self._bridge.named(flat), observation)
        self._lengths, self._returns = self._lengths * ~done, self._returns.masked_fill(done, 0)


def _where(mask: Tensor, then: FlatState, otherwise: FlatState) -> FlatState:
    rows = mask[:, None]
    return FlatState(then.ints.where(rows, otherwise.ints), then.reals.where(rows, otherwise.reals), then.n_cars)


def _action_to_controls(names: Sequence[str]) -> tuple[Tensor, Tensor]:
    """The weights and bias of the map. A button's range of ±1 becomes 0 to 1."""
    weights, bias = torch.zeros(CONTROL_COUNT, len(names)), torch.zeros(CONTROL_COUNT)
    if not names or len(set(names)) < len(names):
        raise ValueError(f"controls must name one or more controls, each once, got {names!r}")
    for slot, name in enumerate(names):
        control = CONTROLS.index(one_of("each of controls", name, CONTROLS))
        weights[control, slot], bias[control] = (1.0, 0.0) if control < FIRST_BUTTON else (0.5, 0.5)
    return weights, bias
