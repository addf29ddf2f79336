"""Gymnasium's locomotion tasks inside the kernel: actions, health, rewards, starts and observations."""

from carl_taichi.articulated.rules import RULE_COUNT, Observed, Rules
from carl_taichi.articulated.sensors import read_sensors, sense_idle
from carl_taichi.articulated.world import Layout, World
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import clamp, is_finite, vec
from carl_taichi.runtime.rng import random_below, standard_normal
from carl_taichi.runtime.tracing import Floats, Reals, Vec, func, traced

LARGEST_ACTION = 1e9  # so that its cost stays finite

# What the kernel reports beside the reward, under the names of Gymnasium's `info`. Each task shows some of it.
STEP_TERMS = ("x_velocity", "y_velocity", "reward_forward", "reward_ctrl", "reward_contact", "reward_survive")
POSITION_TERMS = ("x_position", "y_position", "z_distance_from_origin", "distance_from_origin")
TENDON_TERMS = ("tendon_length", "tendon_velocity")


def term_rows(layout: Layout) -> list[str]:
    """The term in each of the result's rows. A tendon's term has a row for each tendon."""
    return [*STEP_TERMS, *POSITION_TERMS, *(name for name in TENDON_TERMS for _ in layout.state.places(name))]


@func
def take_actions(world: World, actions: Floats) -> float:
    """Sets the controls, and gives the sum of their squares. A non-finite one is 0 until the guard raises."""
    effort = 0.0
    for actuator in range(world.model.nu):
        action = actions[world.index, actuator]
        control = clamp(ti.cast(action, float), -LARGEST_ACTION, LARGEST_ACTION) if is_finite(action) else 0.0
        world.controls[actuator] = control
        effort += control * control
    return effort


@func
def arrive(world: World, rules: Rules, qpos: Vec, qvel: Vec) -> Vec:
    """Keeps the new state, and gives the velocity in x and y over the step that led to it."""
    travel = vec(qpos[0] - world.qpos[0], 0)
    if ti.static(world.has_sensors):
        travel = vec(travel[0], qpos[1] - world.qpos[1]) - world.tracked.read(0)
    world.qpos.write(0, qpos)
    world.qvel.write(0, qvel)
    if ti.static(world.has_sensors):
        read_sensors(world, int(rules.landmark))
        travel += world.tracked.read(0)
    return travel / rules.seconds


@func
def is_healthy(world: World, rules: Rules) -> bool:
    healthy = True
    if ti.static(world.has_sensors):
        healthy = rules.lowest_z < world.qpos[2] < rules.highest_z
    else:
        if ti.static(world.model.nq >= 3):
            z, angle = world.qpos[1], world.qpos[2]
            healthy = rules.lowest_z < z < rules.highest_z and rules.lowest_angle < angle < rules.highest_angle
        for place in range(2, world.model.nq + world.model.nv):
            if not rules.lowest_state < world.state[place] < rules.highest_state:
                healthy = False
    return healthy


@func
def contact_cost(world: World, rules: Rules) -> float:
    total = 0.0
    if ti.static(world.has_sensors):
        for place in range(6 * (world.model.nbody - 1)):
            total += clamp(world.cfrc_ext[place], rules.lowest_contact_force, rules.highest_contact_force) ** 2
    return clamp(rules.contact_cost_weight * total, rules.lowest_contact_cost, rules.highest_contact_cost)


@traced
def position_terms(world: World) -> list[float]:
    """Those that follow the step's terms, in the order of `term_rows`."""
    x, second = world.qpos[0], world.qpos[min(1, world.model.nq - 1)]
    values = [x, second, second - world.reference(1), ti.sqrt(x * x + second * second)]
    tendons = range(len(world.model.tendons) * world.has_sensors)
    return values + [strip[tendon] for strip in (world.tendon_length, world.tendon_velocity) for tendon in tendons]


@func
def start(world: World, rules: Rules, key: int) -> None:
    """The reference pose with noise. As in Gymnasium, a quaternion gets noise too, and is normalised in use."""
    for coordinate in range(world.model.nq):
        noise = 2 * _uniform(key, 3 * coordinate) - 1
        world.qpos[coordinate] = world.reference(coordinate) + rules.reset_noise_scale * noise
    for dof in range(world.model.nv):
        draw = _uniform(key, 3 * dof + 1)
        noise = 2 * draw - 1
        if rules.has_normal_velocity_noise != 0.0:
            noise = standard_normal(draw, _uniform(key, 3 * dof + 2))
        world.qvel[dof] = rules.reset_noise_scale * noise
    if ti.static(world.has_sensors):
        sense_idle(world)
        read_sensors(world, int(rules.landmark))


@func
def _uniform(key: int, counter: int) -> float:
    """Between 0 and 1, and never either."""
    return (random_below(key, counter, 1 << 23) + 0.5) / (1 << 23)


@func
def observe(world: World, table: Reals, observations: Floats) -> None:
    for column in range(observations.shape[1]):
        entry = Observed.at(table, world.tables.end + RULE_COUNT, column)
        observations[world.index, column] = ti.f32(clamp(world.state[int(entry.place)], entry.low, entry.high))
