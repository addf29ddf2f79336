"""The kernels. One launch takes each world through its timesteps, judges it, restarts it and observes it."""

import math
from dataclasses import dataclass

from carl_taichi.articulated.integrators import advance
from carl_taichi.articulated.store import Store, Strip
from carl_taichi.articulated.terms import Term, vector
from carl_taichi.articulated.tree import motor_forces
from carl_taichi.articulated.world import Program, World
from carl_taichi.core.backend import ti
from carl_taichi.core.kernel import kernel
from carl_taichi.core.lanes import spread_lanes
from carl_taichi.core.linalg import FAR, clamp, is_finite
from carl_taichi.core.records import Record
from carl_taichi.core.rng import random_below
from carl_taichi.core.tracing import (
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
from carl_taichi.episodes.outputs import NEXT_STEP, SAME_STEP, End, Outputs

LARGEST_STATE = 1e10  # MuJoCo too gives a world up beyond this
LARGEST_ACTION = 1e9  # so that its cost stays finite
DIAGNOSTICS = ("faults",)
TERMS = ("x_position", "x_velocity", "reward_forward", "reward_ctrl", "reward_survive")

# Rows of `counters`, which has a column for each world
FAULTS, STEPS, EPISODES, KEY, PHASE = range(COUNTER_COUNT := 5)
RUNNING, ENDED, RESET_ASKED = range(3)  # phases


@dataclass
class Rules(Record):
    """A task's numbers, at the end of the table. They are read at run time, so tasks share a model's kernel."""

    autoreset: int
    seconds: float  # of a step
    forward_reward_weight: float
    ctrl_cost_weight: float
    healthy_reward: float
    terminate_when_unhealthy: bool
    lowest_z: float
    highest_z: float
    lowest_angle: float
    highest_angle: float
    lowest_state: float
    highest_state: float
    reset_noise_scale: float
    has_normal_velocity_noise: bool
    fastest_observed: float
    hidden_coordinates: int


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
    """With no timesteps, it only restarts the worlds for which that was asked, and observes them all."""
    spread_lanes(program.lane_per_world)
    for lane in range((returns.shape[0] + span - 1) // span):
        rules = Rules.at(table, program.tables.end)
        episodes = Episodes(counters, returns, Outputs(observations, final_observations, scores, counts, flags))
        for index in range(lane * span, ti.min((lane + 1) * span, returns.shape[0])):
            world = World(program, table, first, stride, index, lane)
            restarts = counters[PHASE, index] == RESET_ASKED
            if timesteps > 0:
                if counters[PHASE, index] == ENDED and rules.autoreset == NEXT_STEP:
                    _report(episodes, index, End(NEXT_STEP, False, False, False, 0), 0.0, [0.0, 0.0, 0.0, 0.0, 0.0])
                    restarts = True
                else:
                    _play(world, rules, episodes, actions, timesteps, max_steps)
                    if rules.autoreset == SAME_STEP:
                        _observe(world, rules, final_observations)
                        restarts = counters[PHASE, index] == ENDED
            if restarts:
                _restart(world, rules, episodes)
            _observe(world, rules, observations)


@func
def _play(world: World, rules: Rules, episodes: Episodes, actions: Floats, timesteps: int, max_steps: int) -> None:
    """A world that blows up keeps its last sound state, earns nothing, and is truncated."""
    index, before = world.index, world.qpos.read(0)
    forces, effort = _take_actions(world, actions)
    qpos, qvel = advance(world, before, world.qvel.read(0), forces, timesteps)
    is_sound = _is_sound(qpos) and _is_sound(qvel)
    speed, cost, survival, terminated = 0.0, 0.0, 0.0, False
    if is_sound:
        world.qpos.write(0, qpos)
        world.qvel.write(0, qvel)
        is_healthy = _is_healthy(world, rules)
        speed, cost = (qpos[0] - before[0]) / rules.seconds, rules.ctrl_cost_weight * effort
        survival = rules.healthy_reward if is_healthy else 0.0
        terminated = not is_healthy and rules.terminate_when_unhealthy != 0.0
    progress = rules.forward_reward_weight * speed
    reward = progress + survival - cost
    steps = episodes.counters[STEPS, index] + 1
    end = End(rules.autoreset, True, terminated, steps >= max_steps or not is_sound, steps)
    episodes.counters[FAULTS, index] = episodes.counters[FAULTS, index] + int(not is_sound)
    episodes.counters[STEPS, index], episodes.counters[PHASE, index] = steps, ENDED if end.done else RUNNING
    _report(episodes, index, end, reward, [world.qpos[0], speed, progress, -cost, survival])


@traced
def _report(episodes: Episodes, index: int, end: End, reward: float, terms: list[float]) -> None:
    earlier = ti.select(end.length > 1, item(episodes.returns, index), 0.0)
    assign(item(episodes.returns, index), episodes.outputs.report_reward(index, reward, earlier))
    episodes.outputs.report_end(index, end, True, [item(episodes.counters, FAULTS, index)])
    for term, value in enumerate(terms):
        episodes.outputs.report_term(index, term, value)


@traced
def _take_actions(world: World, actions: Floats) -> tuple[Vec, float]:
    """The motors' forces, and the sum of the squared actions. A non-finite action counts as 0."""
    given = [bind(item(actions, world.index, motor)) for motor in range(len(world.model.motors))]
    controls = [
        Term(ti.select(is_finite(x), clamp(ti.cast(x, float), -LARGEST_ACTION, LARGEST_ACTION), 0.0)).settle()
        for x in given
    ]
    return vector(motor_forces(world.model, controls)), sum((x.expression * x.expression for x in controls), 0.0)


@traced
def _is_sound(values: Vec) -> bool:
    size = bind(sum(components(abs(values)), 0.0))
    return ti.select(is_finite(size), size < LARGEST_STATE, False)


@func
def _is_healthy(world: World, rules: Rules) -> bool:
    is_healthy = True
    if ti.static(world.size >= 3):
        z, angle = world.qpos[1], world.qpos[2]
        is_healthy = rules.lowest_z < z < rules.highest_z and rules.lowest_angle < angle < rules.highest_angle
    for place in range(2, 2 * world.size):  # the velocities follow the positions
        if not rules.lowest_state < world.qpos[place] < rules.highest_state:
            is_healthy = False
    return is_healthy


@func
def _restart(world: World, rules: Rules, episodes: Episodes) -> None:
    index = world.index
    key = random_below(episodes.counters[KEY, index], episodes.counters[EPISODES, index], 2**31 - 1)
    for joint in range(world.size):
        draw = _uniform(key, 3 * joint + 1)
        noise = 2 * draw - 1
        if rules.has_normal_velocity_noise != 0.0:  # Box and Muller's transform
            noise = ti.sqrt(-2 * ti.log(draw)) * ti.cos(math.tau * _uniform(key, 3 * joint + 2))
        world.qpos[joint] = world.reference(joint) + rules.reset_noise_scale * (2 * _uniform(key, 3 * joint) - 1)
        world.qvel[joint] = rules.reset_noise_scale * noise
    episodes.counters[EPISODES, index] = episodes.counters[EPISODES, index] + 1
    episodes.counters[STEPS, index], episodes.counters[PHASE, index] = 0, RUNNING


@func
def _uniform(key: int, counter: int) -> float:
    """Between 0 and 1, and never either."""
    return (random_below(key, counter, 1 << 23) + 0.5) / (1 << 23)


@func
def _observe(world: World, rules: Rules, observations: Floats) -> None:
    hidden = int(rules.hidden_coordinates)
    for place in range(hidden, 2 * world.size):
        bound = FAR if place < world.size else rules.fastest_observed
        observations[world.index, place - hidden] = ti.f32(clamp(world.qpos[place], -bound, bound))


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
