"""`CARLObservation`: a tensor of observations with a name for each part."""

from collections.abc import Callable
from typing import Any

import torch

from carl_taichi.config.constants import ACTION_NVECS, PHYS_DT
from carl_taichi.env.layout import CAR_DIVISORS, CAR_FLAGS, LAYOUT_BY_SIZE, Layout


def _columns(index: slice | int) -> Any:
    return property(lambda self: self.tensor[..., index])


class BodyView:
    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    position = _columns(slice(0, 3))
    velocity = _columns(slice(3, 6))
    angular_velocity = _columns(slice(6, 9))


class CarView(BodyView):
    forward = _columns(slice(9, 12))
    up = _columns(slice(12, 15))
    boost = _columns(15)
    on_ground, demoed, has_flipped, has_double_jumped, is_boosting = map(_columns, range(16, 16 + len(CAR_FLAGS)))


class CarsView(CarView):
    """Every car: the observer, its team-mates, then its opponents."""

    @property
    def ego(self) -> CarView:
        return CarView(self.tensor[..., 0, :])

    @property
    def others(self) -> CarView:
        return CarView(self.tensor[..., 1:, :])


def _block(name: str, shaped: Callable[[torch.Tensor], Any] = lambda block: block) -> Any:
    def view(observation: "CARLObservation") -> Any:
        blocks = observation._layout().blocks
        if name not in blocks:
            raise AttributeError(f"this observation has no {name}; make the environment with {name}=True")
        return shaped(observation.as_subclass(torch.Tensor)[..., blocks[name]])

    return property(view)


def _number(name: str) -> Any:
    return _block(name, lambda block: block[..., 0])


def _rows_of(block: torch.Tensor, width: int) -> torch.Tensor:
    return block.unflatten(-1, (block.shape[-1] // width, width))


# Operations whose result still holds whole observations, if its last axis is as long as before
_KEEPS_ROWS = frozenset(
    """__getitem__ clone to cpu cuda detach contiguous float double half view reshape flatten unflatten
    squeeze unsqueeze cat stack index_select pin_memory""".split()
)


class CARLObservation(torch.Tensor):
    """The views are plain tensors over the same memory. Arithmetic on an observation gives a plain tensor too."""

    ball = _block("ball", BodyView)
    cars = _block("cars", lambda block: CarsView(_rows_of(block, len(CAR_DIVISORS))))
    boost_pad_active = _block("boost_pad_active")
    boost_pad_distance = _block("boost_pad_distance")
    ego_ball_relative = _block("ego_ball_relative")
    ego_other_relative = _block("ego_other_relative", lambda block: _rows_of(block, 6))
    own_goal_relative = _block("own_goal_relative")
    opponent_goal_relative = _block("opponent_goal_relative")
    ego_has_flip_or_jump = _number("ego_has_flip_or_jump")
    ego_flip_window_remaining = _number("ego_flip_window_remaining")
    ego_has_jumped = _number("ego_has_jumped")
    ego_is_jumping = _number("ego_is_jumping")
    ego_is_flipping = _number("ego_is_flipping")
    ego_flip_time = _number("ego_flip_time")
    ego_respawn_timer = _number("ego_respawn_timer")
    previous_controls = _block("previous_controls")

    def _layout(self) -> Layout:
        if self.ndim == 0 or self.shape[-1] not in LAYOUT_BY_SIZE:
            raise ValueError(f"an observation has 90 + 27 values a car, or 8 more, got shape {tuple(self.shape)}")
        return LAYOUT_BY_SIZE[self.shape[-1]]

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **(kwargs or {}))
            if getattr(func, "__name__", None) in _KEEPS_ROWS and type(result) is torch.Tensor and args:
                source = args[0][0] if isinstance(args[0], list | tuple) else args[0]
                if isinstance(source, cls) and result.shape[-1:] == source.shape[-1:]:
                    return result.as_subclass(cls)
            return result

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        return self.clone()


def allowed_actions(observation: CARLObservation) -> torch.Tensor:
    powerslide, boost, jump = (sum(ACTION_NVECS[:head]) + 1 for head in (3, 4, 6))
    ego = observation.cars.ego
    allowed = torch.ones((*observation.shape[:-1], sum(ACTION_NVECS)), dtype=torch.bool, device=observation.device)
    allowed[..., powerslide] = ego.on_ground > 0
    allowed[..., boost] = ego.boost > 0
    allowed[..., jump] = (ego.on_ground > 0) | (observation.ego_flip_window_remaining > 1.5 * PHYS_DT)
    return allowed


torch.serialization.add_safe_globals([CARLObservation])  # so that a saved rollout loads with `weights_only`
