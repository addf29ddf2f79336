"""The host's side of `env/kernels.py`: the arrays that they work on, and a method for each launch."""

from dataclasses import astuple

import torch

from carl_taichi.env import kernels
from carl_taichi.env.providers import Starts
from carl_taichi.env.specs import LOWEST_LIMITS, NO_LIMIT, EpisodeSpec
from carl_taichi.env.terms.episode_terms import EpisodeTerms
from carl_taichi.env.terms.term import plain_errors
from carl_taichi.episodes.outputs import AUTORESET_MODES
from carl_taichi.episodes.result import StepResult
from carl_taichi.fields.in_flat import Remembered
from carl_taichi.runtime.lanes import padded
from carl_taichi.runtime.launch import Fixed
from carl_taichi.state.bridge import Bridge

LIMITS_WHEN_OFF = dict.fromkeys(LOWEST_LIMITS, NO_LIMIT) | {"overtime_timeout_ticks": 0}


class Launches:
    """`returns` has each car's so far."""

    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._lanes = bridge, bridge.batch.lanes
        self._requests = Fixed(torch.zeros_like(bridge.all_matches))
        self._terms: EpisodeTerms | None = None
        self._weight_list: list[float] = []
        self._weights: Fixed

    @torch.inference_mode(False)
    def prepare(self, episode: EpisodeSpec, terms: EpisodeTerms, starts: Starts) -> None:
        if terms is not self._terms:
            self._make_room_for(terms)
        rules = kernels.EpisodeRules(
            autoreset=AUTORESET_MODES.index(episode.autoreset_mode),
            pays_goals=not episode.reward_funcs,
            has_starts=starts.is_compiled,
            memory_rows=terms.compiled.memory * self._bridge.batch.n_cars,
            **{name: getattr(episode, name) or off for name, off in LIMITS_WHEN_OFF.items()},
        )
        self._rules, self._starts = Fixed(self._requests.array.new_tensor(astuple(rules))), Fixed(starts.table)

    def set_weights(self, weights: list[float]) -> None:
        if weights != self._weight_list:
            self._weights.array.copy_(torch.tensor(weights), non_blocking=True)
            self._weight_list = weights

    def request(self, mask: torch.Tensor, bit: int) -> None:
        self._bridge.batch.check()
        self._requests.array.bitwise_or_(mask.int() * bit)

    def end(self, result: StepResult) -> None:
        self._bridge.launch(kernels.end_episodes, self._lanes, self._rules, self._requests, self._kept, *result.report)

    def run_terms(self, result: StepResult, *, has_stepped: bool) -> None:
        if self._terms_kernel is not None:
            launch = self._bridge.launch if has_stepped else self._bridge.launch_reader
            arrays = self._rules, self._weights, self._kept, *result.report
            with plain_errors():
                launch(self._terms_kernel, self._lanes, int(has_stepped), *arrays)

    def reset(self, *, ended: bool = False) -> None:
        self._bridge.launch(kernels.reset_episodes, self._lanes, self._rules, self._requests, self._starts, int(ended))

    def _make_room_for(self, terms: EpisodeTerms) -> None:
        """Episodes keep their returns, and the terms' memory starts from zero."""
        bridge, n_sim, n_cars = self._bridge, self._bridge.batch.n_sim, self._bridge.batch.n_cars
        memory = terms.compiled.memory * n_cars
        kept = torch.zeros(memory + Remembered.size(n_cars), padded(n_sim), dtype=torch.float32, device=bridge.device)
        self.returns = kept.T[:n_sim, :n_cars].add_(bridge.episode.get("return", 0.0))
        bridge.episode = {"return": self.returns, "memory": kept.T[:n_sim, n_cars:memory]}
        bridge.episode |= {f"memory_{place}": each for place, each in enumerate(terms.memories.values())}
        self._terms, self._weight_list = terms, terms.weights(1.0)
        self._kept, self._weights = Fixed(kept), Fixed(kept.new_tensor(self._weight_list))
        self._terms_kernel = kernels.terms_kernel(terms.compiled) if any(terms.compiled) else None
