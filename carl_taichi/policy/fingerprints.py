"""Tells the code that a policy was trained with from any other, by what it gives for some fixed inputs.

The inputs are part of the checkpoint format. They come from NumPy's `RandomState`, whose stream never changes.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from carl_taichi.constants import NUM_BOOST_PADS
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.env.terms.episode_terms import hooks
from carl_taichi.env.terms.term import KernelObservation
from carl_taichi.runtime import runtime
from carl_taichi.state.edit import edit_state
from carl_taichi.state.flat import FlatState
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.state.rules import mutator_values, write_rules
from carl_taichi.state.tensors import as_tensor, choose_device
from carl_taichi.state.view import State
from carl_taichi.util.checks import function_name

PROBED_MATCHES, PROBED_ROWS = 4, 256
MOST_VALUES = 8192
TOLERANCE = 2e-3  # far above the differences between devices
FLAGS = "on_ground is_boosting is_supersonic is_jumping has_jumped has_double_jumped has_flipped is_flipping".split()


@dataclass(frozen=True)
class Fingerprint:
    """`values` has NaN wherever the code's result depends on chance or on its earlier calls.

    Checkpoints of versions 1 and 2 have neither a name nor values.
    """

    name: str | None = None
    values: torch.Tensor | None = None
    matches: int = 1  # the run's. The user's code may fit no other batch

    def fits(self, other: "Fingerprint") -> bool:
        """By their values, or by their names if no value can be compared."""
        if self.values is not None and other.values is not None:
            if self.values.shape != other.values.shape:
                return False
            if (known := ~(self.values.isnan() | other.values.isnan())).any():
                return torch.allclose(self.values[known], other.values[known], rtol=TOLERANCE, atol=TOLERANCE / 10)
        return self.name in (None, other.name)


def own_copy(function: Any) -> Any:
    """So that an object's memory is not shared. One that cannot be copied, as with an open file, stays itself."""
    try:
        return copy.deepcopy(function)
    except TypeError:
        return function


def of_observation(function: Any, match: MatchSpec, matches: int) -> Fingerprint:
    if isinstance(function, KernelObservation):
        runtime.start(choose_device("auto"))
    observe, states = own_copy(function), [_probe_state(match, matches, seed) for seed in range(2)]

    def output(variant: int) -> torch.Tensor:
        return as_tensor("an observation", observe(states[variant]))[:PROBED_MATCHES]

    resets = hooks([observe], "reset", arguments=1)
    everywhere = torch.ones(matches, dtype=torch.bool, device=_device())
    return Fingerprint(function_name(function), _steady(output, lambda: [each(everywhere) for each in resets]), matches)


def of_actions(function: Any, space: spaces.Space[Any], match: MatchSpec, matches: int) -> Fingerprint:
    decode, shape = own_copy(function), (matches, match.n_cars, *(space.shape or ()))

    def output(variant: int) -> torch.Tensor:
        rows, draws = matches * match.n_cars, np.random.RandomState(variant).rand(PROBED_ROWS, *shape[2:])
        if isinstance(space, spaces.Box):
            actions = torch.tensor((2 * draws - 1).clip(space.low, space.high), dtype=torch.float32)
        elif isinstance(space, spaces.Discrete):
            actions = torch.arange(variant, variant + max(PROBED_ROWS, int(space.n)), dtype=torch.int32) % int(space.n)
        else:
            actions = torch.tensor(draws * space.nvec).int()  # type: ignore[attr-defined]
        batches = actions[torch.arange(-(-len(actions) // rows) * rows) % len(actions)].view(-1, *shape).to(_device())
        return torch.cat([as_tensor("controls", decode(batch)).flatten(0, 1) for batch in batches])[: len(actions)]

    return Fingerprint(function_name(function), _steady(output), matches)


def of_network(function: Any, actor: torch.nn.Module, inputs: int, device: torch.device) -> Fingerprint:
    """`actor` has the run's weights, and is in evaluation mode."""

    def output(variant: int) -> torch.Tensor:
        rows = np.random.RandomState(variant).randn(PROBED_MATCHES, inputs)
        return actor(torch.tensor(rows, dtype=torch.float32).to(device))

    return Fingerprint(function_name(function), _steady(output))


def _steady(output: Callable[[int], torch.Tensor], begin: Callable[[], object] = lambda: None) -> torch.Tensor | None:
    """The output for the first input, where it is the same again after the second. None if the code cannot run here."""
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            begin()
            first, _, again = (output(variant).to("cpu", torch.float32, copy=True).flatten() for variant in (0, 1, 0))
    except Exception:  # such as a tensor on a GPU that this process lacks. Any real mistake shows in play
        return None
    return first.where(first == again, torch.nan)[:: len(first) // MOST_VALUES + 1].clone()


def _device() -> torch.device:
    return torch.device("cuda" if runtime.running_device() == "cuda" else "cpu")


def _probe_state(match: MatchSpec, matches: int, seed: int) -> State:
    """A few made-up matches, repeated. It takes no physics, so a change to that leaves old fingerprints true."""
    random, n_cars, running = np.random.RandomState(seed), match.n_cars, runtime.running_device()
    dtype = torch.float64 if running and runtime.start(running).precision == 64 else torch.float32
    flat = FlatState.empty((PROBED_MATCHES,), n_cars, False, dtype, _device())
    flat.ints.zero_()
    flat.reals.zero_()
    write_rules(flat, mutator_values(None, GAME_MODES[match.game_mode], match.arena.layout.goal_line, PROBED_MATCHES))
    values: dict[str, Any] = {}
    for body, shape in (("ball", (PROBED_MATCHES, 3)), ("car", (PROBED_MATCHES, n_cars, 3))):
        values[f"{body}_position"] = random.uniform((-1500, -2500, 100), (1500, 2500, 1200), shape)
        values[f"{body}_velocity"] = random.uniform(-1200, 1200, shape)
        values[f"{body}_angular_velocity"] = random.uniform(-3, 3, shape)
    values["car_rotation"] = random.randn(PROBED_MATCHES, n_cars, 4)
    values["car_boost"] = random.uniform(0, 100, (PROBED_MATCHES, n_cars))
    values |= {f"car_{flag}": random.rand(PROBED_MATCHES, n_cars) < 0.5 for flag in FLAGS}
    values["boost_pad_timer"] = random.randint(-4, 4, (PROBED_MATCHES, NUM_BOOST_PADS)).clip(min=0)
    values["episode_ticks"] = random.randint(1, 3600, PROBED_MATCHES)
    edit_state(flat, values, match.arena.layout)
    rows = torch.arange(matches, device=_device()) % PROBED_MATCHES
    return State(flat[rows], match.n_blue, match.arena, match.game_mode)
