"""The debug overlay's wheel rays and contact points, from the physics' own detection run on the pose shown."""

import numpy as np
import torch

from carl_taichi.constants import MAX_CARS
from carl_taichi.constants.bodies import CAR_BODIES
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.constants.mutators import Mutators
from carl_taichi.fields.bodies import NONE, WHEELS_PER_CAR, Body, Car, Surface
from carl_taichi.fields.contacts import Contact, Kind, contact_capacity
from carl_taichi.fields.group import Group
from carl_taichi.fields.match import Match
from carl_taichi.fields.store import InFields, Store
from carl_taichi.game.modes import mode_of
from carl_taichi.game.tick import detect_contacts
from carl_taichi.meshes.arena import Arena
from carl_taichi.meshes.courts import court_of
from carl_taichi.runtime import runtime
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.tracing import Ints, Reals, Vec, func
from carl_taichi.simulation import Simulation
from carl_taichi.viewer.shapes import Array
from carl_taichi.viewer.track import Instant, Track

NORMAL_LENGTH = 45.0  # uu
_NOTHING, _RAY_IN_AIR, _RAY_THAT_HITS, _CONTACT = range(4)


@func
def _note(lines: Reals, row: int, kind: int, start: Vec, end: Vec) -> None:
    lines[row, 0] = float(kind)
    for axis in ti.static(range(3)):
        lines[row, 1 + axis], lines[row, 4 + axis] = start[axis], end[axis]


@kernel
def _find_lines(store: Store, ints: Ints, reals: Reals, lines: Reals) -> None:
    for only in range(1):
        match = Match(InFields(store, ints, reals, only, only))
        detect_contacts(Group(match))
        for index in range(match.n_cars):
            car = Car(match, index)
            for corner in range(WHEELS_PER_CAR if car.moves else 0):
                wheel = car.wheel(corner)
                mount = car.position + car.axes().to_world(wheel.mount)
                kind, tip = _RAY_IN_AIR, mount - wheel.ray_length * car.up
                if wheel.surface != Surface.NOTHING:
                    kind, tip = _RAY_THAT_HITS, mount - wheel.ray_distance * car.up
                _note(lines, wheel.index, kind, mount, tip)
        for index in range(match.contact_count):
            contact = Contact(match, index)
            if contact.kind != Kind.BALL_ARENA or contact.face != NONE:  # not the mean of the ball's other points
                mode_of(match).place_contact(contact)
                point = Body(match, contact.body).position + contact.arm
                tip = point + NORMAL_LENGTH * contact.normal_row().direction
                _note(lines, WHEELS_PER_CAR * match.n_cars + index, _CONTACT, point, tip)


class Probe:
    """A simulation of one match, which is never stepped."""

    def __init__(self, track: Track, arena: Arena) -> None:
        names = {body: name for name, body in CAR_BODIES.items()}
        bodies = [names[body] for body in track.bodies[:MAX_CARS]]  # a game's replay may have more
        teams, device = (len(bodies) // 2, (len(bodies) + 1) // 2), runtime.running_device() or "cpu"
        mode = track.game_mode if track.game_mode in GAME_MODES else "soccar"
        mode = GAME_MODES[mode].variant if GAME_MODES[mode].court == court_of(arena.layout) else "soccar"
        self._simulation = Simulation(1, *teams, device=device, arena=arena, car_body=bodies, game_mode=mode)
        self._ball_radius = GAME_MODES[mode].ball_radius

    def find(self, now: Instant) -> tuple[Array, Array, Array]:
        """Lines of shape (n, 2, 3): the rays that hit nothing, those that hit, and each contact along its normal."""
        simulation, n_cars, bridge = self._simulation, self._simulation.n_cars, self._simulation.bridge
        rotations = np.where(now["car_rotation"].any(axis=1, keepdims=True), now["car_rotation"], (0, 0, 0, 1))
        if (radius := float(now["ball_radius"])) != self._ball_radius:
            simulation.set_mutators(Mutators(ball_radius=radius))
            self._ball_radius = radius
        simulation.set_state(
            ball_position=now["ball_position"][None],
            ball_velocity=now["ball_velocity"][None] + 1,  # a ball at rest sleeps, and has no contacts
            **{
                name: now[name][None]
                for name in ("ball_rotation", "tile_damage")
                if now.values.get(name, np.zeros(1)).any()
            },
            car_rotation=rotations[None, :n_cars],
            # Giving `car_on_ground` saves compiling the whole step, only to work it out.
            **{name: now[name][None, :n_cars] for name in ("car_position", "car_demoed", "car_on_ground")},
        )
        rows = WHEELS_PER_CAR * n_cars + contact_capacity(n_cars)
        found = torch.zeros((rows, 7), dtype=bridge.dtype, device=bridge.device)
        bridge.launch(_find_lines, found)
        kinds, lines = found[:, 0].cpu().numpy(), found[:, 1:].cpu().numpy().reshape(-1, 2, 3)
        return lines[kinds == _RAY_IN_AIR], lines[kinds == _RAY_THAT_HITS], lines[kinds == _CONTACT]
