"""`Teacher`: what another player would do in the learner's place, as the learner's own actions."""

import itertools
import math
from dataclasses import replace
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor

from carl_taichi.constants.actions import CARL_SLOTS, CONTROL_COUNT, FIRST_BUTTON
from carl_taichi.env.actions import Actions, as_the_physics_takes
from carl_taichi.play.agents import NOBODY, Lineup, Player
from carl_taichi.play.other_teams import in_any_teams
from carl_taichi.policy.fingerprints import own_copy
from carl_taichi.state.view import State

MOST_CANDIDATES = 4096  # of the learner's actions. A larger space is sampled
# How much each of `_effects` matters. None is 0, so that the teacher's very controls win if the learner has them.
# The columns are throttle, steer, pitch, yaw, roll, jump, boost, handbrake, and a dodge's sideways part.
ON_THE_GROUND = (1, 2, 0.01, 0.01, 0.01, 16, 3, 2, 0.01)
IN_THE_AIR = (0.02, 0.01, 1, 1, 1, 16, 3, 0.05, 0.01)
IN_A_DODGE = (0.02, 0.01, 2, 0.01, 0.01, 16, 3, 0.05, 2)


class Teacher:
    """It is asked at each of the learner's steps, whatever its own timing, and never drives."""

    def __init__(self, player: Player, env: Any, seed: int) -> None:
        self._simulation, self._agent = env.simulation, env.runner.agent
        seating = torch.where(self._simulation.get_state().car_present, 0, NOBODY)
        self._lineup = Lineup(self._simulation, [replace(in_any_teams(player), action_delay=0)], seating, seed)
        self._lineup.kick_off(torch.ones(env.n_sim, dtype=torch.bool, device=env.device))
        if not _is_continuous(self._agent):
            self._candidates = _candidates(env.single_action_space).to(env.device)
            self._effects = _effects(self._controls_of(self._candidates))
            self._weights = self._effects.new_tensor([ON_THE_GROUND, IN_THE_AIR, IN_A_DODGE])

    def actions(self, rows: Tensor) -> Tensor:
        """For these rows of the environment, in its present state."""
        self._lineup.ask(0)
        self._lineup.take_due(0)
        controls = as_the_physics_takes(self._lineup.controls.flatten(0, 1)[rows])
        if not _is_continuous(self._agent):
            return self._nearest(controls, self._simulation.get_state(), rows)
        return controls if self._agent.actions == "controls" else controls[:, _CONTROL_OF_CARL_SLOT]

    def reset(self, done: Tensor) -> None:
        self._lineup.kick_off(done[:: self._simulation.n_cars])

    def _nearest(self, controls: Tensor, state: State, rows: Tensor) -> Tensor:
        """By a weighted square distance, without the part that is the same for all the candidates."""
        wanted, flying = _effects(controls), ~state.car_on_ground.flatten()[rows]
        may_dodge = (state.car_has_flip_or_jump & ~state.car_is_holding_jump).flatten()[rows]
        weights = self._weights[flying.long() + (flying & may_dodge & (controls[:, FIRST_BUTTON] > 0))]
        distances = torch.cat([weights, -2 * weights * wanted], 1) @ torch.cat([self._effects**2, self._effects], 1).T
        return self._candidates[distances.min(dim=1).indices]

    def _controls_of(self, actions: Tensor) -> Tensor:
        """A user's function may take only whole batches."""
        shape = self._simulation.n_sim, self._simulation.n_cars
        decoder, batch = Actions(own_copy(self._agent), self._simulation), math.prod(shape)
        repeated = actions[torch.arange(math.ceil(len(actions) / batch) * batch) % len(actions)]
        batches = repeated.unflatten(0, (-1, *shape))
        controls = torch.cat([decoder.as_controls(each).flatten(0, 1) for each in batches])
        return as_the_physics_takes(controls[: len(actions)])


# CARL's first slot is both steer and yaw
_CONTROL_OF_CARL_SLOT = [list(CARL_SLOTS).index(slot) for slot in range(CONTROL_COUNT - 1)]


def _is_continuous(agent: Any) -> bool:
    return agent.actions == "controls" or (agent.actions == "carl" and not agent.discrete_actions)


def _candidates(space: Any) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    if isinstance(space, spaces.Box):
        draws = 2.5 * torch.rand(MOST_CANDIDATES, *space.shape, generator=generator) - 1.25
        return draws.clamp(-1, 1).clamp(torch.tensor(space.low), torch.tensor(space.high))
    if isinstance(space, spaces.Discrete):
        return torch.arange(int(space.n))
    if math.prod(sizes := space.nvec.tolist()) <= MOST_CANDIDATES:
        return torch.tensor([*itertools.product(*map(range, sizes))])
    return (torch.rand(MOST_CANDIDATES, len(sizes), generator=generator) * torch.tensor(sizes)).long()


def _effects(controls: Tensor) -> Tensor:
    """Boost is full throttle, and both yaw and roll turn a dodge sideways."""
    throttle, steer, pitch, yaw, roll, jump, boost, handbrake = controls.unbind(-1)
    throttle = throttle.lerp(torch.ones_like(throttle), 0.9 * boost)
    return torch.stack([throttle, steer, pitch, yaw, roll, jump, boost, handbrake, (yaw + roll).clamp(-1, 1)], dim=-1)
