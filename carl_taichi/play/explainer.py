"""What a recording of `Matches` says of each policy: its value, its chances, and the rewards that it learned from."""

import math
from collections.abc import Mapping, Sequence

import torch

from carl_taichi.env.terms.rewards import STOCK_REWARDS
from carl_taichi.play.agents import Agent
from carl_taichi.play.players import PolicyAgent
from carl_taichi.policy.explanation import explanation
from carl_taichi.policy.policy import History, Policy
from carl_taichi.simulation import Simulation
from carl_taichi.state.view import State
from carl_taichi.util.checks import finite_number
from carl_taichi.util.schedules import checked_schedule, value_at


class Explainer:
    """For the matches at `indices`. `terms` names the rewards that any of the policies is paid."""

    def __init__(
        self, simulation: Simulation, seats: Sequence[tuple[Agent, torch.Tensor]], indices: torch.Tensor
    ) -> None:
        self._bridge, self._indices = simulation.bridge, indices.int()
        self._seats = [
            (agent, agent.policy, cars[indices])
            for agent, cars in seats
            if isinstance(agent, PolicyAgent) and isinstance(agent.policy, Policy)
        ]
        weights = [_last_weights(policy.history) for _, policy, _ in self._seats]
        self.terms = list(dict.fromkeys(name for each in weights for name in each))
        self._weights = torch.zeros(len(indices), simulation.n_cars, len(self.terms))
        for own, (*_, cars) in zip(weights, self._seats, strict=True):
            self._weights[cars.cpu()] = torch.tensor([own.get(name, 0.0) for name in self.terms])

    def before_step(self) -> None:
        self._previous = self._state()

    def notes(self) -> dict[str, torch.Tensor]:
        """Of the step since then, as `Capture.stepped` takes them."""
        parts = [explanation(policy, agent.observations[self._indices], cars) for agent, policy, cars in self._seats]
        notes = {name: torch.stack([each[name] for each in parts]).sum(0) for name in (parts[0] if parts else ())}
        if self.terms:
            state = self._state()
            values = [STOCK_REWARDS[name].between(self._previous, state) for name in self.terms]
            notes |= {"reward_terms": torch.stack(values, dim=-1), "reward_weights": self._weights}
        return notes

    def _state(self) -> State:
        return self._bridge.named(self._bridge.read(self._indices))


def _last_weights(history: History) -> dict[str, float]:
    """Of the built-in rewards. A checkpoint cannot hold the user's own."""
    rewards, env = (
        each if isinstance(each := history.settings.get(name), Mapping) else {} for name in ("rewards", "env")
    )
    weights, bounds = {}, (-math.inf, math.inf)
    for name, schedule in rewards.items():
        if name in STOCK_REWARDS and f"rewards.{name} (term)" not in history.from_code:
            weight = value_at(name, checked_schedule(name, schedule, *bounds), history.steps, *bounds)
            weights[name] = weight * finite_number("reward_scale", env.get("reward_scale", 1.0))
    return {name: weight for name, weight in weights.items() if weight}
