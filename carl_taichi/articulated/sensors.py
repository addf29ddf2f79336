"""What Ant and Humanoid observe beyond their state, under the names of MuJoCo's `mjData`.

`cinert`, `cvel` and `cfrc_ext` are each body's inertia, its motion and the wrench of its contacts, about the centre
of mass of its whole tree. As in MuJoCo, the readings after a step are of the last state that the integrator tried,
which is a little short of the one that it arrived at.
"""

import numpy as np

from carl_taichi.articulated.attributes import Array
from carl_taichi.articulated.equations import controls_of
from carl_taichi.articulated.forces import actuator_forces, measure
from carl_taichi.articulated.model import Body
from carl_taichi.articulated.terms import cross, plain, terms, vector
from carl_taichi.articulated.tree import SHIFT, SPIN, Pose
from carl_taichi.articulated.world import World
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import func, traced

CENTRE_OF_MASS = 0  # among the landmarks, where each other row is the origin of the body with that index
_TENSOR_ORDER = (0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)


@func
def sense_idle(world: World) -> None:
    """Makes the next reading one of the state itself, with no controls and no contacts."""
    for coordinate in range(world.model.nq):
        world.sensed_qpos[coordinate] = world.qpos[coordinate]
    for dof in range(world.model.nv):
        world.sensed_qvel[dof] = world.qvel[dof]
    for actuator in range(world.model.nu):
        world.controls[actuator] = 0.0
    world.contact_rows[0], world.contact_rows[1] = 0.0, 0.0


@func
def read_sensors(world: World, landmark: int) -> None:
    """`tracked` is the landmark's x and y, less the first two coordinates, so that it is small however far they go."""
    _sum_contacts(world)
    _read_bodies(world)
    world.tracked.write(0, world.landmarks.read(landmark))


@func
def _sum_contacts(world: World) -> None:
    for place in range(6 * world.model.nbody):
        world.body_wrenches[place] = 0.0
    for row in range(int(world.contact_rows[0]), int(world.contact_rows[1])):
        pair = world.pair(int(world.row_pairs[row]))
        force = -world.weights[row] * ti.min(world.slacks[row] + world.slopes[row], 0.0)
        for side in range(2):
            body = int(pair.second_body if side else pair.first_body)
            wrench = (2 * side - 1) * force * world.row_wrenches.read(row)
            world.body_wrenches.write(body, world.body_wrenches.read(body) + wrench)


@traced
def _read_bodies(world: World) -> None:
    model, qvel = world.model, terms(world.sensed_qvel.read(0))
    pose = Pose(model, terms(world.sensed_qpos.read(0)))
    world.qfrc_actuator.write(0, vector(actuator_forces(pose, qvel, controls_of(world))))
    for index, tendon in enumerate(model.tendons):
        extent, gradient = measure(pose, tendon)
        world.tendon_length[index], world.tendon_velocity[index] = plain(extent), plain(gradient @ qvel)

    bodies, (velocities, _) = model.bodies[1:], pose.velocities(qvel)
    centres = {body: pose.point(body.link, body.inertia.centre) for body in bodies}

    def centre_of(some: list[Body]) -> Array:
        masses = np.array([body.inertia.mass for body in some])
        return masses / masses.sum() @ np.array([centres[body] for body in some]) if masses.any() else centres[some[0]]

    trees = {root: centre_of([body for body in bodies if body.root == root]) for root in {b.root: 0 for b in bodies}}
    lag = pose.origin[:2] - terms(world.qpos.read(0))[:2]
    whole = centre_of(bodies) if len(trees) > 1 else trees[1]
    world.landmarks.write(CENTRE_OF_MASS, vector(lag + whole[:2]))
    for row, body in enumerate(bodies):
        about, motion, wrench = trees[body.root], velocities[body.link], terms(world.body_wrenches.read(row + 1))
        inertia = pose.inertia(body.link, body.inertia, about)
        world.landmarks.write(row + 1, vector(lag + pose.point(body.link, body.origin)[:2]))
        world.cinert.write(row, vector([*inertia.tensor[_TENSOR_ORDER], *inertia.moment, inertia.mass]))
        world.cvel.write(row, vector([*motion[SPIN], *(motion[SHIFT] + cross(motion[SPIN], about))]))
        world.cfrc_ext.write(row, vector([*(wrench[SPIN] - cross(about, wrench[SHIFT])), *wrench[SHIFT]]))
