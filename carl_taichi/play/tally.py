"""The kernel that finds what each team did in a step: shots, saves and the rest. docs/insight.md defines them.

It reads states in their flat form, so it serves any engine, the trainer and the game's replays alike.
"""

from typing import TYPE_CHECKING, Any

import torch

from carl_taichi.constants import BALL_ON_ARENA, BALL_RADIUS, GRAVITY_Z
from carl_taichi.constants.handling import BOOST_PER_SECOND
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.fields.bodies import Ball, Event
from carl_taichi.fields.in_flat import InFlat, Teams
from carl_taichi.fields.match import Match
from carl_taichi.meshes.arena import Arena
from carl_taichi.meshes.soccar import GOAL_HALF_WIDTH
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import stock_kernel
from carl_taichi.runtime.linalg import dot, is_finite, norm, vec
from carl_taichi.runtime.tracing import Floats, Ints, Reals, Static, Vec, func, item
from carl_taichi.state.flat import FlatState
from carl_taichi.state.tensors import on_default_stream

SHOT_SECONDS = 3.0  # a ball that needs longer to reach the goal line is not on target yet
SHOT_ZONE_FROM = 0.5  # of the way from the centre line to the goal line; the game counts no shot much further out
SHOT_ENDS_AFTER_SECONDS = 0.5  # off target; a bounce or a scramble makes no second shot
FORESEEN_BOUNCES = 3
KICKOFF_SECONDS = 3.0  # after its first touch
AERIAL_FROM_UU = 400.0  # the ball's height, which a single jump does not reach
DOUBLE_COMMIT_WITHIN_UU = 500.0
SAME_EVENT_SECONDS = 0.5  # contact that goes on is one aerial touch, or one double commit
EMPTY_BELOW_BOOST = 1.0
NEVER = 1e9

# What a step adds for a team. Those from `car_seconds` on are summed over its cars, and weighted by the step's length.
COUNTS = (
    *"""goals shots saves own_goals kickoffs kickoffs_won aerial_touches flips flip_resets demolitions double_commits
    boost_collected seconds seconds_with_mates seconds_in_possession seconds_in_anyones_possession
    car_seconds speed boost empty_boost defensive_third middle_third attacking_third""".split(),
)
# What is kept for a team. Those before `touch_x` are seconds since, and then come where the ball was, and flags.
MEMORY = (
    *"""since_touch since_on_target since_aimed since_kickoff since_aerial since_commit
    touch_x touch_y has_shot awaits_kickoff episode_ticks""".split(),
)
CLOCKS = MEMORY.index("touch_x")
FIRST_THIRD = COUNTS.index("defensive_third")


class Tally:
    """Follows some games through their steps. `memory` is (MEMORY, games, teams)."""

    def __init__(self, games: int, n_blue: int, n_cars: int, arena: Arena, game_mode: str, device: Any) -> None:
        self.has_nets = game_mode not in GAME_MODES or GAME_MODES[game_mode].court == "soccar"
        self.memory = torch.full((len(MEMORY), games, 2), NEVER, dtype=torch.float32, device=device)
        self._boosts, self._n_blue = self.memory.new_zeros(games, n_cars), n_blue
        ends = (float(abs(part.vertices[:, 1]).max()) for part in arena.parts)
        end_y = arena.goal_centre[1] if self.has_nets else max([arena.goal_centre[1], *ends])
        self._pitch = self.memory.new_tensor([*arena.goal_centre, end_y / 3])  # and where the attacking third begins

    def counts(self, flat: FlatState, seconds: torch.Tensor) -> torch.Tensor:
        """(COUNTS, states, teams). `flat` has the games after each step in turn, and `seconds` each step's length."""
        counts = self.memory.new_zeros(len(COUNTS), len(flat.ints), 2)
        with on_default_stream(counts.device):
            arrays = self._pitch, seconds, flat.ints, flat.reals, self.memory, self._boosts, counts
            _count(_ONLY_FORM, self._n_blue, *arrays)
        return counts


class _Form(Static):
    """A stock kernel is found in the cache by its first argument."""

    identity = ()


