"""Composes the picture of a match at one time."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from carl_taichi.constants import CAR_MAX_SPEED, KICKOFF_Z
from carl_taichi.meshes.arena import Arena
from carl_taichi.viewer import cameras, effects, models
from carl_taichi.viewer.explanation import Explanation
from carl_taichi.viewer.hud import Hud, team_colour
from carl_taichi.viewer.lens import Lens
from carl_taichi.viewer.modes import Look, look_of
from carl_taichi.viewer.options import DEFAULT_SIZE
from carl_taichi.viewer.palette import BLUE, ORANGE, WHITE, Colour, colour_of_half, mix
from carl_taichi.viewer.shapes import NO_TRIANGLES, XYZ, Array, rotation_matrices
from carl_taichi.viewer.stadium import RIM_Z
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
    explains: bool = True
    explained_car: int | None = None  # if it is not `car`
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


class AnyScene(Protocol):
    def picture(self, track: Any, time: float, view: View, size: tuple[int, int], oversampling: int = 1) -> Picture: ...


def hud_scale(size: tuple[int, int], oversampling: int) -> float:
    return max(min(size[0] / DEFAULT_SIZE[0], size[1] / DEFAULT_SIZE[1]), SMALLEST_HUD_SCALE * oversampling)


class Scene:
    def __init__(self, arena: Arena) -> None:
        self._arena, self._pads = arena, effects.Pads(arena.layout)
        self._looks: dict[str, Look] = {}  # by game mode
        self._overlay: Overlay | None = None

    def picture(self, track: Track, time: float, view: View, size: tuple[int, int], oversampling: int = 1) -> Picture:
        """`size` includes the oversampling."""
        if track.game_mode not in self._looks:
            self._looks[track.game_mode] = look_of(self._arena, track.game_mode)
        now, look = track.at(time), self._looks[track.game_mode]
        lens, scale = view.lens(track, now, size), hud_scale(size, oversampling)
        explained = view.car if view.explained_car is None else view.explained_car
        panel = Explanation(track, explained, size[0] / scale * view.explains)
        if panel.height and view.followed is not None:  # or it would hide the car
            lens = lens.tilted_down(0.7 * panel.height * scale)
        line_width = max(1.0, scale)
        radius = float(now["ball_radius"])
        backdrop = [
            look.backdrop(now, lens, line_width),
            lens.triangles(self._pads.plates(now["boost_pad_active"])),
            lens.lines(effects.ball_marker(now["ball_position"], radius), 1.5 * line_width),
        ]
        solids = [
            models.placed(look.ball(now), now["ball_position"], rotation_matrices(now["ball_rotation"])),
            *look.solids(),
        ]
        solids += [_car(track, now, car) for car in np.flatnonzero(~now["car_demoed"]).tolist()]
        faint = [*_lights_and_shadows(track, now, lens), *_explosions(track, now, lens)]
        bodies = [
            models.lit(np.concatenate(solids), lens),
            *(_wall_glow(now, car, lens) for car in np.flatnonzero(now["car_on_ground"] & ~now["car_demoed"]).tolist()),
            _far_first(np.concatenate([*faint, self._pads.orbs(now["boost_pad_active"], lens)]), lens),
        ]
        hud = Hud(
            size, scale, lens.lines(self._overlay_lines(track, now), line_width) if view.overlay else NO_TRIANGLES
        )
        hud.name_tags(track, now, lens, view.followed)
        hud.cards(track, now, view.followed)
        hud.scoreboard(track, now)
        if panel.height:
            panel.draw(hud, now)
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


def _far_first(triangles: Array, lens: Lens) -> Array:
    """Even a faint triangle hides what is later drawn behind it."""
    return triangles[np.argsort(triangles[..., XYZ].sum(axis=1) @ -lens.axes[2], kind="stable")]


def _is_seen_through_wall(now: Instant, car: int, lens: Lens) -> bool:
    height = (lens.eye - now["car_position"][car]) @ now["car_axes"][car, 2] + KICKOFF_Z
    return bool(now["car_on_ground"][car] and height < 0)


def _wall_glow(now: Instant, car: int, lens: Lens) -> Array:
    position, normal = now["car_position"][car], now["car_axes"][car, 2]
    if position[2] < RIM_Z or normal[2] > 0.3:
        return NO_TRIANGLES
    strength = min((position[2] - RIM_Z) / 200, 1)
    if _is_seen_through_wall(now, car, lens):  # from close by, it would veil the whole view
        strength *= min(0.6, np.linalg.norm(position - lens.eye) / 1500 - 0.3)
    glass = mix(colour_of_half(position[1]), WHITE, 0.35)
    return effects.wall_glow(position - KICKOFF_Z * normal, normal, glass, max(strength, 0))


def _lights_and_shadows(track: Track, now: Instant, lens: Lens) -> list[Array]:
    ball, radius = now["ball_position"], float(now["ball_radius"])
    pieces = [effects.shadow(ball * (1, 1, 0), radius * np.eye(3), 0.55 / (1 + abs(ball[2]) / 1200))]
    ages = CAR_TRAIL_SECONDS * effects.TRAIL_AGES
    paths, boosting, demoed = (
        track.past(f"car_{name}", now.time, ages) for name in ("position", "is_boosting", "demoed")
    )
    for car in np.flatnonzero(~now["car_demoed"]).tolist():
        position, axes, body = now["car_position"][car], now["car_axes"][car], track.bodies[car]
        if not _is_seen_through_wall(now, car, lens):
            pieces.append(
                effects.car_shadow(position + body.box_centre[0] * axes[0], axes, bool(now["car_on_ground"][car]))
            )
        nozzle = models.exhaust(body) @ axes
        if now["car_is_boosting"][car]:
            pieces.append(effects.flame(position + nozzle, axes, now.time + car))
        if not demoed[:, car].any():
            colour = mix(team_colour(track, car), WHITE, 0.3)
            pieces.append(effects.trail(paths[:, car] + nozzle, 0.9 * boosting[:, car], colour, 26, lens))
    path = track.past("ball_position", now.time, BALL_TRAIL_SECONDS * effects.TRAIL_AGES)
    pace = np.clip(np.linalg.norm(now["ball_velocity"]) / CAR_MAX_SPEED - 0.3, 0, 0.6)
    return [*pieces, effects.trail(path, np.full(len(path), pace), WHITE, 0.8 * radius, lens)]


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
