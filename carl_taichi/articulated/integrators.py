"""MuJoCo's two explicit integrators."""

import numpy as np

from carl_taichi.articulated.constraints import list_contacts, list_limits
from carl_taichi.articulated.equations import Equations
from carl_taichi.articulated.solver import solve
from carl_taichi.articulated.world import World
from carl_taichi.core.backend import ti
from carl_taichi.core.tracing import Vec, func, traced


@func
def advance(world: World, qpos: Vec, qvel: Vec, motor_forces: Vec, timesteps: int) -> tuple[Vec, Vec]:
    acceleration = ti.Vector.zero(float, world.size)  # each answer is the solver's next guess
    for _ in range(timesteps):
        if ti.static(world.model.integrator == "RK4"):
            qpos, qvel, acceleration = _runge_kutta(world, qpos, qvel, motor_forces, acceleration)
        else:
            qpos, qvel, acceleration = _euler(world, qpos, qvel, motor_forces, acceleration)
    return qpos, qvel


@func
def _accelerate(world: World, equations: Equations, motor_forces: Vec, guess: Vec) -> Vec:
    rows = list_contacts(world, equations, list_limits(world, equations))
    return solve(world, equations, equations.forces + motor_forces, rows, guess)


@func
def _euler(world: World, qpos: Vec, qvel: Vec, motor_forces: Vec, guess: Vec) -> tuple[Vec, Vec, Vec]:
    """The position moves with the new velocity."""
    equations = Equations(world, qpos, qvel)
    acceleration = _accelerate(world, equations, motor_forces, guess)
    velocity = qvel + world.model.timestep * _with_implicit_damping(world, equations, acceleration)
    return qpos + world.model.timestep * velocity, velocity, acceleration


@traced
def _with_implicit_damping(world: World, equations: Equations, acceleration: Vec) -> Vec:
    """The same forces, but with the dampers acting on the velocity at the end of the timestep."""
    damping = world.model.timestep * np.array([joint.damping for joint in world.model.joints])
    if not damping.any():
        return acceleration
    return equations.mass.plus_diagonal(damping).solve(equations.mass.times(acceleration))


@func
def _runge_kutta(world: World, qpos: Vec, qvel: Vec, motor_forces: Vec, guess: Vec) -> tuple[Vec, Vec, Vec]:
    """The classical four stages. Each finds its own contacts."""
    trial_qpos, trial_qvel, next_qpos, next_qvel, acceleration = qpos, qvel, qpos, qvel, guess
    for stage in range(4):
        equations = Equations(world, trial_qpos, trial_qvel)
        acceleration = _accelerate(world, equations, motor_forces, acceleration)
        weight = world.model.timestep * (1 / 3 if 0 < stage < 3 else 1 / 6)
        next_qpos += weight * trial_qvel
        next_qvel += weight * acceleration
        lead = world.model.timestep * (0.5 if stage < 2 else 1.0)
        trial_qpos = qpos + lead * trial_qvel
        trial_qvel = qvel + lead * acceleration
    return next_qpos, next_qvel, acceleration
