"""`Runner`: the owner of a batch's episodes. The environments are views of its results."""

import copy
import functools
import weakref
from dataclasses import replace
from typing import Any

import torch
from gymnasium.vector import AutoresetMode

from carl_taichi.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.env.actions import Actions
from carl_taichi.env.kernels import DIAGNOSTICS, Request
from carl_taichi.env.launches import Launches
from carl_taichi.env.observation import CARLObservation
from carl_taichi.env.observer import Observer
from carl_taichi.env.providers import Starts
from carl_taichi.env.specs import AGENT_OPTIONS, AgentSpec, EpisodeSpec, in_one_spelling
from carl_taichi.env.terms.context import RewardContext, TermValues
from carl_taichi.env.terms.episode_terms import EpisodeTerms, ended_by
from carl_taichi.episodes.result import Results, StepResult
from carl_taichi.episodes.runner import Seeds, random_keys
from carl_taichi.game.controls import ActionFormat
from carl_taichi.simulation import Simulation
from carl_taichi.state.view import State

Previous = tuple[State, torch.Tensor]  # where a step began, and its observation


class FinalState:
    """Some matches after the last step, and before any reset. Steps keep `flat` up to date while it is held."""

    def __init__(self, runner: "Runner", matches: torch.Tensor) -> None:
        with torch.inference_mode(False):
            self.matches, self.flat = matches, runner.simulation.bridge.read(matches)
        runner.final_states.add(self)


