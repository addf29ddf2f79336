"""`Runner`: the only owner of a batch's episodes. The environments are views of its results."""

import copy
import dataclasses
from typing import Any

import torch
from gymnasium import spaces

from carl_taichi.config.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.env.actions import Actions
from carl_taichi.env.config import LOWEST_LIMITS, NO_LIMIT, EnvConfig
from carl_taichi.env.finish import DIAGNOSTICS, Job, Limits, Program, Request, finishing
from carl_taichi.env.observation import CARLObservation
from carl_taichi.env.observer import NUMBER_COUNT, Observer
from carl_taichi.env.providers import Starts
from carl_taichi.env.terms.chosen import ChosenTerms
from carl_taichi.env.terms.context import RewardContext, TermValues
from carl_taichi.env.terms.term import raise_any_term_error
from carl_taichi.episodes.outputs import AUTORESET_MODES
from carl_taichi.episodes.result import Results, StepResult
from carl_taichi.episodes.runner import Seeds, random_keys
from carl_taichi.fields.in_flat import Remembered
from carl_taichi.game.controls import ActionFormat
from carl_taichi.simulation import Simulation
from carl_taichi.state.flat import FlatState
from carl_taichi.state.view import State

DLPACK_ALIGNMENT = 64  # bytes; JAX copies what is aligned less well


