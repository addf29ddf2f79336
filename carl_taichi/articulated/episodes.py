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

LARGEST_STATE = 1e10  # MuJoCo too gives a world up beyond this
LARGEST_ACTION = 1e9  # so that its cost stays finite
AUTORESET_MODES = ("same_step", "next_step", "disabled")
SAME_STEP, NEXT_STEP, _ = range(len(AUTORESET_MODES))

# Rows of the arrays, which have a column for each world
LATEST, TRANSITION = range(2)  # observations
TERMINATED, TRUNCATED, DONE, PLAYED, HAS_FAULTED = range(MARK_COUNT := 5)
LENGTH, FAULTS, STEPS, EPISODES, KEY, PHASE = range(COUNTER_COUNT := 6)
REWARD, RETURN, X_POSITION, X_VELOCITY, REWARD_FORWARD, REWARD_CTRL, REWARD_SURVIVE = range(SCORE_COUNT := 7)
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


class Results(Static):
    def __init__(self, observations: Floats, scores: Floats, counters: Ints, marks: Bytes) -> None:
        self.observations, self.scores, self.counters, self.marks = observations, scores, counters, marks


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
    observations: Floats,
    scores: Floats,
    counters: Ints,
    marks: Bytes,
) -> None:
    """With no timesteps, it only restarts the worlds for which that was asked, and observes them all."""
    spread_lanes(program.lane_per_world)
    for lane in range((marks.shape[1] + span - 1) // span):
        rules, results = Rules.at(table, program.tables.end), Results(observations, scores, counters, marks)
        for index in range(lane * span, ti.min((lane + 1) * span, marks.shape[1])):
            world = World(program, table, first, stride, index, lane)
            restarts = counters[PHASE, index] == RESET_ASKED
            if timesteps > 0:
                if counters[PHASE, index] == ENDED and rules.autoreset == NEXT_STEP:
                    _pass_turn(results, index)
                    restarts = True
                else:
                    _play(world, rules, results, actions, timesteps, max_steps)
                    if rules.autoreset == SAME_STEP:
                        _observe(world, rules, results, TRANSITION)
                        restarts = counters[PHASE, index] == ENDED
            if restarts:
                _restart(world, rules, results)
            _observe(world, rules, results, LATEST)


@func
def _play(world: World, rules: Rules, results: Results, actions: Floats, timesteps: int, max_steps: int) -> None:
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
    steps = results.counters[STEPS, index] + 1
    truncated = steps >= max_steps or not is_sound

    earlier = results.scores[RETURN, index] if steps > 1 else 0.0
    faults = results.counters[FAULTS, index] + int(not is_sound)
    done = terminated or truncated
    _put(
        results.scores, index, {REWARD: reward, RETURN: earlier + reward, X_POSITION: world.qpos[0], X_VELOCITY: speed}
    )
    _put(results.scores, index, {REWARD_FORWARD: progress, REWARD_CTRL: -cost, REWARD_SURVIVE: survival})
    _put(results.counters, index, {LENGTH: steps, STEPS: steps, FAULTS: faults, PHASE: ENDED if done else RUNNING})
    _put(results.marks, index, {TERMINATED: terminated, TRUNCATED: truncated, DONE: done})
    _put(results.marks, index, {PLAYED: True, HAS_FAULTED: faults > 0})


@traced
def _put(array: Reals, index: int, by_row: dict[int, float]) -> None:
    """In the array's own type."""
    for row, value in by_row.items():
        assign(item(array, row, index), ti.cast(value, array.get_type().element_type))


@traced
def _pass_turn(results: Results, index: int) -> None:
    _put(results.scores, index, dict.fromkeys(range(SCORE_COUNT), 0.0))
    _put(results.marks, index, dict.fromkeys((TERMINATED, TRUNCATED, DONE, PLAYED), False))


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
def _restart(world: World, rules: Rules, results: Results) -> None:
    index = world.index
    key = random_below(results.counters[KEY, index], results.counters[EPISODES, index], 2**31 - 1)
    for joint in range(world.size):
        draw = _uniform(key, 3 * joint + 1)
        noise = 2 * draw - 1
        if rules.has_normal_velocity_noise != 0.0:  # Box and Muller's transform
            noise = ti.sqrt(-2 * ti.log(draw)) * ti.cos(math.tau * _uniform(key, 3 * joint + 2))
        world.qpos[joint] = world.reference(joint) + rules.reset_noise_scale * (2 * _uniform(key, 3 * joint) - 1)
        world.qvel[joint] = rules.reset_noise_scale * noise
    results.counters[EPISODES, index] = results.counters[EPISODES, index] + 1
    results.counters[STEPS, index], results.counters[PHASE, index] = 0, RUNNING


@func
def _uniform(key: int, counter: int) -> float:
    """Between 0 and 1, and never either."""
    return (random_below(key, counter, 1 << 23) + 0.5) / (1 << 23)


@func
def _observe(world: World, rules: Rules, results: Results, moment: int) -> None:
    hidden = int(rules.hidden_coordinates)
    for place in range(hidden, 2 * world.size):
        bound = FAR if place < world.size else rules.fastest_observed
        results.observations[moment, world.index, place - hidden] = ti.f32(clamp(world.qpos[place], -bound, bound))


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
