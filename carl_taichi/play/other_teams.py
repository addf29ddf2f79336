"""Lets a player decide in a match of teams that it cannot play, by showing each car a match of its own size."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from carl_taichi.fields.layout import STATE_TABLES
from carl_taichi.play.agents import Agent, DoesNotFit, Player
from carl_taichi.simulation import Simulation
from carl_taichi.state.teams import absent_counts, keep_absent_cars_out
from carl_taichi.state.view import State

FAR_UU = 1e6  # beyond any arena


def in_any_teams(player: Player) -> Player:
    def make_agent(simulation: Simulation, cars: Tensor, generator: Any) -> Agent:
        try:
            return player.make_agent(simulation, cars, generator)
        except DoesNotFit:
            if player.match is None or player.match.game_mode != simulation.game_mode:
                raise
            return _AgentInViews(player, max(player.match.teams[-1]), simulation, cars, generator)

    return replace(player, make_agent=make_agent)


class _AgentInViews:
    """A car's view has itself, and of each team the cars nearest to the ball. Any that a team lacks are absent.

    The views are the matches of a second simulation, which is never stepped.
    """

    def __init__(self, player: Player, size: int, simulation: Simulation, cars: Tensor, generator: Any) -> None:
        self._matches, self._cars = cars.nonzero().unbind(1)
        self._size, self._rows = size, torch.arange(len(self._cars), device=cars.device)
        self._seats = size * (self._cars >= simulation.n_blue)  # the first of its team
        match = replace(simulation.match.with_teams(size, size), mutators=None)
        self._views = Simulation(len(self._rows), **match.options(len(self._rows)), device=simulation.device)
        self._agent = player.make_agent(self._views, torch.nn.functional.one_hot(self._seats, 2 * size) > 0, generator)

    def reset(self, mask: Tensor) -> None:
        if hasattr(self._agent, "reset"):
            self._agent.reset(mask[self._matches])

    def act(self, state: State) -> Tensor:
        bridge, whole = self._views.bridge, state.flat[self._matches]
        flat, shown = bridge.empty(len(self._rows)), self._shown(state)
        for table in STATE_TABLES:
            per_car = table.rows(1) - table.rows(0)  # the cars' rows come first
            of_cars = (shown[..., None] * per_car + torch.arange(per_car, device=shown.device)).flatten(1)
            for real in (True, False):
                source, target = whole.table(table, real=real), flat.table(table, real=real)
                target[:, : of_cars.shape[1]] = source[self._rows[:, None], of_cars]
                target[:, of_cars.shape[1] :] = source[:, per_car * whole.n_cars :]
        absent_counts(flat).copy_((self._size - state.team_sizes[self._matches]).clamp(min=0))
        keep_absent_cars_out(flat, self._size)
        bridge.write(bridge.all_matches, flat)
        own = torch.as_tensor(self._agent.act(bridge.named(flat))).to(shown.device)[self._rows, self._seats]
        controls = own.new_zeros(state.car_controls.shape)
        controls[self._matches, self._cars] = own
        return controls

    def _shown(self, state: State) -> Tensor:
        """The cars of each view, blue's first."""
        distances = (state.car_position - state.ball_position[:, None]).norm(dim=-1)
        distances = (distances + FAR_UU * (state.car_demoed.float() + ~state.car_present))[self._matches]
        distances = distances.scatter(1, self._cars[:, None], -1)
        teams = (distances + 10 * FAR_UU * (state.team_sign != sign) for sign in (1, -1))
        places = torch.arange(self._size, device=distances.device).clamp(max=distances.shape[1] - 1)
        return torch.cat([each.argsort(dim=1)[:, places] for each in teams], dim=1)