class Runner:
    """With stock or kernel terms a step is two launches, and never waits for the device.

    Results have a row for each car. With `by_match` only the observations do, and the reward is blue's goal.
    """

    @torch.inference_mode(False)
    def __init__(
        self,
        simulation: Simulation,
        config: EnvConfig,
        seed: int,
        *,
        by_match: bool = False,
        state_type: type[State] = State,
    ) -> None:
        if simulation.n_cars == 0:
            raise ValueError("n_blue + n_orange must be at least 1, got 0. Only a Simulation runs without cars")
        self.simulation, self.config, self._bridge = simulation, config, simulation.bridge
        self.device, self.count, self.rows_each = simulation.device, simulation.n_sim, simulation.n_cars
        self.actions = Actions(config.actions, config.discrete_actions, config.single_action_space)
        shown = ("normalize", "invert_orange", "previous_controls", "zero_padding")
        self.observer = Observer(simulation, config.observation, **{name: getattr(config, name) for name in shown})
        self.fresh_results, self._by_match, self._keeps_final_state = False, by_match, by_match
        self._state_type, self.observation_type = (
            state_type,
            CARLObservation if config.observation == "carl" else torch.Tensor,
        )
        self._generator = torch.Generator(self.device).manual_seed(int(seed))  # for starts that are drawn in torch
        self._starts = Starts(config.reset_state_provider, simulation, self._generator)
        self._observed: torch.Tensor | None = None  # a copy of the last observation, for torch rewards
        self._requests = torch.zeros(self.count, dtype=torch.int32, device=self.device)
        self._final, self._results = self._bridge.empty(1), self._results_with([])
        self._choose_terms()
        self._prepare()
        self.latest = self.reset(torch.zeros_like(self._requests, dtype=torch.bool))
        self.observation_shape = tuple(self.latest.observation.shape[1:])

    def step(self, actions: Any) -> StepResult:
        by_match = self.actions.by_match(actions, self.simulation)
        return self.step_checked(*self.actions.for_kernel(by_match, self.simulation), by_match)

    def step_checked(self, words: torch.Tensor, action_format: ActionFormat, actions: torch.Tensor) -> StepResult:
        """An error in a user's function still lets the step finish, so that no goal or restart is lost."""
        before = self._catch_up()
        self._simulate(words, action_format)
        try:
            self._end_in_torch()
        finally:
            result = self.latest = self._launch(Job.STEP)  # end, reward, restart and observe, for all that is compiled
            try:
                self._observe_final_in_torch(result)
                self._reward_in_torch(result, before, actions)
            finally:
                self._begin_episodes(result)
        return result

    def reset(self, mask: torch.Tensor, seed: Seeds = None) -> StepResult:
        self._bridge.batch.check()
        self._follow_config()
        if seed is not None:
            keys, given = random_keys(seed, self)
            self._bridge.set_keys(self._bridge.all_matches[mask & given], keys)
            self._generator.manual_seed(int(keys[given].long().sum()) % 2**32)
        self._requests |= mask.int() * Request.RESET
        result = self._launch(Job.RESET)
        self._begin_episodes(result, mask)
        return result

    def look(self) -> torch.Tensor:
        """The observations of the present state, whatever has changed it."""
        self._follow_config()
        result = self._launch(Job.LOOK)
        self._observe_in_torch(result)
        return result.observation

    @property
    def is_stale(self) -> bool:
        """Whether anything, `simulation` included, has changed the state since it was last observed."""
        return self._observed_at != self._bridge.changes

    def truncate(self, mask: torch.Tensor) -> None:
        self._bridge.batch.check()
        self._requests |= mask.int() * Request.TRUNCATE

    def configure(self, **changes: Any) -> None:
        config = dataclasses.replace(self.config, **changes)
        if "reset_state_provider" in changes:
            self._starts = Starts(config.reset_state_provider, self.simulation, self._generator)
        vars(config).update({name: each for name, each in vars(self.config).items() if name not in changes})
        self.config = config
        if not self._terms.are_those_of(config):
            self._choose_terms()
        self._prepare()

    def state(self) -> State:
        return self._named(self._bridge.read(self._bridge.all_matches))

    def keep_final_state(self) -> None:
        """From the next step on. It adds about a tenth to a step, so it is off unless something needs it."""
        if not self._keeps_final_state:
            self._keeps_final_state = True
            self._prepare()

    def final_rows(self, indices: Any) -> FlatState:
        """Those matches after the last step, before any restart."""
        self._bridge.batch.check()
        return self._final[indices]

    def final_state(self) -> State:
        return self._named(self.final_rows(slice(None)).clone())

    @property
    def action_space(self) -> spaces.Space[Any]:
        return self.actions.space

    @property
    def steps_per_second(self) -> float:
        return PHYS_TICKS_PER_SECOND / self.config.frameskip

    def close(self) -> None:
        self.simulation.close()

    def _named(self, flat: FlatState) -> State:
        return self._bridge.named(flat, self._state_type)

    def _results_with(self, term_names: list[str]) -> Results:
        shape = (self.count * self.rows_each, self.observer.size)
        if self._by_match:
            return Results(shape, self.count, term_names, DIAGNOSTICS, self.device, DLPACK_ALIGNMENT)
        return Results(shape, shape[0], term_names, DIAGNOSTICS, self.device)

    @torch.inference_mode(False)
    def _choose_terms(self) -> None:
        """Episodes keep their returns, and the terms' memory starts from zero."""
        terms = self._terms = ChosenTerms(self.config, self._bridge)
        n_cars, memory = self.rows_each, terms.compiled.memory * self.rows_each
        self._kept = self.observer.numbers.new_zeros(self.count, memory + Remembered.size(n_cars))
        self._returns = self._kept[:, :n_cars].add_(self._bridge.episode.get("return", 0.0))
        self._bridge.episode = {"return": self._returns, "memory": self._kept[:, n_cars:memory]}
        self._weights = terms.weights(self.config.reward_scale)
        self._numbers = torch.cat([self.observer.numbers, self._kept.new_tensor(self._weights)])
        if terms.labels != self._results.term_names:
            self._results = self._results_with(terms.labels)

    @torch.inference_mode(False)
    def _prepare(self) -> None:
        """Picks the kernel, and gathers the arguments that stay the same from step to step."""
        config = self.config
        keeps_final_state = self._keeps_final_state or bool(self._terms.torch_rewards or self.observer.function)
        if keeps_final_state and len(self._final.ints) < self.count:
            self._final = self._bridge.empty(self.count)
        program = Program(
            self._terms.compiled, self.observer.builder, self._starts.is_compiled, keeps_final_state, self._by_match
        )
        off = dict.fromkeys(LOWEST_LIMITS, NO_LIMIT) | {"overtime_timeout_ticks": 0}
        limits = Limits(
            AUTORESET_MODES.index(config.autoreset), **{name: getattr(config, name) or off[name] for name in off}
        )
        self._kernel, self._observed_at = finishing(program), -1
        self._arguments = (
            torch.tensor(dataclasses.astuple(limits), dtype=torch.int32, device=self.device),
            *(self._numbers, self._starts.table, self._requests, self._kept),
            *(self._final.ints.view(-1), self._final.reals.view(-1)),
        )

    def _follow_config(self) -> None:
        """Users may add to the config's lists, and set weights, at any time."""
        if not self._terms.are_those_of(self.config):
            self.configure()
        if (weights := self._terms.weights(self.config.reward_scale)) != self._weights:
            self._numbers[NUMBER_COUNT:].copy_(torch.tensor(weights), non_blocking=True)
            self._weights = weights

    def _catch_up(self) -> tuple[State, torch.Tensor] | None:
        """Lets the terms see where the step begins. Gives that state and observation if torch rewards need them."""
        self._follow_config()
        if not self._terms.torch_rewards:
            if any(self._terms.compiled) and self.is_stale:
                self._launch(Job.LOOK)
            return None
        if self.is_stale or self._observed is None:
            self.look()
        assert self._observed is not None
        return self.state(), self._observed

    def _simulate(self, words: torch.Tensor, action_format: ActionFormat) -> None:
        self._bridge.step(words, action_format, self.config.frameskip, self.config.action_delay)

    def _launch(self, job: int, result: StepResult | None = None) -> StepResult:
        result = result or self._results.take(fresh=self.fresh_results)
        try:
            self._bridge.launch(self._kernel, self._bridge.batch.lanes, job, *self._arguments, *result.arrays)
        except Exception as error:
            raise_any_term_error(error)
            raise
        self._observed_at, self._observed = self._bridge.changes, None
        return result if self.observer.function is None else copy.copy(result)  # since torch replaces its observations

    def _end_in_torch(self) -> None:
        if self._terms.torch_ends:
            self._requests |= self._terms.end_requests(self.state())

    def _observe_final_in_torch(self, result: StepResult) -> None:
        if self.observer.function is not None:
            result.final_observation = self.observer.by_function(self.final_state()).flatten(0, 1)

    def _reward_in_torch(
        self, result: StepResult, before: tuple[State, torch.Tensor] | None, actions: torch.Tensor
    ) -> None:
        checks_values = self.device.type == "cpu" or self.simulation.check_inputs
        if before is None:
            if checks_values:
                self._terms.check_finite(result)
            return
        (previous, seen), by_match = before, (self.count, self.rows_each)
        first, last = (
            each.unflatten(0, by_match).as_subclass(self.observation_type)
            for each in (seen, result.final_observation.clone())
        )
        values = TermValues(self._terms.memory_of)
        context = RewardContext(previous, self.final_state(), first, last, actions.clone(), checks_values, values)
        self._terms.reward(context, result)
        result.reward.mul_(self.config.reward_scale).masked_fill_(~result.played, 0)
        result.episode_return.copy_(self._returns.add_(result.reward.view(by_match)).flatten())

    def _begin_episodes(self, result: StepResult, restarted: torch.Tensor | None = None) -> None:
        """All that the host does after restarts. A reset names its matches."""
        is_reset, is_unchanged = restarted is not None, False
        if self._starts.needs_host or self._terms.reset_hooks or self.observer.function:
            restarted = restarted if restarted is not None else result.restarted.view(self.count, -1)[:, 0]
            waits = self.device.type == "cpu" or self._starts.provider or self.observer.function
            if not waits or restarted.any():
                self._terms.tell_of_restart(restarted)
                if self._starts.finish(restarted):
                    self._launch(Job.LOOK if self._starts.provider else Job.LOOK_AT_RESTARTED, result)
            else:
                is_unchanged = not is_reset
        self._observe_in_torch(result, result.final_observation if is_unchanged else None)

    def _observe_in_torch(self, result: StepResult, known: torch.Tensor | None = None) -> None:
        if self.observer.function is not None:
            result.observation = (
                self.observer.by_function(self.state()).flatten(0, 1) if known is None else known.clone()
            )
        if self._terms.torch_rewards:
            self._observed = result.observation.clone()
