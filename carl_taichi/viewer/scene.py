"""Composes the picture of a match at one time."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from carl_taichi.config.constants import CAR_MAX_SPEED, KICKOFF_Z
from carl_taichi.meshes.arena import Arena
from carl_taichi.viewer import cameras, effects, models
from carl_taichi.viewer.hud import Hud, team_colour
from carl_taichi.viewer.lens import Lens
from carl_taichi.viewer.options import DEFAULT_SIZE
from carl_taichi.viewer.palette import BLUE, ORANGE, WHITE, Colour, colour_of_half, mix
from carl_taichi.viewer.shapes import NO_TRIANGLES, Array, rotation_matrices
from carl_taichi.viewer.stadium import RIM_Z, Stadium
from carl_taichi.viewer.track import GOAL_HOLD_SECONDS, Instant, Track

if TYPE_CHECKING:
    from carl_taichi.viewer.overlay import Overlay

STEER_ANGLE = 0.45  # rad, as drawn at full lock
DEMOLITION_SECONDS, CAR_TRAIL_SECONDS, BALL_TRAIL_SECONDS = 1.0, 0.45, 0.5
SMALLEST_HUD_SCALE = 0.78  # below this the small letters could not be read


@dataclass
class View:
    """How a match is looked at."""

    camera: str = "broadcast"
    car: int = 0
    overlay: bool = False
    orbit: cameras.Orbit = field(default_factory=cameras.Orbit)

    @property
    def followed(self) -> int | None:
        return self.car if self.camera in ("chase", "ball") else None

    def lens(self, track: Track, now: Instant, size: tuple[int, int]) -> Lens:
        if self.followed is not None:
            return (cameras.chase if self.camera == "chase" else cameras.ball_cam)(track, now, self.car, size)
        return self.orbit.lens(size) if self.camera == "orbit" else cameras.broadcast(track, now, size)


@dataclass(frozen=True)
class Picture:
    """Three layers, from back to front. Only the bodies are tested for depth, and can be seen through."""

    lens: Lens
    backdrop: Array  # in pixels
    bodies: Array  # as the lens sees them
    hud: Hud


class Scene:
    def __init__(self, arena: Arena) -> None:
        self._arena, self._stadium, self._pads = arena, Stadium(arena), effects.Pads(arena.layout)
        self._overlay: Overlay | None = None

    def picture(self, track: Track, time: float, view: View, size: tuple[int, int], oversampling: int = 1) -> Picture:
        """`size` includes the oversampling."""
        now = track.at(time)
        lens = view.lens(track, now, size)
        scale = max(min(size[0] / DEFAULT_SIZE[0], size[1] / DEFAULT_SIZE[1]), SMALLEST_HUD_SCALE * oversampling)
        line_width = max(1.0, scale)
        radius = float(now["ball_radius"])
        backdrop = [
            self._stadium.backdrop(lens, line_width),
            lens.triangles(self._pads.plates(now["boost_pad_active"])),
            lens.lines(effects.ball_marker(now["ball_position"], radius), 1.5 * line_width),
        ]
        solids = [
            models.placed(models.ball_model(radius), now["ball_position"], rotation_matrices(now["ball_rotation"]))
        ]
        solids += [_car(track, now, car) for car in np.flatnonzero(~now["car_demoed"]).tolist()]
        bodies = [
            models.lit(np.concatenate(solids), lens),
            *_lights_and_shadows(track, now, lens),
            self._pads.orbs(now["boost_pad_active"], lens),
            *_explosions(track, now, lens),
        ]
        hud = Hud(
            size, scale, lens.lines(self._overlay_lines(track, now), line_width) if view.overlay else NO_TRIANGLES
        )
        hud.name_tags(track, now, lens, view.followed)
        hud.cards(track, now, view.followed)
        hud.scoreboard(track, now)
        for frame in track.recent("goal", time, GOAL_HOLD_SECONDS)[-1:]:
            hud.banner("goal!", _scorer_colour(track, frame))
        return Picture(lens, np.concatenate(backdrop), lens.seen(np.concatenate(bodies)), hud)

    def _overlay_lines(self, track: Track, now: Instant) -> Array:
        if self._overlay is None:
            from carl_taichi.viewer.overlay import Overlay  # it brings in torch, and compiles kernels

            self._overlay = Overlay(track, self._arena)
        return self._overlay.lines(now)


def _scorer_colour(track: Track, frame: int) -> Colour:
    return BLUE if track.frames["goal"][frame] > 0 else ORANGE


def _car(track: Track, now: Instant, car: int) -> Array:
    body, steer = track.bodies[car], STEER_ANGLE * now["car_controls"][car, 1]
    parts = [
        models.body_model(body, team_colour(track, car)),
        *models.wheel_models(body, now["car_distance"][car], steer),
    ]
    return models.placed(np.concatenate(parts), now["car_position"][car], now["car_axes"][car])


def _lights_and_shadows(track: Track, now: Instant, lens: Lens) -> list[Array]:
    """In the order in which they must be drawn, since even a faint triangle hides what is later drawn behind it."""
    ball, radius = now["ball_position"], float(now["ball_radius"])
    shadows = [effects.shadow(ball * (1, 1, 0), radius * np.eye(3), 0.55 / (1 + abs(ball[2]) / 1200))]
    flames, trails, ages = [], [], CAR_TRAIL_SECONDS * effects.TRAIL_AGES
    paths, boosting, demoed = (
        track.past(f"car_{name}", now.time, ages) for name in ("position", "is_boosting", "demoed")
    )
    for car in np.flatnonzero(~now["car_demoed"]).tolist():
        position, axes, body = now["car_position"][car], now["car_axes"][car], track.bodies[car]
        shadows += _marks_under_car(
            position + body.box_centre[0] * axes[0], axes, bool(now["car_on_ground"][car]), lens
        )
        nozzle = models.exhaust(body) @ axes
        if now["car_is_boosting"][car]:
            flames.append(effects.flame(position + nozzle, axes, now.time + car))
        if not demoed[:, car].any():
            colour = mix(team_colour(track, car), WHITE, 0.3)
            trails.append(effects.trail(paths[:, car] + nozzle, 0.9 * boosting[:, car], colour, 26, lens))
    path = track.past("ball_position", now.time, BALL_TRAIL_SECONDS * effects.TRAIL_AGES)
    pace = np.clip(np.linalg.norm(now["ball_velocity"]) / CAR_MAX_SPEED - 0.3, 0, 0.6)
    return [*shadows, *flames, *trails, effects.trail(path, np.full(len(path), pace), WHITE, 0.8 * radius, lens)]


def _marks_under_car(centre: Array, axes: Array, on_ground: bool, lens: Lens) -> list[Array]:
    from_above = not on_ground or (lens.eye - centre) @ axes[2] > -KICKOFF_Z  # or else through the glass
    marks = [effects.car_shadow(centre, axes, on_ground)] if from_above else []
    if on_ground and centre[2] > RIM_Z and axes[2, 2] < 0.3:
        strength = min((centre[2] - RIM_Z) / 200, 1) * (1.0 if from_above else 0.6)
        glass = mix(colour_of_half(centre[1]), WHITE, 0.35)
        marks.insert(0, effects.wall_glow(centre - KICKOFF_Z * axes[2], axes[2], glass, strength))
    return marks


def _explosions(track: Track, now: Instant, lens: Lens) -> list[Array]:
    frames, pieces = track.frames, []
    for frame in track.recent("event_demolished", now.time, DEMOLITION_SECONDS):
        progress = (now.time - frames["shown_at"][frame]) / DEMOLITION_SECONDS
        for wreck in frames["car_position"][frame, frames["event_demolished"][frame]]:
            pieces.append(effects.explosion(wreck, (1.0, 0.35, 0.1), 480, progress, lens))
    for frame in track.recent("goal", now.time, GOAL_HOLD_SECONDS):
        progress = (now.time - frames["shown_at"][frame]) / GOAL_HOLD_SECONDS
        pieces.append(
            effects.explosion(frames["ball_position"][frame], _scorer_colour(track, frame), 1300, progress, lens)
        )
    return pieces
