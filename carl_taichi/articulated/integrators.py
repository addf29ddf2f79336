"""MuJoCo's two explicit integrators."""

from carl_taichi.articulated.constraints import list_contacts, list_limits
from carl_taichi.articulated.equations import Equations
from carl_taichi.articulated.rotations import normalized, product, quaternion_of
from carl_taichi.articulated.solver import solve
from carl_taichi.articulated.terms import cross, terms, vector
from carl_taichi.articulated.world import World
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import Vec, func, traced


@func
def advance(world: World, qpos: Vec, qvel: Vec, timesteps: int) -> tuple[Vec, Vec]:
    """Under `world.controls`."""
    acceleration = ti.Vector.zero(float, world.model.nv)  # each answer is the solver's next guess
    for _ in range(timesteps):
        if ti.static(world.model.integrator == "RK4"):
            qpos, qvel, acceleration = _runge_kutta(world, qpos, qvel, acceleration)
        else:
            qpos, qvel, acceleration = _euler(world, qpos, qvel, acceleration)
    return qpos, qvel


@func
def _accelerate(world: World, equations: Equations, qpos: Vec, guess: Vec) -> Vec:
    limit_rows = list_limits(world, equations)
    rows = list_contacts(world, equations, limit_rows)
    if ti.static(world.has_sensors):
        world.sensed_qpos.write(0, qpos)
        world.sensed_qvel.write(0, equations.qvel)
        world.contact_rows[0], world.contact_rows[1] = limit_rows, rows
    return solve(world, equations, rows, guess)


@func
def _euler(world: World, qpos: Vec, qvel: Vec, guess: Vec) -> tuple[Vec, Vec, Vec]:
    """Semi-implicit: the position moves with the new velocity."""
    equations = Equations(world, qpos, qvel)
    acceleration = _accelerate(world, equations, qpos, guess)
    velocity = qvel + world.model.timestep * _with_implicit_damping(world, equations, acceleration)
    return _moved(world, qpos, world.model.timestep * velocity), velocity, acceleration


@traced
def _with_implicit_damping(world: World, equations: Equations, acceleration: Vec) -> Vec:
    """The same forces, but with the joints' dampers acting on the velocity at the end of the timestep."""
    damping = world.model.timestep * world.model.by_dof("damping")
    if not damping.any() or "eulerdamp" in world.model.disabled:
        return acceleration
    return equations.mass.plus_diagonal(damping).solve(equations.mass.times(acceleration))


@func
def _runge_kutta(world: World, qpos: Vec, qvel: Vec, guess: Vec) -> tuple[Vec, Vec, Vec]:
    """The classical four stages. Each finds its own contacts, and the last moves by the weighted sum of all."""
    trial_qpos, trial_qvel, acceleration = qpos, qvel, guess
    travel = ti.Vector.zero(float, world.model.nv)  # from `qpos` to `trial_qpos`
    total_travel, next_qvel = travel, qvel
    for stage in range(4):
        equations = Equations(world, trial_qpos, trial_qvel)
        acceleration = _accelerate(world, equations, trial_qpos, acceleration)
        rate = _travel_rate(world, travel, trial_qvel)
        weight = world.model.timestep * (1 / 3 if 0 < stage < 3 else 1 / 6)
        total_travel += weight * rate
        next_qvel += weight * acceleration
        lead = world.model.timestep * (0.5 if stage < 2 else 1.0)
        travel = lead * rate if stage < 3 else total_travel
        trial_qpos = _moved(world, qpos, travel)
        trial_qvel = qvel + lead * acceleration
    return trial_qpos, next_qvel, acceleration


@traced
def _moved(world: World, qpos: Vec, travel: Vec) -> Vec:
    """A ball joint's travel is a rotation vector, in its body's axes."""
    coordinates, travels = terms(qpos), terms(travel)
    for joint in world.model.joints:
        own = coordinates[joint.coordinates]
        if joint.kind == "ball":
            own[:] = product(normalized(own), quaternion_of(travels[joint.dofs]))
        else:
            own += travels[joint.dofs]
    return vector(coordinates)


@traced
def _travel_rate(world: World, travel: Vec, qvel: Vec) -> Vec:
    """Munthe-Kaas's correction: a rotation vector grows at the spin only while the two are parallel."""
    rates, travels = terms(qvel), terms(travel)
    for joint in world.model.balls:
        twist = cross(travels[joint.dofs], rates[joint.dofs])
        rates[joint.dofs] += 0.5 * twist + (1 / 12) * cross(travels[joint.dofs], twist)
    return vector(rates)
