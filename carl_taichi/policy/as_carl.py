"""Lays one of RLGym's observations out as CARL's, as far as the `"ego"` features read it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from carl_taichi.constants import NUM_BIG_PADS, PADS_BY_Y
from carl_taichi.env import layout, observe_rlgym1
from carl_taichi.env.observe_rlgym import DefaultObs
from carl_taichi.env.observe_rlgym1 import DefaultObsV1
from carl_taichi.env.specs import AgentSpec
from carl_taichi.state.match_spec import MatchSpec

# Where CARL's values are in RLGym's block for a car: position, velocity, spin, forward, up and boost
CAR_COLUMNS = [0, 1, 2, 9, 10, 11, 12, 13, 14, 3, 4, 5, 6, 7, 8, 15]
RLGYM_2_FLAGS, RLGYM_1_FLAGS = [17, 16], [16, 18]  # on_ground and demoed
# These stand in for CARL's has_flipped and its six values of the jump
RLGYM_2_JUMPS = [47, 50, 51, 45, 46, 48, 43]
RLGYM_1_HAS_FLIP, RLGYM_1_JUMP_BUTTON = 17, 14
RLGYM_2_PADS, RLGYM_1_PADS = 9, 17


def can_pass_for_carl(agent: AgentSpec, match: MatchSpec) -> bool:
    is_rlgym = isinstance(agent.observation, DefaultObs | DefaultObsV1) and all(agent.observation.scales()[:9])
    return is_rlgym and agent.invert_orange and match.n_blue == match.n_orange


class AsCarl(nn.Module):
    """Each value is one of the observation's, scaled and shifted. Those that RLGym lacks are 0."""

    columns: Tensor
    factors: Tensor
    shifts: Tensor

    def __init__(self, observation: DefaultObs | DefaultObsV1, match: MatchSpec) -> None:
        super().__init__()
        carl, scales = layout.observation_layout(match.n_cars, False), np.array(observation.scales()[:9])
        at = {name: block.start for name, block in carl.blocks.items()}
        columns, (factors, shifts) = np.zeros(carl.size, int), np.zeros((2, carl.size))

        def take(first: int, sources: Any, factor: Any = 1.0) -> None:
            places = slice(first, first + np.size(sources))
            columns[places], factors[places] = sources, factor

        cars, flags, jumps, pads = _places_in(observation, match.n_blue)
        take(at["ball"], range(9), 1 / (scales * layout.BALL_DIVISORS))
        for place, first in enumerate(cars):
            take(car := at["cars"] + layout.CAR_SIZE * place, first + np.array(CAR_COLUMNS + flags))
            factors[car : car + 9] = 1 / (scales * layout.CAR_DIVISORS[:9])
        take(at["cars"] + len(CAR_COLUMNS + flags), jumps[:1])
        take(at["ego_has_flip_or_jump"], jumps[1:])
        take(at["boost_pad_active"], pads + np.argsort(PADS_BY_Y)[:NUM_BIG_PADS])
        twice_the_arena = 2 * np.array(layout.ARENA_EXTENT)
        for name, side in (("own_goal_relative", -1), ("opponent_goal_relative", 1)):
            take(at[name], range(3), -1 / (scales[:3] * twice_the_arena))
            shifts[carl.blocks[name]] = np.multiply(match.arena.goal_centre, (side, side, 1)) / twice_the_arena
        for name, values in {"columns": columns, "factors": factors.astype("f"), "shifts": shifts.astype("f")}.items():
            self.register_buffer(name, torch.from_numpy(values), persistent=False)

    def forward(self, observation: Tensor) -> Tensor:
        return torch.addcmul(self.shifts, observation.index_select(1, self.columns), self.factors)


def _places_in(observation: DefaultObs | DefaultObsV1, size: int) -> tuple[list[int], list[int], list[int], int]:
    """Of each car's position, of a car's flags from there, of the jump's values, and of the first pad."""
    if isinstance(observation, DefaultObs):
        slots = [*range(size), *((observation.zero_padding or size) + car for car in range(size))]
        cars = [layout.RLGYM_SHARED_SIZE + layout.RLGYM_CAR_SIZE * slot for slot in slots]
        return cars, RLGYM_2_FLAGS, RLGYM_2_JUMPS, RLGYM_2_PADS
    offsets = observation.has_offsets * observe_rlgym1.OFFSETS_SIZE
    cars = [(observation.size(car) if car else observe_rlgym1.SHARED_SIZE) + offsets for car in range(2 * size)]
    return cars, RLGYM_1_FLAGS, [cars[0] + RLGYM_1_HAS_FLIP, RLGYM_1_JUMP_BUTTON], RLGYM_1_PADS
