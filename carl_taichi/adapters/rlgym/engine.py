"""`TaichiEngine`: this simulator as the `TransitionEngine` of an `RLGym`."""

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from rlgym.api import TransitionEngine

from carl_taichi import constants
from carl_taichi.adapters.rlgym.states import (
    Converter,
    GameState,
    base_state,
    from_game_states,
    hitbox_of,
    rlgym_api,
    teams_of,
)
from carl_taichi.constants.actions import CONTROL_COUNT, FIRST_BUTTON
from carl_taichi.constants.handling import DODGE_DEAD_ZONE
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.constants.mutators import Mutators
from carl_taichi.simulation import Simulation
from carl_taichi.state.tensors import any_device
from carl_taichi.util.checks import switch

RLGYM_BOOST_PER_SECOND = 33.3
SIMULATIONS_KEPT = 8  # one for each line-up of teams and hitboxes
FROM_THE_STATE = ("n_sim", "n_blue", "n_orange", "team_sizes", "car_body")


class TaichiEngine(TransitionEngine):  # type: ignore[misc]
    """Takes the place of `RocketSimEngine`. Further options are `Simulation`'s, but `physics` is RocketSim's."""

    def __init__(self, rlbot_delay: bool = True, *, mutators: Mutators | None = None, **options: Any) -> None:
        for name in options.keys() & set(FROM_THE_STATE):
            raise TypeError(f"TaichiEngine takes no {name}: it plays one match, with the state mutator's cars")
        self._delay, self._mutators = switch("rlbot_delay", rlbot_delay), mutators or Mutators()
        self._options: dict[str, Any] = {"num_threads": 1, "physics": "rocketsim", **options}
        self._options["device"] = options.get("device") or any_device()
        rlgym_api()
        self.simulation = Simulation(1, 0, 0, mutators=self._mutators, **self._options)
        self._options["arena"] = self.simulation.arena
        self._simulations: dict[tuple[int, tuple[str, ...]], Simulation] = {(0, ()): self.simulation}
        self._agents: list[Hashable] = []  # in the order in which the mutator made them
        self._seating: list[Hashable] = []  # in the order of our cars
        self._state: GameState = None

    @property
    def agents(self) -> list[Hashable]:
        return list(self._agents)

    @property
    def max_num_agents(self) -> int:
        return constants.MAX_CARS

    @property
    def state(self) -> GameState:
        return self._state

    @property
    def config(self) -> dict[str, Any]:
        return {"rlbot_delay": self._delay}

    @config.setter
    def config(self, value: Mapping[str, Any]) -> None:
        self._delay = switch("rlbot_delay", value.get("rlbot_delay", self._delay))

    def create_base_state(self) -> GameState:
        return base_state(len(self.simulation.arena.layout.pads))

    def set_state(self, desired_state: GameState, shared_info: Any) -> GameState:
        config, (blue, orange) = desired_state.config, teams_of(desired_state)
        if config.dodge_deadzone != DODGE_DEAD_ZONE:
            raise ValueError(f"config.dodge_deadzone must be {DODGE_DEAD_ZONE} here, got {config.dodge_deadzone}")
        values = from_game_states([desired_state], pads=self.simulation.arena.layout.pads)
        simulation = self._simulation_for(len(blue), tuple(hitbox_of(desired_state, each) for each in blue + orange))
        simulation.set_mutators(self._scaled_mutators(config))
        simulation.reset()
        simulation.set_state(**values)
        self.simulation, self._agents, self._seating = simulation, list(desired_state.cars), blue + orange
        self._held = np.zeros((1, len(self._seating), CONTROL_COUNT), np.float32)
        return self._show(desired_state.tick_count, config)

    def step(self, actions: Mapping[Hashable, Any], shared_info: Any) -> GameState:
        """Each agent's actions are (ticks, 8)."""
        if self._state is None:
            raise RuntimeError("the engine has no state yet: call the environment's reset() first")
        asked = self._controls(actions)
        controls = np.concatenate([self._held, asked[:-1]]) if self._delay else asked
        self._held, before = asked[-1:], self.simulation.snapshot()
        begins = np.flatnonzero(np.diff(controls, axis=0, prepend=np.nan).any(axis=(1, 2))).tolist() or [0]
        if (touches := self._play(controls, begins)).any():  # RLGym counts the ticks in which a car touched the ball
            self.simulation.restore(before)
            touches = self._play(controls, list(range(len(controls))))
        game = self._show(self._state.tick_count + len(controls), self._state.config)
        for agent, count in zip(self._seating, touches.tolist(), strict=True):
            game.cars[agent].ball_touches = count
        return game

    def close(self) -> None:
        for simulation in self._simulations.values():
            simulation.close()

    def _simulation_for(self, n_blue: int, bodies: tuple[str, ...]) -> Simulation:
        simulation = self._simulations.pop((n_blue, bodies), None)
        if simulation is None:
            simulation = Simulation(1, n_blue, len(bodies) - n_blue, car_body=bodies, **self._options)
        self._simulations[n_blue, bodies] = simulation  # as the latest
        if len(self._simulations) > SIMULATIONS_KEPT:
            self._simulations.pop(next(iter(self._simulations))).close()
        return simulation

    def _scaled_mutators(self, config: Any) -> Mutators:
        boost_use = self._mutators.boost_used_per_second
        if boost_use is None:
            boost_use = RLGYM_BOOST_PER_SECOND * bool(GAME_MODES[self.simulation.game_mode].boost_used_per_second)
        gravity, boost_use = (
            np.multiply(self._mutators.gravity_z, config.gravity),
            np.multiply(boost_use, config.boost_consumption),
        )
        return dataclasses.replace(self._mutators, gravity_z=gravity.item(), boost_used_per_second=boost_use.item())

    def _controls(self, actions: Mapping[Hashable, Any]) -> NDArray[np.float32]:
        """As (ticks, cars, 8). With no cars, a step is one tick."""
        if actions.keys() != set(self._seating):
            raise KeyError(f"actions must be for the agents {self._agents}, got {list(actions)}")
        rows = [np.asarray(actions[agent], np.float32) for agent in self._seating]
        if not rows:
            return np.zeros((1, 0, CONTROL_COUNT), np.float32)
        if len(shapes := {row.shape for row in rows}) > 1 or rows[0].shape[1:] != (CONTROL_COUNT,) or not rows[0].size:
            raise ValueError(f"actions must all have one shape, (ticks, {CONTROL_COUNT}), got {sorted(shapes)}")
        controls = np.stack(rows, axis=1)
        controls[..., FIRST_BUTTON:] = controls[..., FIRST_BUTTON:] != 0  # where we would ask for 0.5
        return controls

    def _play(self, controls: NDArray[np.float32], begins: list[int]) -> torch.Tensor:
        """Holds the controls from each of those ticks to the next. Counts the stretches with a touch, for each car."""
        touches = torch.zeros(len(self._seating), dtype=torch.int64)
        for begin, end in zip(begins, [*begins[1:], len(controls)], strict=True):
            self.simulation.step(torch.from_numpy(controls[begin : begin + 1]).to(self.simulation.device), end - begin)
            touches += self.simulation.get_state().car_ball_touches[0].cpu()
        return touches

    def _show(self, tick_count: int, config: Any) -> GameState:
        game = Converter(self.simulation.get_state(), self.simulation.car_bodies).game_state(0, self._seating)
        game.tick_count, game.config = tick_count, config
        game.cars = {agent: game.cars[agent] for agent in self._agents}
        self._state = game
        return game
