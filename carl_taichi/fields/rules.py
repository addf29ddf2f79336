"""A match's mutators, as the kernels read them. They are state, so that each match can have its own, with gradients."""

from carl_taichi.constants import BALL_RANGE_PADDING, CONTACT_RANGE_SHARE
from carl_taichi.fields.schema import Flag, Integer, Lifetime, Real, Table, View
from carl_taichi.runtime.linalg import vec
from carl_taichi.runtime.tracing import Vec, traced

RULES = Table("rules", Lifetime.STATE, lambda n_cars: 1)


@traced
def ball_contact_range(radius: float) -> float:
    """A gap narrower than this is a contact."""
    return CONTACT_RANGE_SHARE * (radius + BALL_RANGE_PADDING)


class Rules(View):
    """Names and units are those of `Mutators`, but where a comment says otherwise."""

    tables = (RULES,)

    gravity_x = Real(RULES)
    gravity_y = Real(RULES)
    gravity_z = Real(RULES)
    ball_mass = Real(RULES)
    ball_radius = Real(RULES)
    ball_speed_retention = Real(RULES)  # what drag leaves in a tick
    ball_max_speed = Real(RULES)
    ball_world_friction = Real(RULES)
    ball_world_restitution = Real(RULES)
    ball_hit_extra_force_scale = Real(RULES)
    car_mass = Real(RULES)
    car_world_friction = Real(RULES)
    car_world_restitution = Real(RULES)
    jump_immediate_force = Real(RULES)
    jump_accel = Real(RULES)
    boost_accel_ground = Real(RULES)
    boost_accel_air = Real(RULES)
    boost_used_per_tick = Real(RULES)
    car_spawn_boost_amount = Real(RULES)
    boost_pad_cooldown_big = Integer(RULES)  # these four are in ticks
    boost_pad_cooldown_small = Integer(RULES)
    respawn_delay = Integer(RULES)
    bump_cooldown_time = Integer(RULES)
    bump_force_scale = Real(RULES)
    goal_base_threshold_y = Real(RULES)
    demo_mode = Integer(RULES)  # its place in DEMO_MODES
    enable_team_demos = Flag(RULES)
    enable_car_car_collision = Flag(RULES)
    enable_car_ball_collision = Flag(RULES)
    unlimited_flips = Flag(RULES)
    unlimited_double_jumps = Flag(RULES)

    @traced
    def gravity(self) -> Vec:
        return vec(self.gravity_x, self.gravity_y, self.gravity_z)
