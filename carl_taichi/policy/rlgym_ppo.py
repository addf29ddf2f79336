"""rlgym-ppo's `PPO_POLICY.pt` as a `Policy`. The file is the `state_dict` of its `DiscreteFF`, and no more."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from carl_taichi.constants import MAX_TEAM_SIZE
from carl_taichi.constants.actions import RLGYM_ACTIONS
from carl_taichi.env.actions import action_space
from carl_taichi.env.layout import RLGYM_CAR_SIZE, RLGYM_SHARED_SIZE
from carl_taichi.env.observe_rlgym import DefaultObs
from carl_taichi.env.specs import AGENT_OPTIONS, AgentSpec
from carl_taichi.policy.policy import Policy
from carl_taichi.policy.spec import NeedsConfig, PolicySpec, UserCode
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.util.checks import finite_number
from carl_taichi.util.log import log

POLICY_FILE, BOOK_FILE = "PPO_POLICY.pt", "BOOK_KEEPING_VARS.json"
MAX_BOOK_BYTES = 64 << 20
OBSERVATION_CLIP, NO_CLIP = 5.0, 1e30  # standard deviations
USUAL_PADDING = 3
# The two usual observations, by their short names: RLGym 2's DefaultObs as it is, and as its quick-start sets it up
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "quick-start": {"pos_coef": [1 / 4096, 1 / 6000, 1 / 2044], "ang_vel_coef": 1 / 5.5},
}


def without_preset(path: Path) -> tuple[Path, str | None]:
    """Splits `PPO_POLICY.pt:quick-start`."""
    name, _, preset = str(path).rpartition(":")
    return (Path(name), preset) if preset in PRESETS and name and not path.exists() else (path, None)


def policy_file_in(folder: Path) -> Path | None:
    """In one checkpoint's folder, or in the newest of a run's, which are named by their steps."""
    numbered = [path for path in folder.glob(f"*/{POLICY_FILE}") if path.parent.name.isdecimal()]
    newest = max(numbered, key=lambda path: int(path.parent.name), default=None)
    return folder / POLICY_FILE if (folder / POLICY_FILE).is_file() else newest


def is_rlgym_ppo(content: Any) -> bool:
    return isinstance(content, dict) and "model.0.weight" in content


def policy_from(content: Mapping[str, Any], path: Path, config: UserCode | None, preset: str | None) -> Policy:
    """The preset or the config names its observation. The critic is new."""
    layers = _layers(content)
    inputs, outputs = layers[0][0].shape[1], len(layers[-1][1])
    padding, left_over = divmod(inputs - RLGYM_SHARED_SIZE, 2 * RLGYM_CAR_SIZE)
    padding = 0 if left_over or padding < 0 else padding  # that of a DefaultObs of this size, if there is one
    agent = _agent({} if config is None else config.env, preset, inputs, outputs, padding)
    is_unpadded = 0 < padding <= MAX_TEAM_SIZE and padding != USUAL_PADDING
    size = (config and config.team_size) or (padding if is_unpadded else 1)
    mean, std, clip = _scaling(path.with_name(BOOK_FILE), inputs) or (0.0, 1.0, NO_CLIP)
    spec = PolicySpec(
        match=MatchSpec(n_blue=size, n_orange=size),
        agent=agent,
        observation_shape=(inputs,),
        action_space=action_space(agent),
        hidden_sizes=tuple(len(bias) for _, bias in layers[:-1]),
        input_clip=clip,
        frozen_input_stats=True,
    )
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        policy = Policy(spec)
        for layer, (weight, bias) in zip([*policy.actor[::2], policy.head.output], layers, strict=True):  # type: ignore[misc]
            layer.load_state_dict({"weight": weight, "bias": bias})
        policy.feature_stats.mean.fill_(mean)
        policy.feature_stats.variance.fill_(std**2)
    policy.is_guest = True
    log.info("carl_taichi: %s acts every %d ticks, with a delay of %d", path, agent.frameskip, agent.action_delay)
    return policy.eval()


def _agent(given: Mapping[str, Any], preset: str | None, inputs: int, outputs: int, padding: int) -> AgentSpec:
    options: dict[str, Any] = {"action_delay": 1, "zero_padding": padding or None}
    options |= {name: given[name] for name in given.keys() & AGENT_OPTIONS}
    if not (callable(given.get("actions")) and getattr(given.get("single_action_space"), "n", None) == outputs):
        if outputs != len(RLGYM_ACTIONS):
            advice = "it is a critic" if outputs == 1 else "give another table of discrete actions with --config"
            raise NeedsConfig(f"it has {outputs} outputs, and LookupTableAction has {len(RLGYM_ACTIONS)}: {advice}")
        options |= {"actions": "rlgym", "single_action_space": None}
    if preset is not None and padding:
        options["observation"] = DefaultObs(padding, **PRESETS[preset])
    elif "observation" not in given and padding:
        raise NeedsConfig(
            "the file does not say which observation it was trained on. After its path put :default for RLGym's "
            "DefaultObs with its default coefficients, or :quick-start for the quick-start's; or give it with --config"
        )
    elif "observation" not in given:
        raise NeedsConfig(f"it takes {inputs} inputs, so not RLGym 2's DefaultObs: give its observation with --config")
    return AgentSpec(**options)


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
        log.warning("carl_taichi: with no %s, it is taken that standardize_obs was off", book)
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
