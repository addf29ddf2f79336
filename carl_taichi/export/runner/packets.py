"""From RLBot's packets to the simulator's state. What a packet lacks is followed tick by tick, by the same rules."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from rlbot import flat

from carl_taichi.export.runner import constants as game
from carl_taichi.export.runner.constants import PHYS_DT

LONGEST_GAP_TICKS = 120  # what happened longer ago leaves no trace in a car
BOOST_PER_TICK = game.BOOST_PER_SECOND * PHYS_DT
PADS = np.array(game.BOOST_PAD_POSITIONS)
PAD_COOLDOWNS = np.where(np.arange(len(PADS)) < game.NUM_BIG_PADS, *game.PAD_COOLDOWN_SECONDS)
MISSING_PAD = flat.BoostPadState(is_active=True)  # on a map that has none


def _vector(vector: Any) -> tuple[float, float, float]:
    return vector.x, vector.y, vector.z


def _motion(physics: Any) -> dict[str, Any]:
    vectors = {"position": physics.location, "velocity": physics.velocity, "angular_velocity": physics.angular_velocity}
    return {name: _vector(vector) for name, vector in vectors.items()}


def _axes(rotation: Any) -> dict[str, Any]:
    pitch, yaw, roll = rotation.pitch, rotation.yaw, rotation.roll
    heading, level_right = np.array([[math.cos(yaw), math.sin(yaw), 0], [-math.sin(yaw), math.cos(yaw), 0]])
    forward = math.cos(pitch) * heading + (0, 0, math.sin(pitch))
    level_up = -math.sin(pitch) * heading + (0, 0, math.cos(pitch))
    return {
        "forward": forward,
        "right": math.cos(roll) * level_right - math.sin(roll) * level_up,
        "up": math.cos(roll) * level_up + math.sin(roll) * level_right,
    }


def _wheels_reach_the_floor(physics: Any) -> bool:
    """As the last tick began, which is when the simulator looks."""
    position, velocity, spin = map(np.array, _motion(physics).values())
    arms = np.array(game.WHEEL_REACH) @ list(_axes(physics.rotation).values())
    tips = position + arms - PHYS_DT * (velocity + np.cross(spin, arms))
    return bool((tips[:, 2] < 0).sum() >= game.WHEELS_FOR_GROUND)


class Car:
    """One player, as of the latest packet."""

    def __init__(self, info: Any) -> None:
        """With no earlier packet, a button that is down is taken to have been so for a while."""
        self.info, self.handbrake, self.air_ticks_since_jump = info, 0.0, 0
        self.jump_held_ticks = game.JUMP_LIFT_OFF_TICKS * info.last_input.jump
        self.boosting_ticks = game.BOOST_MIN_TICKS * (info.last_input.boost and info.boost > 0)

    def advance(self, info: Any, ticks: int, old_ticks: int) -> None:
        """Of the `ticks` since the last packet, the first `old_ticks` ran on that packet's input."""
        before, self.info, first_tick = self.info, info, 0
        if before.demolished_timeout > 0:  # a wreck keeps its flags, and comes back as new
            if info.demolished_timeout > 0:
                return
            self.handbrake, self.air_ticks_since_jump, self.jump_held_ticks, self.boosting_ticks = 0.0, 0, 0, 0
            first_tick = round(before.demolished_timeout / PHYS_DT)
        elif info.demolished_timeout > 0:  # it was a wreck for the last of these ticks
            ticks -= min(ticks, max(0, round((game.RESPAWN_SECONDS - info.demolished_timeout) / PHYS_DT)))
        # If a pad filled an empty tank within a gap, what has been burnt of its boost says when.
        pad_boost = min((boost for boost in game.PAD_BOOST if boost >= info.boost), default=0)
        refuelled = (
            ticks - round((pad_boost - info.boost) / BOOST_PER_TICK)
            if info.boost > before.boost and ticks > 1
            else ticks
        )
        tank = before.boost
        for tick in range(first_tick, ticks):
            held = (before if tick < old_ticks else info).last_input
            self.jump_held_ticks = self.jump_held_ticks + 1 if held.jump else 0
            ramp = game.POWERSLIDE_RISE if held.handbrake else -game.POWERSLIDE_FALL
            self.handbrake = min(max(self.handbrake + ramp * PHYS_DT, 0.0), 1.0)
            wanted = held.boost or 0 < self.boosting_ticks < game.BOOST_MIN_TICKS
            burns = wanted and (tank > 0 or tick >= refuelled)
            self.boosting_ticks = self.boosting_ticks + 1 if burns else 0
            tank -= burns * BOOST_PER_TICK

        jumping = info.air_state == flat.AirState.Jumping
        if jumping or not info.has_jumped or info.air_state == flat.AirState.OnGround:
            self.air_ticks_since_jump = 0
        elif info.dodge_timeout >= 0:
            self.air_ticks_since_jump = max(0, round((game.SECOND_JUMP_SECONDS - info.dodge_timeout) / PHYS_DT))
        elif info.has_dodged or info.has_double_jumped:
            self.air_ticks_since_jump += ticks
        else:  # the time for a second jump has run out
            self.air_ticks_since_jump = max(self.air_ticks_since_jump + ticks, game.SECOND_JUMP_TICKS)

    def values(self) -> dict[str, Any]:
        """Under the state's names, without their `car_`."""
        info, jumping = self.info, self.info.air_state == flat.AirState.Jumping
        flip_ticks = round(info.dodge_elapsed / PHYS_DT) if info.has_dodged else 0
        spent = info.has_dodged or info.has_double_jumped or self.air_ticks_since_jump >= game.SECOND_JUMP_TICKS
        # A packet does not say whether a jumping car's wheels still touch. Off the floor, this can only go by the time.
        just_jumped = self.jump_held_ticks < game.JUMP_LIFT_OFF_TICKS
        lifting_off = jumping and (just_jumped or _wheels_reach_the_floor(info.physics))
        return {
            **_motion(info.physics),
            **_axes(info.physics.rotation),
            "present": True,
            "boost": info.boost,
            "controls": [float(getattr(info.last_input, name)) for name in game.CONTROLS],
            "handbrake": self.handbrake,
            "on_ground": info.air_state == flat.AirState.OnGround or lifting_off,
            "demoed": info.demolished_timeout > 0,
            "respawn_timer": max(0.0, info.demolished_timeout),
            "is_boosting": self.boosting_ticks > 0,
            "boosting_time": self.boosting_ticks * PHYS_DT,
            "is_supersonic": info.is_supersonic,
            "is_holding_jump": self.jump_held_ticks > 0,
            "is_jumping": jumping,
            "has_jumped": info.has_jumped,
            "has_double_jumped": info.has_double_jumped,
            "has_flipped": info.has_dodged,
            "is_flipping": info.has_dodged and flip_ticks <= game.FLIP_TICKS,
            "flip_time": flip_ticks * PHYS_DT,
            "has_flip_or_jump": not spent,
            "air_time_since_jump": self.air_ticks_since_jump * PHYS_DT,
        }