_ONLY_FORM = _Form()


class _Named(Static):
    """A team's entries of an array, by name."""

    def __init__(self, names: tuple[str, ...], array: Floats, row: int, team: int) -> None:
        self.names, self.array, self.row, self.team = names, array, row, team

    def __getattr__(self, name: str) -> Any:
        if name not in self.names:
            raise AttributeError(name)
        return item(self.array, self.names.index(name), self.row, self.team)

    if TYPE_CHECKING:  # Taichi assigns to what `__getattr__` gives

        def __setattr__(self, name: str, value: Any) -> None: ...


@func
def _height_after(height: float, rise: float, seconds: float) -> float:
    """Of a ball that meets only the floor."""
    z, vz, left = ti.max(0.0, height - BALL_RADIUS), rise, seconds
    for _ in range(FORESEEN_BOUNCES):
        landing_speed = ti.sqrt(vz * vz - 2 * GRAVITY_Z * z)
        flight = (vz + landing_speed) / -GRAVITY_Z
        if flight < left:
            z, vz, left = 0.0, BALL_ON_ARENA[1] * landing_speed, left - flight
    return BALL_RADIUS + ti.max(0.0, z + vz * left + GRAVITY_Z / 2 * left * left)


@func
def _is_on_target(position: Vec, velocity: Vec, goal: Vec) -> bool:
    """At the goal on the positive side."""
    seconds = ti.max(0.0, goal.y - position.y) / ti.max(velocity.y, 1e-3)
    is_between_posts = abs(position.x + velocity.x * seconds - goal.x) < GOAL_HALF_WIDTH
    return seconds < SHOT_SECONDS and is_between_posts and _height_after(position.z, velocity.z, seconds) < 2 * goal.z


@func
def _count_cars(match: Match, own: _Named, counts: _Named, boosts: Floats, third: float, seconds: float) -> None:
    ball, touched, aerial, committed, present = Ball(match), False, False, 0, 0
    for nth in range(match.n_present):
        car = match.present_car(nth)
        if int(car.is_orange()) == own.team:
            present += 1
            counts.demolitions = counts.demolitions + (car.events & Event.DEMOLITION != 0)
            counts.flips = counts.flips + (car.events & Event.DODGE != 0)
            counts.flip_resets = counts.flip_resets + (car.events & Event.FLIP_RESET != 0)
            touches, to_ball = car.events & Event.TOUCH != 0, ball.position - car.position
            touched = touched or touches
            aerial = aerial or (touches and not car.on_ground and ball.position.z > AERIAL_FROM_UU)
            if not car.demoed:
                committed += touches or (norm(to_ball) < DOUBLE_COMMIT_WITHIN_UU and dot(to_ball, car.velocity) > 0)
                if car.boost > boosts[own.row, car.index]:
                    used = BOOST_PER_SECOND * seconds if car.is_boosting else 0.0
                    counts.boost_collected = counts.boost_collected + car.boost - boosts[own.row, car.index] + used
                counts.car_seconds = counts.car_seconds + seconds
                counts.speed = counts.speed + seconds * norm(car.velocity)
                counts.boost = counts.boost + seconds * car.boost
                counts.empty_boost = counts.empty_boost + seconds * (car.boost < EMPTY_BELOW_BOOST)
                ahead = car.position.y * (1 - 2 * own.team)
                place = FIRST_THIRD + int(ahead > -third) + int(ahead > third)
                counts.array[place, counts.row, own.team] = counts.array[place, counts.row, own.team] + seconds
            boosts[own.row, car.index] = NEVER if car.demoed else car.boost  # a respawn's boost is not collected
    counts.seconds, counts.seconds_with_mates = seconds, seconds * (present > 1)
    if touched:
        own.since_touch, own.touch_x, own.touch_y = 0.0, ball.position.x, ball.position.y
    if aerial:
        counts.aerial_touches, own.since_aerial = own.since_aerial > SAME_EVENT_SECONDS, 0.0
    if touched and committed > 1:
        counts.double_commits, own.since_commit = own.since_commit > SAME_EVENT_SECONDS, 0.0