class Runner:
    """With built-in or kernel terms, a step never waits for the device. Its results have a row for each car."""

    @torch.inference_mode(False)
    def __init__(
        self, simulation: Simulation, agent: AgentSpec, episode: EpisodeSpec, seed: int, state_type: type[State] = State
    ) -> None:
        if simulation.n_cars == 0:
            raise ValueError("n_blue + n_orange must be at least 1, got 0. Only a Simulation runs without cars")
        self.simulation, self.agent, self.episode, self._bridge = simulation, agent, episode, simulation.bridge
        self.device, self.count, self.rows_each = simulation.device, simulation.n_sim, simulation.n_cars
        self.actions, self._observer = Actions(agent, simulation), Observer(agent, simulation)
        self.action_space, self.steps_per_second = self.actions.space, PHYS_TICKS_PER_SECOND / agent.frameskip
        self.observation_type = CARLObservation if agent.observation == "carl" else torch.Tensor
        self.guard, self.copies_results, self._state_type = simulation.guard, False, state_type
        self.final_states = weakref.WeakSet[FinalState]()
        self._generator = torch.Generator(self.device).manual_seed(int(seed))  # for starts that are drawn in torch
        self._launches = Launches(self._bridge)
        self._starts = Starts(episode.reset_state_provider, simulation, self._generator)
        self._take_terms(EpisodeTerms(episode, agent, simulation))
        self._observed_at = -1  # the bridge's count of changes, at the last observation
        self._last_observation: torch.Tensor | None = None  # a copy, for torch rewards
        self.latest = self.reset(torch.zeros(self.count, dtype=torch.bool, device=self.device))
        self.observation_shape = tuple(self.latest.observation.shape[1:])

    def step(self, actions: Any) -> StepResult:
        by_match = self.actions.checked(actions)
        return self.step_checked(*self.actions.for_kernel(by_match), by_match)

    def step_checked(self, words: torch.Tensor, action_format: ActionFormat, actions: torch.Tensor) -> StepResult:
        """An error in a user's function is raised once the step is finished, so that no goal or reset is lost."""
        previous = self._begin_step()
        self._simulate(words, action_format)
        result, errors = self._new_result(), []
        reward = functools.partial(self._reward, previous, actions)
        for stage in (self._end, self._observe_final, reward, self._reset_ended, self._observe_reset):
            try:
                stage(result)
            except BaseException as error:
                errors.append(error)
        self.latest = result
        if errors:
            raise errors[0]
        return result

    def reset(self, mask: torch.Tensor, seed: Seeds = None) -> StepResult:
        self._follow_lists()
        if seed is not None:
            keys, given = random_keys(seed, self)
            self._bridge.set_keys(self._bridge.all_matches[mask & given], keys)
            self._generator.manual_seed(int(keys[given].long().sum()) % 2**32)
        self._launches.request(mask, Request.RESET)
        self._launches.reset()
        self._launches.run_terms(result := self._new_result(), has_stepped=False)  # a mistake in a term shows now
        if self._may_have_any(mask):
            self._start_in_torch(mask)
        self._observe(result, is_final=True)
        return result

    def observe(self) -> torch.Tensor:
        """The observations of the present state, whatever has changed it."""
        self._launches.reset()  # of no match: it brings `overtime` up to date
        self._observe(result := self._new_result())
        return result.observation

    @property
    def is_stale(self) -> bool:
        """Whether anything has changed the state since the last observation."""
        return self._observed_at != self._bridge.changes

    def truncate(self, mask: torch.Tensor) -> None:
        self._launches.request(mask, Request.TRUNCATE)

    def assign(self, name: str, value: Any) -> None:
        """Changes one option of the agent's timing, or of the episodes."""
        if name in AGENT_OPTIONS:
            self.agent = replace(self.agent, **{name: value})
            return
        episode = replace(self.episode, **in_one_spelling({name: value}))
        if name == "reset_state_provider":
            self._starts = Starts(value, self.simulation, self._generator)
        self.episode = episode
        self._take_terms(self._terms)
        self._follow_lists()

    def state(self) -> State:
        return self._bridge.named(self._bridge.read(self._bridge.all_matches), self._state_type)

    def close(self) -> None:
        self.simulation.close()

    def _begin_step(self) -> Previous | None:
        """Lets the terms see where the step begins."""
        self._follow_lists()
        self._launches.set_weights(self._terms.weights(self.episode.reward_scale))
        self._launches.run_terms(self.latest, has_stepped=False)
        if not self._terms.torch_rewards:
            return None
        if self.is_stale or self._last_observation is None:
            self.observe()
        assert self._last_observation is not None
        return self.state(), self._last_observation

    def _simulate(self, words: torch.Tensor, action_format: ActionFormat) -> None:
        self._bridge.step(words, action_format, self.agent.frameskip, self.agent.action_delay)

    def _end(self, result: StepResult) -> None:
        """Kernel rewards are paid here too, since they share a launch with the kernel end conditions."""
        try:
            if self._terms.torch_ends:
                state = self.state()
                for function, bit in self._terms.torch_ends:
                    self._launches.request(ended_by(function, state), bit)
        finally:
            if self.episode.autoreset_mode is AutoresetMode.NEXT_STEP:
                self._launches.reset(ended=True)  # those that ended a step ago
            self._launches.end(result)
            self._launches.run_terms(result, has_stepped=True)

    def _observe_final(self, result: StepResult) -> None:
        for final in self.final_states:
            self._bridge.read_into(final.matches, final.flat)
        self._observe(result, is_final=True)

    def _reward(self, previous: Previous | None, actions: torch.Tensor, result: StepResult) -> None:
        if previous is not None:
            by_match, (state, observation) = (self.count, self.rows_each), previous
            first, last = (
                each.unflatten(0, by_match).as_subclass(self.observation_type)
                for each in (observation, result.final_observation.clone())
            )
            values = TermValues(self._terms.memory_of)
            context = RewardContext(state, self.state(), first, last, actions.clone(), self.guard.at_once, values)
            self._terms.reward_in_torch(context, result)
            result.reward.mul_(self.episode.reward_scale).masked_fill_(~result.played, 0)
            result.episode_return.copy_(self._launches.returns.add_(result.reward.view(by_match)).flatten())
        self._terms.check_finite(result)

    def _reset_ended(self, result: StepResult) -> None:
        if self._may_have_any(result.was_reset):
            if self.episode.autoreset_mode is AutoresetMode.SAME_STEP:
                self._launches.reset(ended=True)
            self._start_in_torch(result.was_reset[:: self.rows_each])

    def _observe_reset(self, result: StepResult) -> None:
        if self.is_stale:
            self._observe(result, only_reset=not self._sets_state)

    def _may_have_any(self, mask: torch.Tensor) -> bool:
        """Looking at the mask waits for a GPU, so there only the user's starts and observations make it look."""
        if mask.is_cpu:
            return bool(mask.numpy().any())
        return not (self._sets_state or self._observer.function) or bool(mask.any())

    def _start_in_torch(self, mask: torch.Tensor) -> None:
        """What the kernel could not do for the matches that it has reset: providers and hooks."""
        for reset in self._terms.reset_hooks:
            reset(mask.clone())
            self._observed_at = -1
        self._starts.finish(mask)
        for on_start in self._start_hooks:
            on_start(self.simulation, mask.clone())
            self._observed_at = -1
        if self._sets_state:
            self._launches.reset()  # as in `observe`

    def _observe(self, result: StepResult, *, is_final: bool = False, only_reset: bool = False) -> None:
        if self._observer.function is None:
            self._observer.write(result.arrays[0], result.arrays[1] if is_final else None, only_reset=only_reset)
        else:
            result.observation = self._observer.by_function(self.state()).flatten(0, 1)
            if is_final:
                result.final_observation = result.observation.clone()
        self._observed_at = self._bridge.changes
        self._last_observation = result.observation.clone() if self._terms.torch_rewards else None

    def _new_result(self) -> StepResult:
        result = self._results.take(is_copy=self.copies_results)
        return result if self._observer.function is None else copy.copy(result)  # torch replaces its observations

    def _follow_lists(self) -> None:
        if not self._terms.are_those_of(self.episode):
            self._take_terms(EpisodeTerms(self.episode, self.agent, self.simulation))

    def _take_terms(self, terms: EpisodeTerms) -> None:
        if terms is not vars(self).get("_terms"):
            shape = (self.count * self.rows_each, self._observer.size)
            self._terms, self._results = terms, Results(shape, terms.labels, DIAGNOSTICS, self.device)
        self._launches.prepare(self.episode, terms, self._starts)
        if self._observer.memory is not None:
            self._bridge.episode["observation_memory"] = self._observer.memory
        self._start_hooks = terms.start_hooks(self.episode.reset_state_provider)
        self._sets_state = self._starts.is_in_torch or bool(self._start_hooks)
