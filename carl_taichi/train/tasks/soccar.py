"""The soccar task: its environment, with the rewards and starts that the config names."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from carl_taichi.env.specs import AgentSpec
from carl_taichi.env.terms.episode_terms import term_weights
from carl_taichi.gymnasium import KickoffStart, MixedStart, RandomStart, SoccarVectorEnv, Start, WeightedReward
from carl_taichi.play.others import EnvWithLineup
from carl_taichi.policy import fingerprints
from carl_taichi.policy.explanation import explanation
from carl_taichi.policy.policy import Policy
from carl_taichi.replay.capture import EnvCapture
from carl_taichi.replay.frames import Frames
from carl_taichi.runtime import cuda
from carl_taichi.state.match_spec import MATCH_OPTIONS, MatchSpec
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.defaults import ADAMS_LEARNING_RATE, SOCCAR
from carl_taichi.train.group import ProcessGroup
from carl_taichi.train.metrics import Metrics, Transition, reward_keys
from carl_taichi.train.tasks.base import TrainEnv, transition_of
from carl_taichi.train.tasks.gameplay import GAMEPLAY, SampledPlay
from carl_taichi.train.tasks.seating import Seating
from carl_taichi.train.tasks.view import view_of
from carl_taichi.util.checks import unused_name

TYPICAL_PROCESSORS = 64  # for settings that are worked out where no card answers
MATCHES_A_PROCESSOR = 256  # of a GPU, whose registers hold some 300 of the step's threads on each
SHARE_TOLERANCE = 0.005  # of a scheduled start. A change builds the table anew, which may hold millions of frames


class SoccarEnv(TrainEnv):
    vector_env = SoccarVectorEnv

    def __init__(self, config: TrainConfig, *, device: str, num_threads: int | None, seed: int) -> None:
        options, self._config = dict(config.env), config
        match = MatchSpec(**{name: options.pop(name) for name in MATCH_OPTIONS if name in options})
        options.setdefault("discrete_actions", options.get("actions", "carl") == "carl")
        self._sums = [] if options.get("reward_funcs") else _reward_sums(config)
        gameplay = WeightedReward(dict.fromkeys(GAMEPLAY.values(), 0.0))
        options["reward_funcs"] = [gameplay, *(options.get("reward_funcs") or self._sums)]
        if not options.get("reset_state_provider") and config.random_starts:
            share = functools.partial(config.at, "random_starts")
            starts = {KickoffStart(): lambda steps: 1 - share(steps), RandomStart(ball_in_air=0.3): share}
            options["reset_state_provider"] = MixedStart(starts)  # type: ignore[arg-type]
        self._starts = options.get("reset_state_provider")
        options = {"copy_outputs": False} | options | match.options(config.matches)
        kind = EnvWithLineup if config.opponents else self.vector_env
        env = kind(config.matches, device=device, num_threads=num_threads, seed=seed, **options)
        agent = env.runner.agent
        _refuse_ignored(config.env, agent)

        capture, self._seating = (
            EnvCapture(env.runner, env.simulation.bridge.all_matches[:1]),
            Seating(env, config, seed),
        )
        learns = self._seating.learns
        view, code = view_of(config, agent, match), _fingerprints(agent, match, config.matches)
        self._adopt(env, config, capture, learns, match=match, agent=agent, fingerprints=code, **view)
        self.opponent_rows = self._seating.league_rows
        self._term_names = list(env.runner.latest.term_names[len(GAMEPLAY) :])
        self.sums.term_keys = [*GAMEPLAY, *reward_keys(self._term_names)]
        self._play = SampledPlay(env.runner)
        self._term_sizes = torch.zeros_like(env.runner.latest.terms[len(GAMEPLAY) :])  # summed over `sums.steps`

    @staticmethod
    def defaults(config: TrainConfig, algorithm: str, device: str) -> TrainConfig:
        if algorithm != "ppo":
            raise ValueError(f"soccar is learned with the algorithm ppo, got {algorithm!r}")
        defaults = _for_a_gpu() if device == "cuda" else SOCCAR
        if config.rewards is not None or config.env.get("reward_funcs"):  # the user's rewards are paid as they are
            defaults = replace(defaults, zero_sum=False)
        if config.network is not None:  # it is called for the critic too
            defaults = replace(defaults, shared_trunk=False, optimizer="adam")
        if defaults.learning_rate == SOCCAR.learning_rate and (config.optimizer or defaults.optimizer) == "adam":
            defaults = replace(defaults, learning_rate=ADAMS_LEARNING_RATE)
        if (config.game_mode or config.env.get("game_mode")) == "heatseeker":  # a ball that is placed seeks no goal
            return replace(defaults, random_starts=0)
        return defaults

    def schedule(self, steps: int) -> None:
        if self._seating.follow(steps):
            self.rows = self.sums.rows = self._seating.learns.nonzero().flatten()
        if isinstance(self._starts, Start):
            now, in_force = self._starts.at_step(steps), self.env.reset_state_provider
            if (
                max(abs(a - b) for a, b in zip(now.mixed_shares(), in_force.mixed_shares(), strict=True))
                > SHARE_TOLERANCE
            ):
                self.env.reset_state_provider = now
        for weighted in self._sums:
            weights = self._config.each_at("rewards", steps).items()
            weighted.team_spirit = 0.0 if _is_own(weighted) else self._config.at("team_spirit", steps)
            weighted.set_weights({term: each for term, each in weights if _has_own_spirit(term) == _is_own(weighted)})

    def take_metrics(self, means: Mapping[str, Tensor], group: ProcessGroup) -> Metrics:
        """Weights change only between rollouts."""
        sizes = self._term_sizes.index_select(1, self.rows).mean(1) / self.sums.steps
        weights = term_weights(self.env.runner.episode)[len(GAMEPLAY) :]
        terms = zip(reward_keys(self._term_names), weights, sizes, strict=True)
        paid = {key.removeprefix("reward/"): (weight, size) for key, weight, size in terms if weight is not None}
        means = {**means, **{f"reward_size/{name}": abs(weight) * size for name, (weight, size) in paid.items()}}
        metrics = self.sums.take(means, group, self._play.take(self._seating.learns))
        metrics.latest |= {f"reward_weight/{name}": weight for name, (weight, _) in paid.items()}
        self._term_sizes.zero_()
        return metrics

    def _explained(self, frames: Frames, policy: Policy) -> Frames:
        """As the policy now judges what it saw then."""
        cars = torch.from_numpy(~frames["cut"][:, None]).to(self.device) & self._seating.learns[: self.env.n_cars]
        notes = explanation(policy.eval(), torch.from_numpy(frames.pop("observation")).to(self.device), cars)
        return frames | {name: each.cpu().numpy() for name, each in notes.items()}

    def _step(self, actions: Tensor) -> Transition:
        seen = self.env.runner.latest.observation[None, : self.env.n_cars].clone()
        result = self.env.runner.step(actions)  # and not the environment's, whose `info` costs launches
        terms = result.terms[len(GAMEPLAY) :]
        self._capture.stepped(result.reward, dict(zip(self._term_names, terms, strict=True)), {"observation": seen})  # type: ignore[call-arg]
        self._term_sizes += terms.abs()
        self._play.add()
        reported = [key for key in result.reward_info if key.startswith("reward/")]
        own = [key for key in reported if key.removeprefix("reward/") not in result.term_names]
        taken = ["reward/total", *filter(None, self.sums.term_keys)]
        extras = {unused_name(key, taken): self.env.by_row(key, result.reward_info[key]) for key in own}
        return transition_of(self.env, extras)


def _has_own_spirit(term: Any) -> bool:
    return isinstance(term, WeightedReward) and term.team_spirit > 0


def _is_own(weighted: WeightedReward) -> bool:
    return any(map(_has_own_spirit, weighted.terms.values()))


def _reward_sums(config: TrainConfig) -> list[WeightedReward]:
    """A term with a team spirit of its own is kept out of the run's, which would share it out a second time."""
    weights = config.each_at("rewards", 0).items()
    parts = ({term: each for term, each in weights if _has_own_spirit(term) == own} for own in (False, True))
    spirits = config.at("team_spirit", 0), 0.0
    return [
        WeightedReward(part, team_spirit=spirit, zero_sum=config.zero_sum)
        for part, spirit in zip(parts, spirits, strict=True)
        if part
    ]


