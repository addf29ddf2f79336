"""The second launch of a step: it ends, rewards, restarts and observes each match."""

import functools
from dataclasses import dataclass

from carl_taichi.constants import MAX_CARS
from carl_taichi.env.observer import NUMBER_COUNT, Builder, observe_match
from carl_taichi.env.terms.means import report_term_means
from carl_taichi.env.terms.placing import apply_start
from carl_taichi.env.terms.rewards import STOCK_REWARDS
from carl_taichi.env.terms.summing import CompiledTerms, Terms
from carl_taichi.episodes.outputs import NEXT_STEP, End, Outputs, keep_final_observations
from carl_taichi.fields.in_flat import Remembered, remember
from carl_taichi.fields.match import Match
from carl_taichi.fields.store import InFields, Scene, Store
from carl_taichi.fields.transfer import copy_out
from carl_taichi.game.faults import is_broken
from carl_taichi.game.kernels import lane_bound, matches_of_lane
from carl_taichi.game.spawning import kick_off
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import Kernel, kernel, stock_kernel
from carl_taichi.runtime.lanes import spread_lanes
from carl_taichi.runtime.records import Record
from carl_taichi.runtime.tracing import Bytes, Floats, Ints, Reals, Static, func

DIAGNOSTICS = ("dropped_contacts", "faults")  # counted for each match, since the environment was made


class Job:
    """What a launch is for. The two last only observe: every match, or those that have just restarted."""

    STEP, RESET, LOOK, LOOK_AT_RESTARTED = range(4)


class Request:
    """The bits of what the host asks of a match."""

    TRUNCATE, TERMINATE, RESET = 1, 2, 4


@dataclass
class Limits(Record):
    autoreset: int
    max_ticks: int
    max_episode_steps: int
    overtime_timeout_ticks: int
    no_touch_timeout_ticks: int


@dataclass(frozen=True)
class Program(Static):
    """All that the kernel is compiled for. Weights, limits and the choice of starts are read at run time."""

    terms: CompiledTerms
    observation: Builder
    has_starts: bool
    has_term_means: bool
    keeps_final_state: bool
    by_match: bool  # one reward and end for each match, and not for each car

    @property
    def is_stock(self) -> bool:
        """Whether it has none of the user's code. Its `repr` then tells it from every other."""
        terms = self.terms.all_terms
        return isinstance(self.observation.kind, str | None) and all(each in STOCK_REWARDS.values() for each in terms)


@func
def _end(program: Program, terms: Terms, limits: Limits, request: int) -> None:
    match = terms.match
    terminates = terms.ends(program.terms.terminations) | (match.goal != 0) | (request & Request.TERMINATE != 0)
    truncates = terms.ends(program.terms.truncations) | (request & Request.TRUNCATE != 0)
    match.episode_steps += 1
    allowed = limits.max_ticks + (limits.overtime_timeout_ticks if match.blue_score == match.orange_score else 0)
    out_of_time = match.episode_ticks >= allowed or match.episode_steps >= limits.max_episode_steps
    untouched = match.ticks_since_touch >= limits.no_touch_timeout_ticks
    match.terminated = match.terminated or terminates
    match.truncated = (match.truncated or truncates or out_of_time or untouched) and not match.terminated


@func
def _note_overtime(match: Match, limits: Limits) -> None:
    is_level = match.blue_score == match.orange_score
    match.overtime = limits.overtime_timeout_ticks > 0 and is_level and match.episode_ticks >= limits.max_ticks