class Tracker:
    """Give `update` each packet of a stretch of play. It copes with missed ones."""

    def __init__(self, field_info: Any, action_delay: int) -> None:
        places = np.array([_vector(pad.location) for pad in field_info.boost_pads] or PADS[list(game.PADS_BY_Y)])
        self._their_pads = np.linalg.norm(PADS[:, None] - places, axis=-1).argmin(axis=1).tolist()
        self._action_delay = action_delay
        self._cars: dict[tuple[int, int], Car] = {}
        self._packet: Any = None

    def update(self, packet: Any, *, paused: bool = False) -> None:
        gap = 0 if self._packet is None or paused else packet.match_info.frame_num - self._packet.match_info.frame_num
        ticks = min(max(gap, 0), LONGEST_GAP_TICKS)
        known, self._cars, self._packet = self._cars, {}, packet
        for index, info in enumerate(packet.players):
            car = self._cars[index, info.player_id] = known.get((index, info.player_id)) or Car(info)
            car.advance(info, ticks, old_ticks=min(self._action_delay, max(0, ticks - 1)))

    def state(self, index: int, team_size: int) -> tuple[Any, int]:
        """The match as `team_size` a side, blue first, and the place in it of the packet's player `index`.

        A larger team shows that player and the cars nearest to the ball. A smaller one is filled with absent cars.
        """
        ball, cars = _motion(self._packet.balls[0].physics), list(self._cars.values())
        values = [car.values() for car in cars]
        distances = [math.dist(each["position"], ball["position"]) for each in values]
        nearest = sorted(range(len(cars)), key=lambda car: (car != index, values[car]["demoed"], distances[car]))
        seats: list[int | None] = []
        for team in (0, 1):
            shown = sorted([car for car in nearest if cars[car].info.team == team][:team_size])
            seats += [*shown, *[None] * (team_size - len(shown))]
        absent = {name: np.zeros_like(value) for name, value in values[index].items()} | {"demoed": True}
        rows = [absent if car is None else values[car] for car in seats]

        their_pads = list(self._packet.boost_pads)
        pads = [their_pads[pad] if pad < len(their_pads) else MISSING_PAD for pad in self._their_pads]
        active = np.array([pad.is_active for pad in pads])
        named = {
            **{f"ball_{name}": np.array(value) for name, value in ball.items()},
            **{f"car_{name}": np.array([row[name] for row in rows]) for name in absent},
            "boost_pad_active": active,
            "boost_pad_timer": ~active * np.maximum(PAD_COOLDOWNS - [pad.timer for pad in pads], PHYS_DT),
            "boost_pad_positions": PADS,
            "team_sign": np.repeat([1.0, -1.0], team_size),
        }
        state = {name: value if value.dtype == bool else value.astype(np.float32) for name, value in named.items()}
        return SimpleNamespace(**state), seats.index(index)
