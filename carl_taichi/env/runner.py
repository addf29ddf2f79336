"""`Runner`: the only owner of a batch's episodes. The environments are views of its results."""

import copy
import dataclasses
from typing import Any

import torch

from carl_taichi.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.env.actions import Actions
from carl_taichi.env.compiled import CompiledStep
from carl_taichi.env.config import EnvConfig
from carl_taichi.env.finish import Job, Request
from carl_taichi.env.observation import CARLObservation
from carl_taichi.env.observer import Observer
from carl_taichi.env.providers import Starts
from carl_taichi.env.terms.chosen import ChosenTerms, ended_by
from carl_taichi.env.terms.context import RewardContext, TermValues
from carl_taichi.episodes.result import StepResult
from carl_taichi.episodes.runner import Seeds, random_keys
from carl_taichi.game.controls import ActionFormat
from carl_taichi.simulation import Simulation
from carl_taichi.state.flat import FlatState
from carl_taichi.state.view import State

Before = tuple[State, torch.Tensor]  # where a step began, and its observation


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
        self.action_space, self.steps_per_second = self.actions.space, PHYS_TICKS_PER_SECOND / config.frameskip
        shown = ("normalize", "invert_orange", "previous_controls", "zero_padding")
        self._observer = Observer(simulation, config.observation, **{name: getattr(config, name) for name in shown})
        self.observation_type = CARLObservation if config.observation == "carl" else torch.Tensor
        self.fresh_results, self._keeps_final_state, self._state_type = False, by_match, state_type
        self._generator = torch.Generator(self.device).manual_seed(int(seed))  # for starts that are drawn in torch
        self._starts = Starts(config.reset_state_provider, simulation, self._generator)
        self._terms = ChosenTerms(config, simulation)
        self._compiled = CompiledStep(self._bridge, self._observer, by_match)
        self._observed: torch.Tensor | None = None  # a copy of the last observation, for torch rewards
        self._prepare()
        self.latest = self.reset(torch.zeros(self.count, dtype=torch.bool, device=self.device))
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
            result = self.latest = self._launch(Job.STEP)  # end, reward, restart and observe: all that is compiled
            try:
                self._reward_in_torch(result, before, actions)
            finally:
                has_restarted = self._restart_in_torch(result)
        self._observe_in_torch(result, is_final=not has_restarted)
        return result

    def reset(self, mask: torch.Tensor, seed: Seeds = None) -> StepResult:
        self._follow_config()
        if seed is not None:
            keys, given = random_keys(seed, self)
            self._bridge.set_keys(self._bridge.all_matches[mask & given], keys)
            self._generator.manual_seed(int(keys[given].long().sum()) % 2**32)
        self._request(mask, Request.RESET)
        result = self._launch(Job.RESET)
        self._restart_in_torch(result, mask)
        self._observe_in_torch(result)
        return result

    def look(self) -> torch.Tensor:
        """The observations of the present state, whatever has changed it."""
        self._follow_config()
        self._observe_in_torch(result := self._launch(Job.LOOK))
        return result.observation

    @property
    def is_stale(self) -> bool:
        return self._compiled.is_stale

    def truncate(self, mask: torch.Tensor) -> None:
        self._request(mask, Request.TRUNCATE)

    def configure(self, **changes: Any) -> None:
        """The lists that are not named stay the same objects, since the user may hold them."""
        config = dataclasses.replace(self.config, **changes)
        vars(config).update({name: each for name, each in vars(self.config).items() if name not in changes})
        if "reset_state_provider" in changes:
            self._starts = Starts(config.reset_state_provider, self.simulation, self._generator)
        if not self._terms.are_those_of(config):
            self._terms = ChosenTerms(config, self.simulation)
        self.config = config
        self._prepare()

    def state(self) -> State:
        return self._bridge.named(self._bridge.read(self._bridge.all_matches), self._state_type)

    def keep_final_state(self) -> None:
        """From the next step on. It adds about a tenth to a step, so it is off unless something needs it."""
        self._keeps_final_state = True
        self._prepare()

    def final_rows(self, indices: Any) -> FlatState:
        """Those matches after the last step, before any restart."""
        self._bridge.batch.check()
        return self._compiled.final[indices]

    def final_state(self) -> State:
        return self._bridge.named(self.final_rows(slice(None)).clone(), self._state_type)

    def close(self) -> None:
        self.simulation.close()

    def _prepare(self) -> None:
        needs_state = self._keeps_final_state or bool(self._terms.torch_rewards or self._observer.function)
        self._compiled.prepare(self.config, self._terms, self._starts, needs_state)
        self._start_hooks = self._terms.start_hooks(self.config.reset_state_provider)

    def _follow_config(self) -> None:
        """Users may add to the config's lists, and set weights, at any time."""
        if not self._terms.are_those_of(self.config):
            self.configure()
        self._compiled.set_weights(self._terms.weights(self.config.reward_scale))

    def _request(self, mask: torch.Tensor, bit: int) -> None:
        self._bridge.batch.check()
        self._compiled.requests |= mask.int() * bit

    def _catch_up(self) -> Before | None:
        """Lets the terms see where the step begins."""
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

    def _launch(self, job: int) -> StepResult:
        result, self._observed = self._compiled.launch(job, fresh=self.fresh_results), None
        return result if self._observer.function is None else copy.copy(result)  # torch replaces its observations

    def _end_in_torch(self) -> None:
        if self._terms.torch_ends:
            state = self.state()
            for function, bit in self._terms.torch_ends:
                self._request(ended_by(function, state), bit)

    def _reward_in_torch(self, result: StepResult, before: Before | None, actions: torch.Tensor) -> None:
        if self._observer.function is not None:
            result.final_observation = self._observer.by_function(self.final_state()).flatten(0, 1)
        checks_values = self.device.type == "cpu" or self.simulation.check_inputs
        if before is None:
            return self._terms.check_finite(result) if checks_values else None
        (previous, seen), by_match = before, (self.count, self.rows_each)
        first, last = (
            each.unflatten(0, by_match).as_subclass(self.observation_type)
            for each in (seen, result.final_observation.clone())
        )
        values = TermValues(self._terms.memory_of)
        context = RewardContext(previous, self.final_state(), first, last, actions.clone(), checks_values, values)
        self._terms.reward(context, result)
        result.reward.mul_(self.config.reward_scale).masked_fill_(~result.played, 0)
        result.episode_return.copy_(self._compiled.returns.add_(result.reward.view(by_match)).flatten())

    def _restart_in_torch(self, result: StepResult, reset_mask: torch.Tensor | None = None) -> bool:
        """Providers and hooks. Gives False if it has found that no match restarted, or nothing needs to know."""
        sets_state = bool(self._starts.provider or self._start_hooks)
        may_wait = sets_state or self._observer.function is not None
        if not (may_wait or self._starts.needs_host or self._terms.reset_hooks):
            return False
        restarted = result.restarted.view(self.count, -1)[:, 0] if reset_mask is None else reset_mask
        if (may_wait or self.device.type == "cpu") and not restarted.any():
            return False
        for reset in self._terms.reset_hooks:
            reset(restarted.clone())
        self._starts.finish(restarted)
        for on_start in self._start_hooks:
            on_start(self.simulation, restarted.clone())
        if self.is_stale:
            self._compiled.launch(Job.LOOK if sets_state else Job.LOOK_AT_RESTARTED, into=result)
        return True

    def _observe_in_torch(self, result: StepResult, *, is_final: bool = False) -> None:
        if self._observer.function is not None and is_final:
            result.observation = result.final_observation.clone()
        elif self._observer.function is not None:
            result.observation = self._observer.by_function(self.state()).flatten(0, 1)
        if self._terms.torch_rewards:
            self._observed = result.observation.clone()