@func
def _reward(program: Program, terms: Terms, end: End, kept: Floats) -> None:
    match, rewards = terms.match, ti.Vector([0.0] * MAX_CARS)
    if ti.static(bool(program.terms.rewards)):
        rewards = terms.total(program.terms.rewards, end.played)
    elif ti.static(program.by_match):
        rewards[0] = match.goal
    else:
        scale, goal = terms.weight(), match.goal
        for nth in range(match.n_present):
            car = match.present_car(nth).index
            rewards[car] = scale * (goal if car < match.n_blue else -goal)
    rows = 1 if ti.static(program.by_match) else match.n_cars
    for car in range(rows):
        row = terms.index * rows + car
        kept[car, terms.index] = terms.outputs.report_reward(row, rewards[car], kept[car, terms.index])
        is_present = program.by_match or match.is_present(car)
        terms.outputs.report_end(row, end, is_present, [match.dropped_contacts, match.faults])


@func
def _restart(program: Program, match: Match, index: int, starts: Floats, is_fault: bool) -> None:
    """A broken match shows a kickoff as its episode's last state too, so that no learner ever sees it."""
    steps, ticks = match.episode_steps, match.episode_ticks
    kick_off(match)
    if is_fault:
        match.faults += 1
        match.truncated, match.episode_steps, match.episode_ticks = True, steps, ticks
    elif ti.static(program.has_starts):
        apply_start(match, index, starts)


@functools.cache
def finishing(program: Program) -> Kernel:
    def finish_step(
        store: Store,
        ints: Ints,
        reals: Reals,
        lanes: int,
        job: int,
        limit_values: Ints,
        numbers: Floats,
        starts: Floats,
        requests: Ints,
        kept: Floats,
        final_ints: Ints,
        final_reals: Reals,
        observations: Floats,
        final_observations: Floats,
        scores: Floats,
        counts: Ints,
        flags: Bytes,
    ) -> None:
        """A match goes round twice if it restarts as it ends: each large function is inlined only once."""
        spread_lanes(store.lane_per_match)
        for lane in range(lane_bound(store, lanes)):
            limits = Limits.at(limit_values, 0)
            outputs = Outputs(observations, final_observations, scores, counts, flags)
            first, last = matches_of_lane(Scene(ints, reals), lane)
            for index in range(first, last):
                match = Match(InFields(store, ints, reals, index, lane))
                if job == Job.LOOK_AT_RESTARTED and match.episode_steps > 0:
                    continue
                earlier = Remembered(match.storage, kept, index, program.terms.memory * match.n_cars)
                terms = Terms(match, Match(earlier), index, kept, numbers, NUMBER_COUNT, outputs)
                request, restarts, played = requests[index], False, False
                if job == Job.STEP:
                    restarts = limits.autoreset == NEXT_STEP and match.terminated | match.truncated != 0
                    played = not restarts
                elif job == Job.RESET:
                    restarts = request & Request.RESET != 0
                for place in range(program.terms.memory * match.n_cars if match.episode_steps == 0 else 0):
                    kept[place, index] = 0.0
                is_fault = False
                if played:
                    is_fault = is_broken(match)

                for turn in range(2):
                    is_final = turn == 0 and job <= Job.RESET
                    if restarts or is_fault:
                        _restart(program, match, index, starts, is_fault)
                    _note_overtime(match, limits)
                    is_reported = is_final and (played or restarts)
                    restarts, is_fault = False, False
                    if is_reported:
                        if played:
                            _end(program, terms, limits, request)
                        end = End(limits.autoreset, played, match.terminated, match.truncated, match.episode_steps)
                        _reward(program, terms, end, kept)
                        requests[index], restarts = 0, end.restarts_now
                    if ti.static(bool(program.observation.kind)):
                        observe_match(program.observation, match, index, numbers, observations)
                    if is_final:
                        keep_final_observations(outputs, index * match.n_cars, match.n_cars)
                        if ti.static(program.keeps_final_state):
                            copy_out(match, final_ints, final_reals, index)
                    if not restarts:
                        break
                remember(earlier)
        if ti.static(program.has_term_means):
            if job == Job.STEP:
                report_term_means(scores, flags, observations.shape[0])

    return stock_kernel(finish_step, repr(program)) if program.is_stock else kernel(finish_step)
