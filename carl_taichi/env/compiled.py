"""The host's side of `finish_step`: which kernel, and the arrays that it works on."""

from dataclasses import astuple

import torch

from carl_taichi.env.config import LOWEST_LIMITS, NO_LIMIT, EnvConfig
from carl_taichi.env.finish import DIAGNOSTICS, Limits, Program, finishing
from carl_taichi.env.observer import NUMBER_COUNT, Observer
from carl_taichi.env.providers import Starts
from carl_taichi.env.terms.chosen import ChosenTerms
from carl_taichi.env.terms.term import raise_any_term_error
from carl_taichi.episodes.outputs import AUTORESET_MODES
from carl_taichi.episodes.result import Results, StepResult
from carl_taichi.fields.in_flat import Remembered
from carl_taichi.runtime.lanes import padded
from carl_taichi.runtime.launch import Fixed
from carl_taichi.state.bridge import Bridge

LIMITS_WHEN_OFF = dict.fromkeys(LOWEST_LIMITS, NO_LIMIT) | {"overtime_timeout_ticks": 0}


class CompiledStep:
    """`requests` has `Request` bits for each match, `returns` each car's so far, and `final` the last final state."""

    def __init__(self, bridge: Bridge, observer: Observer, by_match: bool) -> None:
        self._bridge, self._observer, self._by_match = bridge, observer, by_match
        self.requests, self.final = torch.zeros_like(bridge.all_matches), bridge.empty(1)
        self._terms: ChosenTerms | None = None
        self._weights: list[float] = []
        self._numbers, self._results = observer.numbers, self._results_with([], has_term_means=False)

    @torch.inference_mode(False)
    def prepare(self, config: EnvConfig, terms: ChosenTerms, starts: Starts, keeps_final_state: bool) -> None:
        if terms is not self._terms:
            self._make_room_for(terms)
        if keeps_final_state and len(self.final.ints) < len(self.requests):
            self.final = self._bridge.empty(len(self.requests))
        switches = starts.is_compiled, self._results.has_term_means, keeps_final_state, self._by_match
        program = Program(terms.compiled, self._observer.builder, *switches)
        limits = {name: getattr(config, name) or off for name, off in LIMITS_WHEN_OFF.items()}
        limit_values = self.requests.new_tensor(astuple(Limits(AUTORESET_MODES.index(config.autoreset), **limits)))
        final = self.final.ints.view(-1), self.final.reals.view(-1)
        self._kernel, self._launched_at = finishing(program), -1
        self._arguments = tuple(
            map(Fixed, (limit_values, self._numbers, starts.table, self.requests, self._kept, *final))
        )

    def set_weights(self, weights: list[float]) -> None:
        if weights != self._weights:
            self._numbers[NUMBER_COUNT:].copy_(torch.tensor(weights), non_blocking=True)
            self._weights = weights

    def launch(self, job: int, *, fresh: bool = False, into: StepResult | None = None) -> StepResult:
        result = into or self._results.take(fresh=fresh)
        try:
            self._bridge.launch(self._kernel, self._bridge.batch.lanes, job, *self._arguments, *result.arrays)
        except Exception as error:
            raise_any_term_error(error)
            raise
        self._launched_at = self._bridge.changes
        return result

    @property
    def is_stale(self) -> bool:
        """Whether anything has changed the state since the last launch."""
        return self._launched_at != self._bridge.changes

    def _make_room_for(self, terms: ChosenTerms) -> None:
        """Episodes keep their returns, and the terms' memory starts from zero."""
        n_cars, numbers, episode = self._bridge.batch.n_cars, self._observer.numbers, self._bridge.episode
        memory = terms.compiled.memory * n_cars
        self._kept = numbers.new_zeros(memory + Remembered.size(n_cars), padded(len(self.requests)))
        by_match = self._kept.T[: len(self.requests)]
        self.returns = by_match[:, :n_cars].add_(episode.get("return", 0.0))
        self._bridge.episode = {"return": self.returns, "memory": by_match[:, n_cars:memory]}
        self._bridge.episode |= {f"memory_{place}": each for place, each in enumerate(terms.memories.values())}
        self._terms, self._weights = terms, terms.weights(1.0)
        self._numbers = torch.cat([numbers, numbers.new_tensor(self._weights)])
        is_cpu = self.requests.is_cpu and not self._bridge.batch.share.store.lane_per_match
        has_term_means = is_cpu and bool(terms.compiled.rewards)
        if (terms.labels, has_term_means) != (self._results.term_names, self._results.has_term_means):
            self._results = self._results_with(terms.labels, has_term_means)

    def _results_with(self, term_names: list[str], has_term_means: bool) -> Results:
        n_sim, device = len(self.requests), self._bridge.device
        shape = (n_sim * self._bridge.batch.n_cars, self._observer.size)
        return Results(shape, n_sim if self._by_match else shape[0], term_names, DIAGNOSTICS, device, has_term_means)
