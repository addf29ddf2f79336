"""The kernels. One launch takes each world through its timesteps, judges it, resets it and observes it."""

from collections.abc import Sequence

from carl_taichi.articulated import locomotion
from carl_taichi.articulated.integrators import advance
from carl_taichi.articulated.locomotion import STEP_TERMS
from carl_taichi.articulated.rules import Rules
from carl_taichi.articulated.sensors import read_sensors, sense_idle
from carl_taichi.articulated.store import Store, Strip
from carl_taichi.articulated.world import Program, World
from carl_taichi.episodes.outputs import NEXT_STEP, SAME_STEP, End, Outputs
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.lanes import spread_lanes
from carl_taichi.runtime.linalg import is_finite, vec
from carl_taichi.runtime.rng import random_below
from carl_taichi.runtime.tracing import (
    Bytes,
    Floats,
    Ints,
    Reals,
    Static,
    Vec,
    assign,
    bind,
    components,
    func,
    item,
    traced,
)

LARGEST_STATE = 1e10  # MuJoCo too gives a world up beyond this
DIAGNOSTICS = ("faults",)
NO_TERMS = (0.0,) * len(STEP_TERMS)

# Rows of `counters`, which has a column for each world
FAULTS, STEPS, EPISODES, KEY, PHASE = range(COUNTER_COUNT := 5)
RUNNING, ENDED, RESET_ASKED = range(3)  # phases


class Episodes(Static):
    def __init__(self, counters: Ints, returns: Floats, outputs: Outputs) -> None:
        self.counters, self.returns, self.outputs = counters, returns, outputs


@kernel
def step(
    program: Program,
    table: Reals,
    first: int,
    stride: int,
    span: int,
    max_steps: int,
    timesteps: int,
    actions: Floats,
    counters: Ints,
    returns: Floats,
    observations: Floats,
    final_observations: Floats,
    scores: Floats,
    counts: Ints,
    flags: Bytes,
) -> None:
    """With no timesteps, it only resets the worlds for which that was asked, and observes them all."""
    spread_lanes(program.lane_per_world)
    for lane in range((returns.shape[0] + span - 1) // span):
        rules = Rules.at(table, program.tables.end)
        episodes = Episodes(counters, returns, Outputs(scores, counts, flags))
        for index in range(lane * span, ti.min((lane + 1) * span, returns.shape[0])):
            world = World(program, table, first, stride, index, lane)
            resets = counters[PHASE, index] == RESET_ASKED
            has_played = False
            if timesteps > 0:
                if counters[PHASE, index] == ENDED and rules.autoreset == NEXT_STEP:
                    _report(episodes, index, End(NEXT_STEP, False, False, False, 0), 0.0, NO_TERMS)
                    resets = True
                else:
                    _play(world, rules, episodes, actions, timesteps, max_steps)
                    _report_position(world, episodes)
                    has_played = True
                    if rules.autoreset == SAME_STEP:
                        locomotion.observe(world, table, final_observations)
                        resets = counters[PHASE, index] == ENDED
            if resets:
                _reset_world(world, rules, episodes)
            if not has_played:
                _report_position(world, episodes)
            locomotion.observe(world, table, observations)


@func
def _play(world: World, rules: Rules, episodes: Episodes, actions: Floats, timesteps: int, max_steps: int) -> None:
    """A world that blows up keeps its last sound state, earns nothing, and is truncated."""
    index, effort = world.index, locomotion.take_actions(world, actions)
    qpos, qvel = advance(world, world.qpos.read(0), world.qvel.read(0), timesteps)
    is_sound = _is_sound(qpos) and _is_sound(qvel)
    velocity, control_cost, contact_cost, survival, terminated = vec(0, 0), 0.0, 0.0, 0.0, False
    if is_sound:
        velocity = locomotion.arrive(world, rules, qpos, qvel)
        is_healthy = locomotion.is_healthy(world, rules)
        control_cost, contact_cost = rules.ctrl_cost_weight * effort, locomotion.contact_cost(world, rules)
        survival = rules.healthy_reward if is_healthy else 0.0
        terminated = not is_healthy and rules.terminate_when_unhealthy != 0.0
    progress = rules.forward_reward_weight * velocity[0]
    reward = progress + survival - control_cost - contact_cost
    steps = episodes.counters[STEPS, index] + 1
    end = End(rules.autoreset, True, terminated, steps >= max_steps or not is_sound, steps)
    episodes.counters[FAULTS, index] = episodes.counters[FAULTS, index] + int(not is_sound)
    episodes.counters[STEPS, index], episodes.counters[PHASE, index] = steps, ENDED if end.done else RUNNING
    _report(episodes, index, end, reward, [velocity[0], velocity[1], progress, -control_cost, -contact_cost, survival])


@traced
def _report(episodes: Episodes, index: int, end: End, reward: float, terms: Sequence[float]) -> None:
    earlier = ti.select(end.length > 1, item(episodes.returns, index), 0.0)
    assign(item(episodes.returns, index), episodes.outputs.report_reward(index, reward, earlier))
    episodes.outputs.report_end(index, end, True, [item(episodes.counters, FAULTS, index)])
    for term, value in enumerate(terms):
        episodes.outputs.report_term(index, term, value)


@traced
def _report_position(world: World, episodes: Episodes) -> None:
    for term, value in enumerate(locomotion.position_terms(world), len(STEP_TERMS)):
        episodes.outputs.report_term(world.index, term, value)


@traced
def _is_sound(values: Vec) -> bool:
    size = bind(sum(components(abs(values)), 0.0))
    return ti.select(is_finite(size), size < LARGEST_STATE, False)


@func
def _reset_world(world: World, rules: Rules, episodes: Episodes) -> None:
    index = world.index
    counters = ti.static(episodes.counters)
    locomotion.start(world, rules, random_below(counters[KEY, index], counters[EPISODES, index], 2**31 - 1))
    counters[EPISODES, index] = counters[EPISODES, index] + 1
    counters[STEPS, index], counters[PHASE, index] = 0, RUNNING


@kernel
def sense(program: Program, table: Reals, first: int, stride: int, span: int, count: int) -> None:
    """Reads the sensors anew, after the state has been written."""
    spread_lanes(program.lane_per_world)
    for lane in range((count + span - 1) // span):
        for index in range(lane * span, ti.min((lane + 1) * span, count)):
            world = World(program, table, first, stride, index, lane)
            sense_idle(world)
            read_sensors(world, int(Rules.at(table, program.tables.end).landmark))


@kernel
def transfer(store: Store, first: int, stride: int, states: Reals, is_write: int) -> None:
    """Between the store and an array with a row for each world: its positions, then its velocities."""
    for index in range(states.shape[0]):
        state = Strip(store, first + index, stride)
        for place in range(states.shape[1]):
            if is_write:
                state[place] = states[index, place]
            else:
                states[index, place] = state[place]
