"""What belongs to a match as a whole: score, pads and the episode's clocks."""

from typing import Any

from carl_taichi import constants
from carl_taichi.constants.modes import SEEKER_FIRST_SPEED
from carl_taichi.fields.bodies import BODY, CAR, NONE, Body, Car
from carl_taichi.fields.schema import Flag, Integer, Lifetime, Real, Table, Vector, View
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.rng import random_below
from carl_taichi.runtime.tracing import Static, bind, traced

MATCH = Table("match", Lifetime.STATE, lambda n_cars: 1)
LASTING = Table("lasting", Lifetime.STATE, MATCH.rows)  # untouched by a kickoff
TEAMS = Table("teams", Lifetime.STATE, MATCH.rows)  # likewise, and by a step
MATCH_WORK = Table("match_work", Lifetime.WORK, MATCH.rows)
PAD = Table("pad", Lifetime.STATE, lambda n_cars: constants.NUM_BOOST_PADS)
PAD_PLACE = Table("pad_place", Lifetime.SCENE, PAD.rows)
PAD_MAP_SIDE = 64  # squares along x and along y
PAD_MAP = Table("pad_map", Lifetime.SCENE, lambda n_cars: PAD_MAP_SIDE**2)


class Teams(Static):
    """Room for `n_cars` cars, of which each team's first ones are present. A car's index is its place in that room."""

    n_cars: Any
    n_blue: Any
    blue_absent: Any
    orange_absent: Any

    @property
    def blue_present(self) -> int:
        return self.n_blue - self.blue_absent

    @property
    def n_present(self) -> int:
        return self.n_cars - self.blue_absent - self.orange_absent

    @traced
    def is_present(self, car: int) -> bool:
        return car < ti.select(car < self.n_blue, self.blue_present, self.n_cars - self.orange_absent)

    @traced
    def present_row(self, table: Table, nth: int) -> int:
        """The nth of a table's rows, counting none that belongs to an absent car."""
        if not (per_car := table.rows(1) - table.rows(0)):
            return nth
        nth = bind(nth)
        skipped = ti.select(nth < per_car * self.blue_present, 0, self.blue_absent)
        if table.rows(0):  # the ball's comes last
            skipped = skipped + ti.select(nth < per_car * self.n_present, 0, self.orange_absent)
        return nth + per_car * skipped


class Match(View, Teams):
    """A step holds only the present cars, so a tick's loops go through `present_car`.

    An absent car counts as demolished, and never respawns.
    """

    tables = (MATCH, LASTING, TEAMS, MATCH_WORK)

    blue_score = Integer(MATCH)
    orange_score = Integer(MATCH)
    ball_in_goal = Flag(MATCH)
    goal = Integer(MATCH)  # in the last step: 1 for blue, -1 for orange
    last_toucher = Integer(MATCH, NONE)
    pose_was_set = Flag(MATCH)  # so `on_ground` is out of date
    seeker_side = Integer(MATCH)  # the sign of y of the goal that a Heatseeker ball makes for, or 0
    seeker_speed = Real(MATCH, SEEKER_FIRST_SPEED)
    seeker_ticks = Integer(MATCH)  # since that speed last rose
    episode_ticks = Integer(MATCH)
    episode_steps = Integer(MATCH)
    ticks_since_touch = Integer(MATCH)
    overtime = Flag(MATCH)
    terminated = Flag(MATCH)
    truncated = Flag(MATCH)

    random_key = Integer(LASTING)
    random_draws = Integer(LASTING)
    dropped_contacts = Integer(LASTING)
    faults = Integer(LASTING)  # episodes that ended non-finite, or with a body outside the arena

    blue_absent = Integer(TEAMS)
    orange_absent = Integer(TEAMS)

    step_ticks = Integer(MATCH_WORK)  # run so far in this step
    contact_count = Integer(MATCH_WORK)
    unsettled = Flag(MATCH_WORK)  # the solver's last sweep changed something
    ball_near_cars = Flag(MATCH_WORK)
    ball_planes = Integer(MATCH_WORK)  # a bit for each that the ball touches
    ball_point_count = Integer(MATCH_WORK)  # on the arena
    seeker_meets_wall = Flag(MATCH_WORK)
    ball_normals = Vector(MATCH_WORK)  # the sum over those points
    first_ball_contact = Integer(MATCH_WORK)  # the ball's come last in the list
    ball_on_lone_plane = Flag(MATCH_WORK)  # it meets one plane and nothing else, and that contact is not listed
    ball_plane_normal = Vector(MATCH_WORK)  # summed over `ball_planes`
    ball_plane_offset = Real(MATCH_WORK)

    @property
    def n_cars(self) -> int:
        return self.storage.n_cars

    @property
    def n_blue(self) -> int:
        return self.storage.n_blue

    @traced
    def present_car(self, nth: int) -> Car:
        """For `nth` below `n_present`."""
        return Car(self, self.present_row(CAR, nth))

    @traced
    def present_body(self, nth: int) -> Body:
        """The present cars, and then the ball."""
        return Body(self, self.present_row(BODY, nth))

    @traced
    def draw(self, limit: int) -> int:
        """A random whole number below `limit`."""
        number = bind(random_below(self.random_key, self.random_draws, limit))
        self.random_draws = self.random_draws + 1
        return number


class Pad(View):
    tables = (PAD, PAD_PLACE)

    cooldown_ticks = Integer(PAD)  # from the start of the step, so that a tick need not visit every pad

    position = Vector(PAD_PLACE)
    is_big = Flag(PAD_PLACE)
    opposite = Integer(PAD_PLACE)  # the pad that an orange car sees in this one's place
    opposite_position = Vector(PAD_PLACE)
    nth_by_y = Integer(PAD_PLACE)  # the pad in this one's place when all are sorted by y and then x, as in RLGym


class PadSquare(View):
    tables = (PAD_MAP,)

    # The range of pads that a car in this square could be on: in soccar, one or none.
    first_pad = Integer(PAD_MAP)
    end_pad = Integer(PAD_MAP)
