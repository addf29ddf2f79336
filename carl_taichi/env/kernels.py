"""The kernels that end, reward and reset episodes. Only the one with the terms is compiled more than once."""

import functools
from dataclasses import dataclass

from carl_taichi.env.terms.placing import apply_start
from carl_taichi.env.terms.summing import CompiledTerms, Terms
from carl_taichi.episodes.outputs import End, Outputs
from carl_taichi.fields.in_flat import Remembered, remember
from carl_taichi.fields.match import Match
from carl_taichi.fields.store import InFields, Scene, Store
from carl_taichi.game.faults import is_broken
from carl_taichi.game.kernels import lane_bound, matches_of_lane
from carl_taichi.game.spawning import kick_off
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import Kernel, kernel, stock_kernel
from carl_taichi.runtime.lanes import spread_lanes
from carl_taichi.runtime.records import Record
from carl_taichi.runtime.tracing import Bytes, Floats, Ints, Reals, func

DIAGNOSTICS = ("dropped_contacts", "faults")  # counted for each match, since the environment was made


class Request:
    """The bits of what the host asks of a match."""

    TRUNCATE, TERMINATE, RESET = 1, 2, 4


@dataclass
class EpisodeRules(Record):
    """These are read at run time, so they change without a compile."""

    autoreset: int
    pays_goals: int  # the default reward
    has_starts: int
    memory_rows: int  # of `kept`, which each episode begins at zero
    max_ticks: int
    max_episode_steps: int
    overtime_timeout_ticks: int
    no_touch_timeout_ticks: int


@func
def _has_played(match: Match) -> bool:
    """Not so in the step that next-step autoreset spends on a reset."""
    return match.episode_ticks > 0


@func
def _recover(match: Match) -> None:
    """A broken match shows a kickoff as its episode's last state, so that no learner ever sees it."""
    steps, ticks = match.episode_steps, match.episode_ticks
    kick_off(match)
    match.faults += 1
    match.truncated, match.episode_steps, match.episode_ticks = True, steps, ticks


@func
def _note_overtime(match: Match, rules: EpisodeRules) -> None:
    is_level = match.blue_score == match.orange_score
    match.overtime = rules.overtime_timeout_ticks > 0 and is_level and match.episode_ticks >= rules.max_ticks


@func
def _is_out_of_time(match: Match, rules: EpisodeRules) -> bool:
    ticks = rules.max_ticks + (rules.overtime_timeout_ticks if match.blue_score == match.orange_score else 0)
    untouched = match.ticks_since_touch >= rules.no_touch_timeout_ticks
    return match.episode_ticks >= ticks or match.episode_steps >= rules.max_episode_steps or untouched


@func
def _mark_end(match: Match, terminates: bool, truncates: bool) -> None:
    """Termination wins over truncation."""
    match.terminated = match.terminated or terminates
    match.truncated = (match.truncated or truncates) and not match.terminated


@func
def _report_end(match: Match, index: int, rules: EpisodeRules, outputs: Outputs) -> None:
    end = End(rules.autoreset, _has_played(match), match.terminated, match.truncated, match.episode_steps)
    for car in range(match.n_cars):
        row = index * match.n_cars + car
        outputs.report_end(row, end, match.is_present(car), [match.dropped_contacts, match.faults])


@stock_kernel
def end_episodes(
    store: Store,
    ints: Ints,
    reals: Reals,
    lanes: int,
    rule_values: Ints,
    requests: Ints,
    kept: Floats,
    scores: Floats,
    counts: Ints,
    flags: Bytes,
) -> None:
    """Judges faults, goals, the limits and the host's requests, and pays the default reward."""
    spread_lanes(store.lane_per_match)
    for lane in range(lane_bound(store, lanes)):
        rules, outputs = EpisodeRules.at(rule_values, 0), Outputs(scores, counts, flags)
        first, last = matches_of_lane(Scene(ints, reals), lane)
        for index in range(first, last):
            match, request = Match(InFields(store, ints, reals, index, lane)), requests[index]
            requests[index] = 0
            for row in range(rules.memory_rows if match.episode_steps == 0 else 0):
                kept[row, index] = 0.0
            if _has_played(match):
                if is_broken(match):
                    _recover(match)
                match.episode_steps += 1
                _note_overtime(match, rules)
                terminates = match.goal != 0 or request & Request.TERMINATE != 0
                _mark_end(match, terminates, _is_out_of_time(match, rules) or request & Request.TRUNCATE != 0)
            _report_end(match, index, rules, outputs)
            goal = match.goal * rules.pays_goals
            for car in range(match.n_cars):
                reward = (goal if car < match.n_blue else -goal) if match.is_present(car) else 0
                kept[car, index] = outputs.report_reward(index * match.n_cars + car, reward, kept[car, index])


@stock_kernel
def reset_episodes(
    store: Store, ints: Ints, reals: Reals, lanes: int, rule_values: Ints, requests: Ints, starts: Floats, ended: int
) -> None:
    """Resets the matches for which the host asked, and with `ended` those whose episode is over."""
    spread_lanes(store.lane_per_match)
    for lane in range(lane_bound(store, lanes)):
        rules = EpisodeRules.at(rule_values, 0)
        first, last = matches_of_lane(Scene(ints, reals), lane)
        for index in range(first, last):
            match = Match(InFields(store, ints, reals, index, lane))
            if requests[index] & Request.RESET != 0 or (ended != 0 and match.terminated | match.truncated != 0):
                kick_off(match)
                if rules.has_starts:
                    apply_start(match, index, starts)
                requests[index] = 0
            _note_overtime(match, rules)


def _kernel_of(compiled: CompiledTerms) -> Kernel:
    def run_terms(
        store: Store,
        ints: Ints,
        reals: Reals,
        lanes: int,
        has_stepped: int,
        rule_values: Ints,
        weights: Floats,
        kept: Floats,
        scores: Floats,
        counts: Ints,
        flags: Bytes,
    ) -> None:
        """After a step it runs the terms. Before one it stores what they read of `step.previous`.

        One kernel does both, since only tracing the terms shows what that is.
        """
        spread_lanes(store.lane_per_match)
        for lane in range(lane_bound(store, lanes)):
            rules, outputs = EpisodeRules.at(rule_values, 0), Outputs(scores, counts, flags)
            first, last = matches_of_lane(Scene(ints, reals), lane)
            for index in range(first, last):
                match = Match(InFields(store, ints, reals, index, lane))
                previous = Remembered(match.storage, kept, index, compiled.memory * match.n_cars)
                terms = Terms(match, Match(previous), index, kept, weights, outputs)
                if has_stepped:
                    played = _has_played(match)
                    if ti.static(bool(compiled.terminations or compiled.truncations)):
                        if played:
                            _mark_end(match, terms.ends(compiled.terminations), terms.ends(compiled.truncations))
                        _report_end(match, index, rules, outputs)
                    if ti.static(bool(compiled.rewards)):
                        rewards = terms.total(compiled.rewards, played)
                        for car in range(match.n_cars):
                            row = index * match.n_cars + car
                            kept[car, index] = outputs.report_reward(row, rewards[car], kept[car, index])
                else:
                    remember(previous)

    return stock_kernel(run_terms, repr(compiled)) if compiled.is_built_in else kernel(run_terms)


_built_in_kernel_of = functools.cache(_kernel_of)


def terms_kernel(compiled: CompiledTerms) -> Kernel:
    """The user's terms are traced again for each environment, which so reads their globals anew."""
    return _built_in_kernel_of(compiled) if compiled.is_built_in else _kernel_of(compiled)
