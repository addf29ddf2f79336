"""The second launch of a step: it judges each episode, packs the transition, restarts, and packs what comes next."""

import functools

from carl_taichi.core.backend import ti
from carl_taichi.core.kernel import Kernel, kernel
from carl_taichi.core.lanes import spread_lanes
from carl_taichi.core.tracing import Bytes, Floats, Ints, Reals, func, traced
from carl_taichi.env.observe import Writer, observe
from carl_taichi.env.observe_rlgym import observe_as_rlgym
from carl_taichi.fields.bodies import Car
from carl_taichi.fields.match import Match
from carl_taichi.fields.store import InFields, Scene, Store
from carl_taichi.fields.transfer import copy_out
from carl_taichi.game.faults import is_broken
from carl_taichi.game.kernels import matches_of_lane
from carl_taichi.game.spawning import kick_off

NO_LIMIT = 2**30  # ticks: over a hundred days of play


class Job:
    """What a launch is for. The first three follow a step, and differ in when a finished match restarts."""

    SAME_STEP, NEXT_STEP, NEVER_RESTART, RESET, LOOK = range(5)


class Moment:
    """The two halves of the observation and state buffers."""

    TRANSITION, LATEST = range(2)  # before and after any restart


class Mark:
    """The rows of the buffer of flags. In a row, one flag for each match is followed by one for each car."""

    TERMINATED, TRUNCATED, DONE, RESTARTED, HAS_DROPPED_CONTACTS, HAS_FAULTS, END_REQUESTED, RESET_REQUESTED = range(8)
    COUNT = 8


class Count:
    """The rows of the buffer of counts, each with an entry for each car."""

    EPISODE_STEPS, DROPPED_CONTACTS, FAULTS = range(3)
    COUNT = 3


class End:
    """The bits of a match's END_REQUESTED mark."""

    TRUNCATE, TERMINATE = 1, 2


class Option:
    """The bits that say what to pack."""

    NORMALIZE, INVERT_ORANGE, PREVIOUS_CONTROLS, RLGYM, STATE = 1, 2, 4, 8, 16
    TEAM_SLOTS_SHIFT = 5  # the bits from here up hold RLGym's padding


@func
def _judge(match: Match, request: int, max_ticks: int, overtime_ticks: int, no_touch_ticks: int) -> None:
    match.episode_steps += 1
    match.terminated |= match.goal != 0 or request & End.TERMINATE != 0
    allowed = max_ticks + (overtime_ticks if match.blue_score == match.orange_score else 0)
    out_of_time = match.episode_ticks >= allowed or match.ticks_since_touch >= no_touch_ticks
    match.truncated = (match.truncated or out_of_time or request != 0) and not match.terminated


@func
def _report(match: Match, index: int, restarted: bool, rewards: Floats, marks: Bytes, counts: Ints) -> None:
    """The match's own entry, then one for each car."""
    for car in range(-1, match.n_cars):
        place = index if car < 0 else match.storage.n_sim + index * match.n_cars + car
        rewards[place] = ti.cast(-match.goal if car >= match.n_blue else match.goal, ti.f32)
        marks[Mark.TERMINATED, place] = ti.cast(match.terminated, ti.u8)
        marks[Mark.TRUNCATED, place] = ti.cast(match.truncated, ti.u8)
        marks[Mark.DONE, place] = ti.cast(match.terminated | match.truncated, ti.u8)
        marks[Mark.RESTARTED, place] = ti.cast(restarted, ti.u8)
        if car >= 0:
            row = index * match.n_cars + car
            counts[Count.EPISODE_STEPS, row] = match.episode_steps
            counts[Count.DROPPED_CONTACTS, row], counts[Count.FAULTS, row] = match.dropped_contacts, match.faults
            marks[Mark.HAS_DROPPED_CONTACTS, place] = ti.cast(match.dropped_contacts > 0, ti.u8)
            marks[Mark.HAS_FAULTS, place] = ti.cast(match.faults > 0, ti.u8)


@func
def _observe_all(match: Match, options: int, observations: Floats, row: int, size: int) -> None:
    for car in range(match.n_cars):
        ego = Car(match, car)
        mirrored = (options & Option.INVERT_ORANGE) != 0 and ego.is_orange()
        out = Writer(observations, (row * match.n_cars + car) * size, options & Option.NORMALIZE != 0, mirrored)
        if options & Option.RLGYM:
            observe_as_rlgym(ego, out, options >> Option.TEAM_SLOTS_SHIFT)
        else:
            observe(ego, out, options & Option.PREVIOUS_CONTROLS != 0)


@traced
def _shape_loop(store: Store, in_parallel: bool) -> None:
    if in_parallel:
        spread_lanes(store.lane_per_match)
    else:
        ti.loop_config(serialize=True)


@functools.cache
def conclusion(in_parallel: bool) -> Kernel:
    """The kernel. A few matches are packed in less time than it takes to wake the CPU's threads."""

    @kernel
    def conclude(
        store: Store,
        ints: Ints,
        reals: Reals,
        lanes: int,
        job: int,
        options: int,
        max_ticks: int,
        overtime_ticks: int,
        no_touch_ticks: int,
        observation_size: int,
        observations: Floats,
        flat_ints: Ints,
        flat_reals: Reals,
        rewards: Floats,
        marks: Bytes,
        counts: Ints,
    ) -> None:
        _shape_loop(store, in_parallel)
        for lane in range(lanes):
            scene = Scene(ints, reals)
            first, last = matches_of_lane(scene, lane)
            for index in range(first, last):
                match = Match(InFields(store, ints, reals, index, lane))
                for moment in range(Moment.LATEST if job == Job.LOOK else Moment.TRANSITION, Moment.LATEST + 1):
                    finished = (match.terminated | match.truncated) != 0
                    restarts = job == Job.SAME_STEP and finished
                    if moment == Moment.TRANSITION:
                        asked = marks[Mark.RESET_REQUESTED, index] != 0
                        restarts = (job == Job.NEXT_STEP and finished) or (job == Job.RESET and asked)
                    faulted, will_restart = False, False
                    if moment == Moment.TRANSITION and job < Job.RESET and not restarts:
                        faulted = is_broken(match)
                    steps, ticks = match.episode_steps, match.episode_ticks
                    if restarts or faulted:
                        kick_off(match)
                    if faulted:  # the transition shows a kickoff too, so that nothing broken is ever packed
                        match.faults += 1
                        match.truncated, match.episode_steps, match.episode_ticks = True, steps, ticks
                    if moment == Moment.TRANSITION and (job != Job.RESET or restarts):
                        if not restarts:
                            request = int(marks[Mark.END_REQUESTED, index])
                            _judge(match, request, max_ticks, overtime_ticks, no_touch_ticks)
                        marks[Mark.END_REQUESTED, index] = ti.u8(0)
                        will_restart = job == Job.SAME_STEP and (match.terminated | match.truncated) != 0
                        _report(match, index, restarts or will_restart, rewards, marks, counts)
                    level = match.blue_score == match.orange_score
                    match.overtime = overtime_ticks > 0 and level and match.episode_ticks >= max_ticks

                    if moment == Moment.LATEST or will_restart:
                        row = moment * scene.n_sim + index
                        if options & Option.STATE:
                            copy_out(match, flat_ints, flat_reals, row)
                        _observe_all(match, options, observations, row, observation_size)

    return conclude
