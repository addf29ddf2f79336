"""`CARLObservation`: a tensor of observations with a name for each part."""

import sys
from collections.abc import Callable
from typing import Any

import torch

from carl_taichi.constants import MAX_CARS, PHYS_DT
from carl_taichi.constants.carl import ACTION_BOOST_LOGIT, ACTION_JUMP_LOGIT, ACTION_LOGITS, ACTION_POWERSLIDE_LOGIT
from carl_taichi.env.layout import CAR_DIVISORS, CAR_FLAGS, LAYOUT_BY_SIZE, MODE_BLOCKS, Layout, observation_layout
from carl_taichi.state.tensors import as_tensor
from carl_taichi.util.checks import whole_number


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


def _layout_of(observation: torch.Tensor) -> Layout:
    if observation.ndim == 0 or observation.shape[-1] not in LAYOUT_BY_SIZE:
        raise ValueError(
            f"an observation has 90 + 27 values a car, or 8 more, and its mode's, got shape {tuple(observation.shape)}"
        )
    return LAYOUT_BY_SIZE[observation.shape[-1]]


def _block(name: str, shaped: Callable[[torch.Tensor], Any] = lambda block: block) -> Any:
    def view(observation: "CARLObservation") -> Any:
        blocks = _layout_of(observation).blocks
        if name not in blocks:
            option = next((f"game_mode={mode!r}" for mode, own in MODE_BLOCKS.items() if name in own), f"{name}=True")
            raise AttributeError(f"this observation has no {name}; make the environment with {option}")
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
    puck_up = _block("puck_up")
    ball_charge = _number("ball_charge")
    ball_target_side = _number("ball_target_side")
    tile_damage = _block("tile_damage")

    @classmethod
    def from_tensor(cls, tensor: torch.Tensor, n_cars: int, previous_controls: bool | None = None) -> "CARLObservation":
        """The named views on stored observations, with any axes before the last. It shares their memory."""
        extras = (False, True) if previous_controls is None else (previous_controls,)
        n_cars = whole_number("n_cars", n_cars, 1, MAX_CARS)
        sizes = [observation_layout(n_cars, extra, mode).size for mode in ("soccar", *MODE_BLOCKS) for extra in extras]
        if (tensor := as_tensor("tensor", tensor)).ndim == 0 or tensor.shape[-1] not in sizes:
            raise ValueError(f"an observation of {n_cars} cars has {sizes[0]} values, got shape {tuple(tensor.shape)}")
        return tensor.as_subclass(cls)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_compiling():
            _admit_to_compiled_graphs()
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **(kwargs or {}))
            if getattr(func, "__name__", None) in _KEEPS_ROWS and type(result) is torch.Tensor and args:
                source = args[0][0] if isinstance(args[0], list | tuple) else args[0]
                if isinstance(source, cls) and result.shape[-1:] == source.shape[-1:]:
                    return result.as_subclass(cls)
            return result

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        return self.clone()


def _admit_to_compiled_graphs() -> None:
    """Torch 2.13 checks a compiled graph's first call under a mode that fails on any tensor type not in its list."""
    wrappers: Any = sys.modules.get("torch._functorch._aot_autograd.runtime_wrappers")
    if CARLObservation not in getattr(wrappers, "HANDLED_TYPES", (CARLObservation,)):
        wrappers.HANDLED_TYPES += (CARLObservation,)


# As `torch.compiler.assume_constant_result` marks it, without the seconds that it takes to import the compiler
_admit_to_compiled_graphs._dynamo_marked_constant = True  # type: ignore[attr-defined]


def allowed_actions(observation: Any) -> torch.Tensor:
    """Which of CARL's discrete choices have an effect: 18 booleans, the seven heads end to end."""
    observation = as_tensor("observation", observation).as_subclass(CARLObservation)
    ego = observation.cars.ego
    allowed = torch.ones((*observation.shape[:-1], ACTION_LOGITS), dtype=torch.bool, device=observation.device)
    allowed[..., ACTION_POWERSLIDE_LOGIT] = ego.on_ground > 0
    allowed[..., ACTION_BOOST_LOGIT] = ego.boost > 0
    allowed[..., ACTION_JUMP_LOGIT] = (ego.on_ground > 0) | (observation.ego_flip_window_remaining > 1.5 * PHYS_DT)
    return allowed


torch.serialization.add_safe_globals([CARLObservation])  # so that a saved rollout loads with `weights_only`
