"""One match as a PettingZoo `ParallelEnv`."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.utils import EzPickle
from pettingzoo import ParallelEnv

from carl_taichi.adapters.single import ForwardsOptions, lone_options, row_info
from carl_taichi.gymnasium.vector import SoccarVectorEnv

ByAgent = dict[str, Any]


class SoccarParallelEnv(ForwardsOptions, ParallelEnv, EzPickle):  # type: ignore[misc]
    """The agents are `blue_0`, `orange_0` and so on. Options are `SoccarVectorEnv`'s. A pickled copy starts afresh."""

    metadata = {"name": "carl_taichi_soccar_v0", "render_modes": ["human", "rgb_array"]}  # noqa: RUF012

    def __init__(self, n_blue: int = 1, n_orange: int = 1, **options: Any) -> None:
        EzPickle.__init__(self, n_blue, n_orange, **options)
        batch = SoccarVectorEnv(1, n_blue, n_orange, **lone_options(options))
        self.simulation, self.render_mode, self.batch = batch.simulation, batch.render_mode, batch
        self.possible_agents = [f"blue_{car}" for car in range(n_blue)] + [f"orange_{car}" for car in range(n_orange)]
        self.agents: list[str] = []
        self.observation_spaces = dict.fromkeys(self.possible_agents, self.batch.single_observation_space)
        self.action_spaces = {agent: copy.deepcopy(self.batch.single_action_space) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        observations, _ = self.batch.reset(seed=seed)
        self.agents = list(self.possible_agents)
        return self._by_agent(observations), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ...]:
        if not self.agents:
            raise RuntimeError("no episode is under way: call reset")
        if set(actions) != set(self.agents):
            raise ValueError(f"actions must have the keys {self.agents}, got {list(actions)}")
        observations, *results, info = self.batch.step(np.array([actions[agent] for agent in self.agents]))
        if results[1][0] or results[2][0]:
            self.agents = []
        infos = [row_info(info, row) for row in range(len(observations))]
        return tuple(map(self._by_agent, (observations, *(result.tolist() for result in results), infos)))

    def _by_agent(self, rows: Any) -> ByAgent:
        return dict(zip(self.possible_agents, rows, strict=True))

    def render(self) -> Any:
        pictures = self.batch.render()
        return None if pictures is None else pictures[0]

    def close(self) -> None:
        self.batch.close()
