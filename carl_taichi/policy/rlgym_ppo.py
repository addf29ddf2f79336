"""A policy of rlgym-ppo's or rlgym-learn's. Its file is the `state_dict` of a `DiscreteFF`; the rest lies beside it."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from carl_taichi.constants import MAX_TEAM_SIZE
from carl_taichi.constants.actions import RLGYM_ACTIONS
from carl_taichi.env.actions import action_space
from carl_taichi.env.layout import RLGYM_CAR_SIZE, RLGYM_SHARED_SIZE
from carl_taichi.env.observe_rlgym import DefaultObs
from carl_taichi.env.observe_rlgym1 import AdvancedObs, DefaultObsV1
from carl_taichi.env.specs import AGENT_OPTIONS, AgentSpec
from carl_taichi.policy.policy import History, Policy
from carl_taichi.policy.spec import NeedsConfig, PolicySpec, UserCode
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.util.checks import finite_number, whole_number
from carl_taichi.util.log import log

POLICY_FILE, CRITIC_FILE, BOOK_FILE = "PPO_POLICY.pt", "PPO_VALUE_NET.pt", "BOOK_KEEPING_VARS.json"
LEARN_FOLDER, LEARN_POLICY_FILE, LEARN_CRITIC_FILE, LEARN_BOOK_FILE = (
    "ppo_learner",
    "actor.pt",
    "critic.pt",
    "ppo_agent.json",
)
MAX_BOOK_BYTES = 64 << 20
OBSERVATION_CLIP, NO_CLIP = 5.0, 1e30  # standard deviations
USUAL_PADDING = 3
# The two usual observations, by their short names: RLGym 2's DefaultObs as it is, and as its quick-start sets it up
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "quick-start": {"pos_coef": [1 / 4096, 1 / 6000, 1 / 2044], "ang_vel_coef": 1 / 5.5},
}
RLGYM_1_PRESETS = {"rlgym1": DefaultObsV1(), "advanced": AdvancedObs()}


def without_preset(path: Path) -> tuple[Path, str | None]:
    """Splits `PPO_POLICY.pt:quick-start`."""
    name, _, preset = str(path).rpartition(":")
    return (Path(name), preset) if preset in PRESETS | RLGYM_1_PRESETS and name and not path.exists() else (path, None)


def policy_file_in(folder: Path) -> Path | None:
    """In one checkpoint's folder, or in the newest of a run's, which are named by their steps or their time."""
    numbered = sorted((path for path in folder.iterdir() if path.name.isdecimal()), key=lambda path: -int(path.name))
    names = POLICY_FILE, f"{LEARN_FOLDER}/{LEARN_POLICY_FILE}", LEARN_POLICY_FILE
    return next((file for each in (folder, *numbered) for name in names if (file := each / name).is_file()), None)


def critic_file_of(policy_file: Path) -> Path:
    return policy_file.with_name(LEARN_CRITIC_FILE if policy_file.name == LEARN_POLICY_FILE else CRITIC_FILE)


def is_rlgym_ppo(content: Any) -> bool:
    return isinstance(content, dict) and "model.0.weight" in content


def policy_from(
    content: Mapping[str, Any],
    critic: Mapping[str, Any] | None,
    path: Path,
    config: UserCode | None,
    preset: str | None,
) -> Policy:
    """The preset or the config names its observation. Without `critic`, it gets a new one."""
    layers, critic_layers = _layers(content), [] if critic is None else _layers(critic)
    inputs, outputs = layers[0][0].shape[1], len(layers[-1][1])
    if critic_layers and (critic_layers[0][0].shape[1], len(critic_layers[-1][1])) != (inputs, 1):
        raise ValueError(f"{critic_file_of(path)} is no critic for its {inputs} inputs")
    padding, left_over = divmod(inputs - RLGYM_SHARED_SIZE, 2 * RLGYM_CAR_SIZE)
    padding = 0 if left_over or padding < 0 else padding  # that of a DefaultObs of this size, if there is one
    agent = _agent({} if config is None else config.env, preset, inputs, outputs, padding)
    size, book = (config and config.team_size) or _team_size(agent, inputs, padding), _book_of(path, inputs)
    spec = PolicySpec(
        match=MatchSpec(n_blue=size, n_orange=size),
        agent=agent,
        observation_shape=(inputs,),
        action_space=action_space(agent),
        hidden_sizes=tuple(len(bias) for _, bias in layers[:-1]),
        critic_sizes=tuple(len(bias) for _, bias in critic_layers[:-1]),
        input_clip=book.input_clip,
        frozen_input_stats=True,
    )
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        policy = Policy(spec)
        ours: list[Any] = [*policy.actor[::2], policy.head.output, *policy.critic[::2]]  # type: ignore[misc]
        for layer, (weight, bias) in zip(ours, layers + critic_layers, strict=False):
            layer.load_state_dict({"weight": weight, "bias": bias})
        policy.feature_stats.mean.fill_(book.input_mean)
        policy.feature_stats.variance.fill_(book.input_variance)
        policy.return_stats.variance.fill_(book.return_variance)
    policy.is_guest, policy.history, policy.has_trained_critic = True, History(book.steps), critic is not None
    log.info("carl_taichi: %s acts every %d ticks, with a delay of %d", path, agent.frameskip, agent.action_delay)
    return policy.eval()


def _team_size(agent: AgentSpec, inputs: int, padding: int) -> int:
    """What the number of inputs says. RLGym 2's usual padding says nothing."""
    if isinstance(agent.observation, DefaultObsV1):
        for size in range(1, MAX_TEAM_SIZE + 1):
            if agent.observation.size(2 * size) == inputs:
                return size
        raise NeedsConfig(f"it takes {inputs} inputs, which {type(agent.observation).__name__} gives in no team size")
    return padding if 0 < padding <= MAX_TEAM_SIZE and padding != USUAL_PADDING else 1