@func
def _count_attack(match: Match, own: _Named, other: _Named, counts: _Named, theirs: _Named, goal: Vec) -> None:
    ball, side = Ball(match), 1 - 2 * own.team
    turn, scored = vec(side, side, 1), match.goal == side
    if scored or _is_on_target(ball.position * turn, ball.velocity * turn, goal):
        own.since_on_target = 0.0
        if own.since_aimed >= NEVER and own.since_touch <= other.since_touch and own.since_touch < NEVER:
            own.since_aimed = 0.0
        if own.since_aimed < NEVER and own.has_shot == 0 and ball.position.y * side > SHOT_ZONE_FROM * goal.y:
            counts.shots, own.has_shot = 1.0, 1.0
    elif own.since_on_target > SHOT_ENDS_AFTER_SECONDS:
        theirs.saves = own.has_shot != 0 and other.since_touch < own.since_aimed
        own.has_shot, own.since_aimed = 0.0, NEVER
    counts.goals, theirs.own_goals = scored, scored and own.since_aimed >= NEVER and other.since_touch < NEVER


@func
def _count_control(match: Match, own: _Named, other: _Named, counts: _Named, seconds: float) -> None:
    counts.seconds_in_possession = seconds * (own.since_touch < other.since_touch)
    counts.seconds_in_anyones_possession = seconds * (own.since_touch != other.since_touch)
    if own.awaits_kickoff != 0 and ti.min(own.since_touch, other.since_touch) == 0:
        own.awaits_kickoff, own.since_kickoff = 0.0, 0.0
    if own.since_kickoff < NEVER and (own.since_kickoff >= KICKOFF_SECONDS or match.goal != 0):
        ahead = Ball(match).position.y * (1 - 2 * own.team)
        counts.kickoffs, counts.kickoffs_won, own.since_kickoff = 1.0, 0.5 if ahead == 0 else ahead > 0, NEVER


@func
def _follow_episode(match: Match, own: _Named, boosts: Floats, seconds: float) -> None:
    """The clocks run on, or begin anew with an episode."""
    is_new, ball = match.episode_ticks <= own.episode_ticks, Ball(match)
    for clock in range(CLOCKS):
        own.array[clock, own.row, own.team] = NEVER if is_new else own.array[clock, own.row, own.team] + seconds
    if is_new:
        own.has_shot, own.awaits_kickoff = 0.0, ball.position.x == 0 and ball.position.y == 0
        for car in range(match.n_cars):
            boosts[own.row, car] = NEVER
    own.episode_ticks = NEVER if match.terminated or match.truncated else match.episode_ticks


@func
def _is_finite(match: Match) -> bool:
    total = 0.0
    for nth in range(match.n_present + 1):
        body = match.present_body(nth)
        total += (body.position + body.velocity).sum()
    return is_finite(total)


@stock_kernel
def _count(
    form: _Form,
    n_blue: int,
    pitch: Floats,
    seconds: Floats,
    ints: Ints,
    reals: Reals,
    memory: Floats,
    boosts: Floats,
    counts: Floats,
) -> None:
    for game in range(boosts.shape[0]):
        for step in range(seconds.shape[0]):
            row = step * boosts.shape[0] + game
            match = Match(InFlat(Teams(boosts.shape[1], n_blue), ints, reals, row))
            if _is_finite(match):
                for team in range(2):
                    _follow_episode(match, _Named(MEMORY, memory, game, team), boosts, seconds[step])
                for team in range(2):
                    own, added = _Named(MEMORY, memory, game, team), _Named(COUNTS, counts, row, team)
                    _count_cars(match, own, added, boosts, pitch[3], seconds[step])
                for team in range(2):  # once both teams' touches are known
                    own, other = _Named(MEMORY, memory, game, team), _Named(MEMORY, memory, game, 1 - team)
                    added, theirs = _Named(COUNTS, counts, row, team), _Named(COUNTS, counts, row, 1 - team)
                    _count_attack(match, own, other, added, theirs, vec(pitch[0], pitch[1], pitch[2]))
                    _count_control(match, own, other, added, seconds[step])
