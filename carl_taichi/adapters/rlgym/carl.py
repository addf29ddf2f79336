"""CARL's observation and actions for RLGym, so that a policy trained here plays there and in rlgym-rlbot."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rlgym.api import ActionParser, ObsBuilder

from carl_taichi.adapters.rlgym.states import MOTION
from carl_taichi.constants import ACTION_NVECS, PADS_BY_Y, REGULATION_TICKS
from carl_taichi.constants.actions import CARL_SLOTS
from carl_taichi.env import layout
from carl_taichi.env.actions import action_space, as_the_physics_takes, controls_from_discrete
from carl_taichi.env.specs import AgentSpec
from carl_taichi.export.runner import observations
from carl_taichi.state.guard import Guard
from carl_taichi.state.tensors import as_tensor, check_shape
from carl_taichi.util.checks import switch, whole_number

_RLGYM_PAD = np.argsort(PADS_BY_Y)  # of each of ours
# Theirs by ours
_MOTION = {ours: theirs for theirs, ours in MOTION.items()}
_CAR_VALUES = {
    **{name: f"physics.{theirs}" for name, theirs in (_MOTION | {"forward": "forward", "up": "up"}).items()},
    "boost": "boost_amount",
    "demoed": "is_demoed",
    "has_flip_or_jump": "has_flip",
    "respawn_timer": "demo_respawn_timer",
    **{
        name: name
        for name in """on_ground has_flipped has_double_jumped is_boosting has_jumped is_jumping is_flipping flip_time
        air_time_since_jump""".split()
    },
}


class CARLObsBuilder(ObsBuilder):  # type: ignore[misc]
    """Gives what `SoccarVectorEnv` does with the same two options."""

    def __init__(self, *, normalize: bool = True, invert_orange: bool = True) -> None:
        self._options = vars(AgentSpec(normalize=normalize, invert_orange=invert_orange))
        self._size = -1  # RLGym's word for not yet known

    def get_obs_space(self, agent: Any) -> tuple[str, int]:
        return "real", self._size

    def reset(self, agents: Sequence[Any], initial_state: Any, shared_info: Any) -> None:
        self._size = layout.observation_layout(len(initial_state.cars), False).size

    def build_obs(self, agents: Sequence[Any], state: Any, shared_info: Any) -> dict[Any, NDArray[np.float32]]:
        cars, places = list(state.cars.values()), list(state.cars)
        ours = SimpleNamespace(
            **{f"ball_{name}": getattr(state.ball, theirs) for name, theirs in _MOTION.items()},
            **{f"car_{name}": np.array([*map(attrgetter(theirs), cars)]) for name, theirs in _CAR_VALUES.items()},
            car_present=np.ones(len(cars)),
            team_sign=np.array([-1 if car.is_orange else 1 for car in cars]),
            boost_pad_active=state.boost_pad_timers[_RLGYM_PAD] <= 0,
        )
        return {each: observations.carl(ours, places.index(each), self._options).astype(np.float32) for each in agents}


class CARLActionParser(ActionParser):  # type: ignore[misc]
    """Takes CARL's seven actions, and holds them for `frameskip` ticks."""

    def __init__(self, *, frameskip: int = 8, discrete_actions: bool = True) -> None:
        self._frameskip = whole_number("frameskip", frameskip, 1, REGULATION_TICKS)
        self._discrete = switch("discrete_actions", discrete_actions)

    def get_action_space(self, agent: Any) -> tuple[str, Any]:
        return ("multi_discrete", ACTION_NVECS) if self._discrete else ("continuous", len(ACTION_NVECS))

    def reset(self, agents: Sequence[Any], initial_state: Any, shared_info: Any) -> None:
        pass

    def parse_actions(self, actions: Mapping[Any, Any], state: Any, shared_info: Any) -> dict[Any, NDArray[np.float32]]:
        return {agent: np.tile(self._controls(action), (self._frameskip, 1)) for agent, action in actions.items()}

    def _controls(self, action: Any) -> NDArray[np.float32]:
        tensor = as_tensor("an action", action).detach().cpu()
        check_shape("an action", tensor, (len(ACTION_NVECS),))
        Guard(at_once=True).actions("an action", tensor, action_space(AgentSpec(discrete_actions=self._discrete)))
        if self._discrete:
            return controls_from_discrete(tensor).numpy()
        return as_the_physics_takes(tensor[list(CARL_SLOTS)]).numpy()