def _agent(given: Mapping[str, Any], preset: str | None, inputs: int, outputs: int, padding: int) -> AgentSpec:
    options: dict[str, Any] = {"action_delay": 1, "zero_padding": padding or None}
    options |= {name: given[name] for name in given.keys() & AGENT_OPTIONS}
    if not (callable(given.get("actions")) and getattr(given.get("single_action_space"), "n", None) == outputs):
        if outputs != len(RLGYM_ACTIONS):
            advice = "it is a critic" if outputs == 1 else "give another table of discrete actions with --config"
            raise NeedsConfig(f"it has {outputs} outputs, and LookupTableAction has {len(RLGYM_ACTIONS)}: {advice}")
        options |= {"actions": "rlgym", "single_action_space": None}
    if preset in RLGYM_1_PRESETS:
        options["observation"] = RLGYM_1_PRESETS[preset]
    elif preset is not None and padding:
        options["observation"] = DefaultObs(padding, **PRESETS[preset])
    elif "observation" not in given and padding:
        raise NeedsConfig(
            "the file does not say which observation it was trained on. After its path put :default for RLGym's "
            "DefaultObs with its default coefficients, or :quick-start for the quick-start's; or give it with --config"
        )
    elif "observation" not in given:
        raise NeedsConfig(
            f"it takes {inputs} inputs, so not RLGym 2's DefaultObs. After its path put :rlgym1 for RLGym 1's, or "
            ":advanced for its AdvancedObs; or give its observation with --config"
        )
    if (
        isinstance(options["observation"], DefaultObsV1) and "action_delay" not in given
    ):  # it observes a tick into each step
        options["action_delay"] = options.get("frameskip", AgentSpec.frameskip) - 1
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


@dataclass
class _Book:
    """What the trainer noted beside the weights."""

    steps: int = 0
    input_mean: float = 0.0
    input_variance: float = 1.0
    input_clip: float = NO_CLIP
    return_variance: float = 1.0  # the critic's values are in standard deviations of the returns


def _book_of(policy_file: Path, inputs: int) -> _Book:
    """With `standardize_obs`, rlgym-ppo scales every input by the statistics of the first, and so must we."""
    is_of_learn, book = policy_file.name == LEARN_POLICY_FILE, _Book()
    path = policy_file.absolute().parent.with_name(LEARN_BOOK_FILE) if is_of_learn else policy_file.with_name(BOOK_FILE)
    if not path.is_file():
        if not is_of_learn:
            log.warning("carl_taichi: with no %s, it is taken that standardize_obs was off", path)
        return book
    with _reading(path):
        if path.stat().st_size > MAX_BOOK_BYTES:
            raise ValueError(f"it is over {MAX_BOOK_BYTES >> 20} MiB")
        noted = json.loads(path.read_bytes())
        book.steps = whole_number("cumulative_timesteps", noted.get("cumulative_timesteps", 0), 0, 2**62)
        if (statistics := noted.get("reward_running_stats")) is not None:
            book.return_variance = _mean_and_variance(statistics)[1]
        if (statistics := noted.get("obs_running_stats")) is not None:
            if len(statistics["mean"]) != inputs:
                raise ValueError(f"it is for {len(statistics['mean'])} inputs, and the policy has {inputs}")
            (book.input_mean, book.input_variance), book.input_clip = _mean_and_variance(statistics), OBSERVATION_CLIP
    return book


def _mean_and_variance(statistics: Mapping[str, Any]) -> tuple[float, float]:
    if (count := finite_number("count", statistics["count"])) < 2:
        return 0.0, 1.0
    mean, squares = (finite_number(name, statistics[name][0]) for name in ("mean", "var"))  # "var" is a sum
    if squares < 0:
        raise ValueError(f"var must not be negative, got {squares}")
    return mean, squares / (count - 1) or 1.0


@contextlib.contextmanager
def _reading(book: Path) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{book} is damaged: {cause}") from error
