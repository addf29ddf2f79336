"""The ball, the cars and their wheels. Vectors are in world axes, and an arm starts at a body's origin.

Cars are bodies 0 to n - 1, blue first, and the ball is body n.
"""

from typing import ClassVar

from carl_taichi.fields.schema import Flag, Integer, Lifetime, Quaternion, Real, Storage, Table, Vector, Vector2, View
from carl_taichi.runtime.linalg import Axes, cross, dot, vec
from carl_taichi.runtime.tracing import Vec, bind, components, traced

WHEELS_PER_CAR = 4  # front right, front left, rear right, rear left
ALL_WHEELS = (1 << WHEELS_PER_CAR) - 1
NONE = -1  # in place of the index of a body, a pad or a contact

BODY = Table("body", Lifetime.STATE, lambda n_cars: n_cars + 1)
BODY_WORK = Table("body_work", Lifetime.WORK, BODY.rows)
CAR = Table("car", Lifetime.STATE, lambda n_cars: n_cars)
CAR_CONTROLS = Table("control", Lifetime.STATE, CAR.rows)
CAR_EVENTS = Table("step", Lifetime.STATE, CAR.rows)
CAR_WORK = Table("car_work", Lifetime.WORK, CAR.rows)
CAR_SHAPE = Table("car_shape", Lifetime.SCENE, CAR.rows)
WHEEL = Table("wheel", Lifetime.STATE, lambda n_cars: WHEELS_PER_CAR * n_cars)
WHEEL_WORK = Table("wheel_work", Lifetime.WORK, WHEEL.rows)
WHEEL_SHAPE = Table("wheel_shape", Lifetime.SCENE, WHEEL.rows)


class Event:
    """The bits of `Car.events`."""

    TOUCH, BUMP, BUMPED, DEMOLITION, DEMOLISHED, PICKUP, JUMP, DOUBLE_JUMP, DODGE, FLIP_RESET = (
        1 << bit for bit in range(10)
    )


class Surface:
    """What a wheel stands on. Each is a bit, so that a car can gather its wheels'."""

    NOTHING, ARENA, BALL, CAR = 0, 1, 2, 4


class Body(View):
    tables: ClassVar[tuple[Table, ...]] = (BODY, BODY_WORK)

    position = Vector(BODY)  # uu
    velocity = Vector(BODY)  # uu/s
    spin = Vector(BODY)  # rad/s

    moves = Flag(BODY_WORK)  # in this tick: not a demolished car, nor a sleeping ball
    inverse_mass = Real(BODY_WORK)
    inverse_inertia_diagonal = Vector(BODY_WORK)
    inverse_inertia_across = Vector(BODY_WORK)  # the symmetric tensor's yz, zx and xy
    acceleration = Vector(BODY_WORK)  # gathered for the solver; contacts are judged without it
    spin_acceleration = Vector(BODY_WORK)
    kick = Vector(BODY_WORK)  # velocity added once the body has moved
    solved_velocity = Vector(BODY_WORK)
    solved_spin = Vector(BODY_WORK)
    push_velocity = Vector(BODY_WORK)  # out of penetration: it moves the body, and is then dropped
    push_spin = Vector(BODY_WORK)
    cell = Integer(BODY_WORK)  # of the grid
    cell_list = Integer(BODY_WORK)  # where that cell's is
    entry_count = Integer(BODY_WORK)

    @traced
    def velocity_at(self, arm: Vec) -> Vec:
        return self.velocity + cross(self.spin, arm)

    @traced
    def spin_from(self, moment: Vec) -> Vec:
        """The change of spin that an angular impulse causes."""
        x, y, z = components(moment)
        xx, yy, zz = components(self.inverse_inertia_diagonal)
        yz, zx, xy = components(self.inverse_inertia_across)
        return vec(xx * x + xy * y + zx * z, xy * x + yy * y + yz * z, zx * x + yz * y + zz * z)

    @traced
    def inverse_effective_mass(self, arm: Vec, direction: Vec) -> float:
        """The speed that a point gains along a direction from a unit impulse along it."""
        moment = bind(cross(arm, direction))
        return self.inverse_mass + dot(moment, self.spin_from(moment))


