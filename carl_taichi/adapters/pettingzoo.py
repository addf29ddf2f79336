"""One match as a PettingZoo `ParallelEnv`."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from carl_taichi.adapters.single import row_info
from carl_taichi.gymnasium.vector import SoccarVectorEnv

ByAgent = dict[str, Any]


class SoccarParallelEnv(ParallelEnv):  # type: ignore[misc]
    """The agents are `blue_0`, `orange_0` and so on. Options are `SoccarVectorEnv`'s."""

    metadata = {"name": "carl_taichi_soccar_v0", "render_modes": ["human", "rgb_array"]}  # noqa: RUF012

    def __init__(self, n_blue: int = 1, n_orange: int = 1, **options: Any) -> None:
        self._match = SoccarVectorEnv(1, n_blue, n_orange, autoreset_mode="disabled", array_backend="numpy", **options)
        self.simulation, self.render_mode = self._match.simulation, self._match.render_mode
        self.possible_agents = [f"blue_{car}" for car in range(n_blue)] + [f"orange_{car}" for car in range(n_orange)]
        self.agents: list[str] = []
        self.observation_spaces = dict.fromkeys(self.possible_agents, self._match.single_observation_space)
        self.action_spaces = {agent: copy.deepcopy(self._match.single_action_space) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        observations, _ = self._match.reset(seed=seed)
        self.agents = list(self.possible_agents)
        return self._by_agent(observations), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ...]:
        if not self.agents:
            raise RuntimeError("no episode is under way: call reset")
        if set(actions) != set(self.agents):
            raise ValueError(f"actions must have the keys {self.agents}, got {list(actions)}")
        observations, *results, info = self._match.step(np.array([actions[agent] for agent in self.agents]))
        if results[1][0] or results[2][0]:
            self.agents = []
        infos = [row_info(info, row) for row in range(len(observations))]
        return tuple(map(self._by_agent, (observations, *(result.tolist() for result in results), infos)))

    def _by_agent(self, rows: Any) -> ByAgent:
        return dict(zip(self.possible_agents, rows, strict=True))

    def render(self) -> Any:
        pictures = self._match.render()
        return None if pictures is None else pictures[0]

    def close(self) -> None:
        self._match.close()