def _refuse_ignored(options: Any, agent: AgentSpec) -> None:
    names = ("normalize", "invert_orange", "previous_controls")
    ignored = [name for name in names if options.get(name, getattr(agent, name)) != getattr(agent, name)]
    if "zero_padding" in options and not hasattr(agent.observation, "zero_padding"):
        ignored.append("zero_padding")
    if ignored:
        raise ValueError(f"{ignored[0]} has no effect on this observation: leave it out")


def _fingerprints(agent: AgentSpec, match: MatchSpec, matches: int) -> dict[str, fingerprints.Fingerprint]:
    found = {}
    if callable(agent.observation):
        found["observation"] = fingerprints.of_observation(agent.observation, match, matches)
    if agent.single_action_space is not None:
        found["actions"] = fingerprints.of_actions(agent.actions, agent.single_action_space, match, matches)
    return found


def _for_a_gpu() -> TrainConfig:
    """The batch is larger, so each schedule is stretched to last as many updates."""
    gpu = cuda.first_gpu()
    matches = MATCHES_A_PROCESSOR * (gpu.multiprocessors if gpu else TYPICAL_PROCESSORS)
    scale = matches / SOCCAR.matches

    def stretched(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key if isinstance(key, str) else key * scale: stretched(each) for key, each in value.items()}

    own = {"matches": matches, "league_steps": round(SOCCAR.league_steps * scale), "width": 512, "depth": 3}
    return TrainConfig(
        **stretched(vars(SOCCAR)) | own | {"optimizer": "adam", "learning_rate": 3e-4, "mixed_precision": False}
    )