class Ball(Body):
    def __init__(self, within: View | Storage, index: int = 0) -> None:
        super().__init__(within, (within.storage if isinstance(within, View) else within).n_cars)


class Car(Body):
    tables = (*Body.tables, CAR, CAR_CONTROLS, CAR_EVENTS, CAR_WORK, CAR_SHAPE)

    rotation = Quaternion(CAR, (0, 0, 0, 1))  # x, y, z, w
    boost = Real(CAR)
    handbrake = Real(CAR)  # the powerslide's ramp, 0 to 1
    # These three act a tick after the controls that set them.
    steer_angle = Real(CAR)  # rad
    engine_force = Real(CAR)
    brake_force = Real(CAR)
    flip_axis = Vector2(CAR)  # along the car's forward and right
    auto_flip_timer = Real(CAR)  # s
    auto_flip_direction = Real(CAR)
    world_contact_normal = Vector(CAR)
    has_world_contact = Flag(CAR)  # of the chassis, in the last tick
    on_ground = Flag(CAR, True)
    wheel_contacts = Integer(CAR, ALL_WHEELS)  # a bit for each wheel whose ray hit something in the last tick
    wheels_on_arena = Flag(CAR, True)  # some of those hit the arena, and not a body
    is_boosting = Flag(CAR)
    boosting_ticks = Integer(CAR)
    ticks_since_boost = Integer(CAR)  # in Dropshot, counted until the tank starts to refill
    is_supersonic = Flag(CAR)
    supersonic_ticks = Integer(CAR)
    supersonic_grace_ticks = Integer(CAR)  # used up, of those for which a lower speed will do
    is_holding_jump = Flag(CAR)
    is_jumping = Flag(CAR)
    has_jumped = Flag(CAR)
    jump_ticks = Integer(CAR)
    air_ticks = Integer(CAR)
    air_ticks_since_jump = Integer(CAR)
    has_double_jumped = Flag(CAR)
    has_flipped = Flag(CAR)
    is_flipping = Flag(CAR)
    flip_ticks = Integer(CAR)
    is_auto_flipping = Flag(CAR)
    demoed = Flag(CAR)
    respawn_ticks = Integer(CAR)
    hit_cooldown_ticks = Integer(CAR)
    bump_cooldown_ticks = Integer(CAR)
    bump_victim = Integer(CAR, NONE)
    held_pad = Integer(CAR, NONE)

    throttle = Real(CAR_CONTROLS)
    steer = Real(CAR_CONTROLS)
    pitch = Real(CAR_CONTROLS)
    yaw = Real(CAR_CONTROLS)
    roll = Real(CAR_CONTROLS)
    jump_button = Flag(CAR_CONTROLS)
    boost_button = Flag(CAR_CONTROLS)
    handbrake_button = Flag(CAR_CONTROLS)

    events = Integer(CAR_EVENTS)  # gathered over a step

    forward = Vector(CAR_WORK)
    right = Vector(CAR_WORK)
    up = Vector(CAR_WORK)
    box_centre = Vector(CAR_WORK)
    force_scale = Real(CAR_WORK)  # its mass over the default one
    forward_speed = Real(CAR_WORK)  # as the tick began
    own_velocity = Vector(CAR_WORK)  # in the car's axes, as are the next two and all that its wheels work out
    own_spin = Vector(CAR_WORK)
    steered_axle = Vector2(CAR_WORK)
    drive_throttle = Real(CAR_WORK)  # boosting forces it to 1
    wheels_down = Integer(CAR_WORK)
    surfaces = Integer(CAR_WORK)  # under the wheels
    sticks = Flag(CAR_WORK)  # to the arena
    wheel_normals = Vector(CAR_WORK)  # their sum
    wheel_impulse = Vector(CAR_WORK)
    wheel_moment = Vector(CAR_WORK)
    world_contact = Integer(CAR_WORK)  # the contact that gives `world_contact_normal`
    # The broad phase's findings
    near_bodies = Integer(CAR_WORK)  # a bit for each
    hull_x = Integer(CAR_WORK)  # the words of the world-aligned box round its hull, as in `PackedBox`
    hull_y = Integer(CAR_WORK)
    hull_z = Integer(CAR_WORK)
    near_planes = Integer(CAR_WORK)  # how many
    plane_distance = Real(CAR_WORK)  # of the nearest
    plane_normal = Vector(CAR_WORK)
    plane_offset = Real(CAR_WORK)
    may_touch_planes = Flag(CAR_WORK)
    pad_square = Integer(CAR_WORK)  # on the pad map, after the move
    first_pad = Integer(CAR_WORK)  # that square's
    end_pad = Integer(CAR_WORK)

    box_offset = Vector(CAR_SHAPE)  # in the car's axes
    half_size = Vector(CAR_SHAPE)
    margin = Real(CAR_SHAPE)
    box_radius = Real(CAR_SHAPE)
    reach = Real(CAR_SHAPE)  # from the box's centre to the furthest contact or wheel ray
    ray_depth = Real(CAR_SHAPE)  # of the longest ray, below the box's centre
    contact_range = Real(CAR_SHAPE)
    own_inverse_inertia = Vector(CAR_SHAPE)  # about the car's axes, at the default mass

    @traced
    def axes(self) -> Axes:
        return Axes(self.forward, self.right, self.up)

    @traced
    def core(self) -> Vec:
        return self.half_size - self.margin

    @traced
    def hull(self) -> tuple[Vec, Vec]:
        """The centre and the half-size of the box round the chassis and the wheels' rays."""
        sag = bind(0.5 * (self.ray_depth - self.half_size.z))
        return bind(self.box_centre - sag * self.up), bind(self.half_size + vec(0, 0, sag))

    @traced
    def is_orange(self) -> bool:
        return self.index >= self.storage.n_blue

    @traced
    def wheel(self, corner: int) -> "Wheel":
        wheel = Wheel(self, self.index * WHEELS_PER_CAR + corner)
        wheel.owner = self
        return wheel


