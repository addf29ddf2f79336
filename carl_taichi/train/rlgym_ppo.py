"""rlgym-ppo's `PPO_POLICY.pt` as a `Policy`. The file is the `state_dict` of its `DiscreteFF`, and no more."""

import json
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from carl_taichi.constants import MAX_TEAM_SIZE
from carl_taichi.constants.actions import RLGYM_ACTIONS
from carl_taichi.env.layout import RLGYM_CAR_SIZE, RLGYM_SHARED_SIZE
from carl_taichi.train.policy import Policy, from_layers
from carl_taichi.util.checks import finite_number

POLICY_FILE, BOOK_FILE = "PPO_POLICY.pt", "BOOK_KEEPING_VARS.json"
MAX_BOOK_BYTES = 64 << 20
OBSERVATION_CLIP = 5.0  # standard deviations
USUAL_PADDING = 3
OF_THE_POLICY = "observation zero_padding normalize invert_orange previous_controls frameskip action_delay".split()


def policy_file_in(folder: Path) -> Path | None:
    """In one checkpoint's folder, or in the newest of a run's, which are named by their steps."""
    numbered = [path for path in folder.glob(f"*/{POLICY_FILE}") if path.parent.name.isdecimal()]
    newest = max(numbered, key=lambda path: int(path.parent.name), default=None)
    return folder / POLICY_FILE if (folder / POLICY_FILE).is_file() else newest


def is_rlgym_ppo(content: Any) -> bool:
    return isinstance(content, dict) and "model.0.weight" in content


def policy_from(content: Mapping[str, Any], path: Path, chosen: Mapping[str, Any]) -> Policy:
    """`chosen` is a config's settings. If its `env` names an observation, that says how the policy was trained."""
    layers, given = _layers(content), chosen.get("env", {})
    inputs, outputs = layers[0][0].shape[1], len(layers[-1][1])
    padding, left_over = divmod(inputs - RLGYM_SHARED_SIZE, 2 * RLGYM_CAR_SIZE)
    is_default_obs = not left_over and padding > 0
    env: dict[str, Any] = {"observation": "rlgym", "actions": "rlgym", "discrete_actions": False}
    env |= {"zero_padding": padding} if is_default_obs else {}
    if "observation" in given:
        env |= {name: given[name] for name in OF_THE_POLICY if name in given}
    elif is_default_obs:
        print(f"carl_taichi: {path} is taken to use DefaultObs' default coefficients, unless --config", file=sys.stderr)
    else:
        raise ValueError(f"it takes {inputs} inputs, so not RLGym 2's DefaultObs: give its observation with --config")
    if callable(given.get("actions")) and getattr(given.get("single_action_space"), "n", None) == outputs:
        env |= {name: given[name] for name in ("actions", "single_action_space")}
    elif outputs != len(RLGYM_ACTIONS):
        advice = "it is a critic" if outputs == 1 else "give another table of discrete actions with --config"
        raise ValueError(f"it has {outputs} outputs, and LookupTableAction has {len(RLGYM_ACTIONS)}: {advice}")
    unpadded = is_default_obs and padding != USUAL_PADDING and padding <= MAX_TEAM_SIZE
    team_size = chosen.get("team_size", padding if unpadded else 1)
    return from_layers(layers, team_size, env, _scaling(path.with_name(BOOK_FILE), inputs))


def _layers(content: Mapping[str, Any]) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Its `Sequential` has a linear layer at each even place, with a ReLU after each but the last."""
    names = [(f"model.{place}.weight", f"model.{place}.bias") for place in range(0, len(content), 2)]
    if len(names) < 2 or content.keys() != {name for pair in names for name in pair}:
        raise ValueError("its layers are not those of rlgym-ppo's DiscreteFF")
    layers, inputs = [], None
    for weight, bias in ((content[name] for name in pair) for pair in names):
        if not all(isinstance(each, torch.Tensor) and each.isfinite().all() for each in (weight, bias)):
            raise ValueError("its weights are not all finite")
        if weight.ndim != 2 or bias.shape != weight.shape[:1] or inputs not in (None, weight.shape[1]):
            raise ValueError("its layers do not fit one another")
        layers.append((weight.float(), bias.float()))
        inputs = len(weight)
    return layers


def _scaling(book: Path, inputs: int) -> tuple[float, float, float] | None:
    """With `standardize_obs`, rlgym-ppo scales every input by the statistics of the first, and so must we."""
    if not book.is_file():
        print(f"carl_taichi: with no {book}, it is taken that standardize_obs was off", file=sys.stderr)
        return None
    try:
        if book.stat().st_size > MAX_BOOK_BYTES:
            raise ValueError(f"it is over {MAX_BOOK_BYTES >> 20} MiB")
        statistics = json.loads(book.read_bytes()).get("obs_running_stats")
        if statistics is None:
            return None
        if len(statistics["mean"]) != inputs:
            raise ValueError(f"it is for {len(statistics['mean'])} inputs, and the policy has {inputs}")
        if (count := finite_number("count", statistics["count"])) < 2:
            return 0.0, 1.0, OBSERVATION_CLIP
        mean, squares = (finite_number(name, statistics[name][0]) for name in ("mean", "var"))  # "var" is a sum
        if (variance := squares / (count - 1)) < 0:
            raise ValueError(f"var must not be negative, got {squares}")
        return mean, math.sqrt(variance or 1), OBSERVATION_CLIP
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(
            f"{book} is damaged: {f'it lacks {error}' if isinstance(error, KeyError) else error}"
        ) from error
