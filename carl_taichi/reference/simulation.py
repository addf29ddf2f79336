"""`RocketSimulation`: a `Simulation` whose physics is RocketSim's."""

from typing import Any

import torch

from carl_taichi.constants.actions import CONTROL_COUNT, FIRST_BUTTON
from carl_taichi.env.terms.starts import START_NAMES
from carl_taichi.fields.bodies import CAR_CONTROLS
from carl_taichi.fields.match import Match
from carl_taichi.reference.rocketsim import Reference
from carl_taichi.simulation import Simulation
from carl_taichi.state.edit import edit_state
from carl_taichi.state.names import hidden
from carl_taichi.state.tensors import check_finite

_NOT_SETTABLE = ("arena", "game_mode", "team_sign", "car_right", "car_has_flip_or_jump")


class RocketSimulation(Simulation):
    """RocketSim plays the matches, and its state is copied into our fields after each step.

    So observations, ends and recordings are made by the same code for both engines. It has no mutators or mixed team
    sizes, its only event is the touch, and of a state that is set it takes the motions and the boost.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        if unknown := [name for name in ("mutators", "team_sizes") if options.get(name) is not None]:
            raise ValueError(f"the rocketsim engine takes no {unknown[0]}")
        options["physics"] = "rocketsim"
        super().__init__(*arguments, **options)
        self.reference = Reference.like(self, self.n_sim)
        self._held = torch.zeros(self.n_sim, self.n_cars, CONTROL_COUNT)
        self._lead = self.reference.score_difference()
        self.hand_over()

    def hand_over(self, simulation_indices: Any = None) -> None:
        """Starts RocketSim's matches anew from what our fields hold."""
        if len(chosen := self._chosen(simulation_indices)):
            state = self.bridge.named(self.bridge.read(chosen))
            self.reference.start({name: getattr(state, name).cpu() for name in START_NAMES}, chosen.tolist())
            self._held[chosen.cpu()] = 0

    def reset(self, simulation_indices: Any = None, *, seed: int | None = None) -> None:
        super().reset(simulation_indices, seed=seed)
        self.hand_over(simulation_indices)

    def set_state(self, simulation_indices: Any = None, **values: Any) -> None:
        super().set_state(simulation_indices, **values)
        self.hand_over(simulation_indices)

    def step(self, controls: Any = None, ticks: int = 1, *, delay: int = 0) -> None:
        check_finite("controls", controls := controls.cpu())
        controls = controls.clamp(-1, 1)
        for held, count in ((self._held, delay), (controls, ticks - delay)):
            if count:
                self.reference.step(held, count)
        self._held = controls
        self._copy_in(ticks)

    def _copy_in(self, ticks: int) -> None:
        layout, flat = self.arena.layout, self.bridge.read(self.bridge.all_matches)
        values = vars(self.reference.get_state()) | self.reference.get_play()
        edit_state(flat, {name: value for name, value in values.items() if name not in _NOT_SETTABLE}, layout)
        flat.table(CAR_CONTROLS, real=True).copy_(self._held[..., :FIRST_BUTTON])
        flat.table(CAR_CONTROLS, real=False).copy_(self._held[..., FIRST_BUTTON:] >= 0.5)

        def column(name: str) -> torch.Tensor:
            return hidden(Match, name).stored(flat)

        before, self._lead = self._lead, self.reference.score_difference()
        goal = column("goal").copy_((self._lead - before).sign())
        column("blue_score").add_(goal > 0)
        column("orange_score").add_(goal < 0)
        column("episode_ticks").add_(ticks)
        column("ticks_since_touch").add_(ticks).mul_(~values["car_ball_touches"].any(dim=1).to(self.device))
        self.bridge.write(self.bridge.all_matches, flat)


ENGINES: dict[str, type[Simulation]] = {"taichi": Simulation, "rocketsim": RocketSimulation}