class Wheel(View):
    tables = (WHEEL, WHEEL_WORK, WHEEL_SHAPE)
    owner: Car | None = None

    side_grip = Real(WHEEL)  # both grips act a tick late, and keep their values through a flight
    roll_grip = Real(WHEEL)
    push_back = Real(WHEEL)  # the bump stop's impulse

    surface = Integer(WHEEL_WORK)
    target = Integer(WHEEL_WORK)  # the body that the ray hit
    feature = Integer(WHEEL_WORK)  # on the ball: the point whose tangent plane it hit
    ray_distance = Real(WHEEL_WORK)  # for detection only
    face_normal = Vector(WHEEL_WORK)  # these two are the plane of that face, so that SIMD need not gather it
    face_offset = Real(WHEEL_WORK)
    normal = Vector(WHEEL_WORK)
    drop = Real(WHEEL_WORK)  # from the mount to the surface
    ground = Vector(WHEEL_WORK)  # of a body underneath: its speeds across and along the tyre, and its 1/mass across
    support = Real(WHEEL_WORK)  # the impulse of the spring and the bump stop

    mount = Vector(WHEEL_SHAPE)  # in the car's axes, from its origin
    radius = Real(WHEEL_SHAPE)
    neutral_length = Real(WHEEL_SHAPE)
    ray_length = Real(WHEEL_SHAPE)
    suspension_scale = Real(WHEEL_SHAPE)

    @traced
    def car(self) -> Car:
        return self.owner or Car(self, self.index >> 2)

    @traced
    def arm(self) -> Vec:
        x, y, z = components(self.mount)
        return bind(vec(x, y, z - self.drop))

    @traced
    def is_front(self) -> bool:
        return self.index & 2 == 0
