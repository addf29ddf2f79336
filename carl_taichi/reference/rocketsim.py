"""RocketSim behind the part of `Simulation`'s interface that evaluation, benchmarks and comparisons use."""

import importlib.util
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import torch

from carl_taichi.constants import NUM_BOOST_PADS, PHYS_DT
from carl_taichi.constants.actions import CONTROLS, FIRST_BUTTON
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.meshes.arena import Arena, load_arena
from carl_taichi.meshes.cmf import write_cmf_folder
from carl_taichi.meshes.courts import COURTS
from carl_taichi.runtime.cache import taichi_path
from carl_taichi.simulation import Simulation
from carl_taichi.state.rotations import rotation_from
from carl_taichi.util.extras import require

INSTALL_ROCKETSIM = "pip install rocketsim==2.2.1"
_MOTION = {"position": "pos", "velocity": "vel", "angular_velocity": "ang_vel"}
_CAR_VALUES = {
    "boost": "boost",
    "on_ground": "is_on_ground",
    "demoed": "is_demoed",
    "is_supersonic": "is_supersonic",
    "has_jumped": "has_jumped",
    "has_flipped": "has_flipped",
    "has_double_jumped": "has_double_jumped",
    "has_world_contact": "has_world_contact",
    "is_auto_flipping": "is_auto_flipping",
}
_PLAY_VALUES = {
    "is_jumping": "is_jumping",
    "is_flipping": "is_flipping",
    "flip_time": "flip_time",
    "air_time_since_jump": "air_time_since_jump",
    "respawn_timer": "demo_respawn_timer",
    "boosting_time": "time_spent_boosting",
    "supersonic_time": "supersonic_time",
    "jump_time": "jump_time",
    "air_time": "air_time",
    "handbrake": "handbrake_val",
}
_COURTS = ("soccar", "hoops")  # its Python package cannot run Dropshot
_loaded: dict[str, Arena] = {}


def rocketsim_is_installed() -> bool:
    return importlib.util.find_spec("RocketSim") is not None


def load_rocketsim(arena: Arena, game_mode: str = "soccar") -> Any:
    """The module, with our arena for that mode. It takes its meshes once in a process, so others get their own."""
    rocketsim = require("RocketSim", "the comparison with RocketSim", extra="bench")
    if (court := GAME_MODES[game_mode].court) not in _COURTS:
        raise ValueError(f"RocketSim's Python package cannot play {game_mode}")
    if not _loaded:
        arenas = {name: arena if name == court else load_arena(name, name) for name in _COURTS}
        with tempfile.TemporaryDirectory() as folder:
            for name, each in arenas.items():
                write_cmf_folder(each.parts, Path(folder, name))
            # Like Taichi, it opens narrow names, so on Windows it needs the short one.
            rocketsim.init(taichi_path(Path(folder)).decode("mbcs") if os.name == "nt" else folder)
        _loaded.update(arenas)
    if _loaded[court] != arena:
        raise RuntimeError("RocketSim has already loaded another arena in this process")
    return rocketsim


class Reference:
    """One RocketSim arena for each match. `seconds` adds up the time in its physics alone."""

    def __init__(self, n_sim: int, n_blue: int, bodies: Sequence[str], arena: Arena, game_mode: str = "soccar") -> None:
        self.rs = rs = load_rocketsim(arena, game_mode)
        self.n_sim, self.seconds, self._bodies = n_sim, 0.0, bodies
        self._teams = [int(car >= n_blue) for car in range(len(bodies))]
        weight = rs.MemoryWeightMode.HEAVY if n_sim <= 8 else rs.MemoryWeightMode.LIGHT  # heavy is faster, if in cache
        self.arenas = [
            rs.Arena(getattr(rs.GameMode, game_mode.upper()), memory_weight_mode=weight) for _ in range(n_sim)
        ]
        self.cars: list[list[Any]] = [[] for _ in range(n_sim)]
        self._looked_at = [0] * n_sim  # each arena's tick at the last `get_play`
        for match in self.arenas:
            match.step(1)  # an arena's first tick has the wrong time step for its bump stops
        ours = np.array(COURTS[GAME_MODES[game_mode].court].layout.pads)
        theirs = [pad.get_pos().as_tuple() for pad in self.arenas[0].get_boost_pads()]
        self._pad_places = [int(np.linalg.norm(ours - pad, axis=1).argmin()) for pad in theirs]
        self._arena, self._game_mode = arena, game_mode

    @classmethod
    def like(cls, sim: Simulation, n_sim: int) -> Self:
        return cls(n_sim, sim.n_blue, sim.car_bodies, sim.arena, sim.game_mode)

    def mutate(self, **values: Any) -> None:
        """By RocketSim's names, which `Mutators` shares, but for `gravity`."""
        for match in self.arenas:
            config = match.get_mutator_config()
            for name, value in values.items():
                setattr(config, name, self.rs.Vec(*value) if name == "gravity" else value)
            match.set_mutator_config(config)

    def start(self, values: Mapping[str, Any], indices: Sequence[int] | None = None) -> None:
        """New cars, since RocketSim keeps a car's wheel state through `set_state`, and full pads."""
        rs, arrays = self.rs, {name: np.asarray(value, np.float32) for name, value in values.items()}
        for row, index in enumerate(range(self.n_sim) if indices is None else indices):
            match, ball = self.arenas[index], rs.BallState()
            for pad in match.get_boost_pads():
                pad.set_state(rs.BoostPadState())
            for ours, theirs in _MOTION.items():
                setattr(ball, theirs, rs.Vec(*arrays[f"ball_{ours}"][row]))
            match.ball.set_state(ball)
            while self.cars[index]:
                match.remove_car(self.cars[index].pop())
            for car, (team, body) in enumerate(zip(self._teams, self._bodies, strict=True)):
                state = rs.CarState()
                for ours, theirs in _MOTION.items():
                    setattr(state, theirs, rs.Vec(*arrays[f"car_{ours}"][row, car]))
                forward, up = arrays["car_forward"][row, car], arrays["car_up"][row, car]
                state.rot_mat, state.boost = (
                    rs.RotMat(*forward, *np.cross(up, forward), *up),
                    arrays["car_boost"][row, car],
                )
                self.cars[index].append(match.add_car(team, getattr(rs.CarConfig, body.upper())))
                self.cars[index][-1].set_state(state)

    def step(self, controls: Any, ticks: int) -> None:
        for cars, rows in zip(self.cars, controls.tolist(), strict=True):
            for car, row in zip(cars, rows, strict=True):
                row[FIRST_BUTTON:] = [button >= 0.5 for button in row[FIRST_BUTTON:]]
                car.set_controls(self.rs.CarControls(**dict(zip(CONTROLS, row, strict=True))))
        began = time.perf_counter()
        for match in self.arenas:
            match.step(ticks)
        self.seconds += time.perf_counter() - began

    def get_state(self) -> Any:
        balls = [match.ball.get_state() for match in self.arenas]
        cars = [car.get_state() for match in self.cars for car in match]

        def by_car(values: list[Any], *shape: int) -> torch.Tensor:
            return torch.tensor(values).reshape(self.n_sim, len(self._teams), *shape)

        state = SimpleNamespace(team_sign=1.0 - 2.0 * torch.tensor(self._teams), game_mode=self._game_mode)
        state.arena = self._arena
        for ours, theirs in _MOTION.items():
            setattr(state, f"ball_{ours}", torch.tensor([getattr(ball, theirs).as_tuple() for ball in balls]))
            setattr(state, f"car_{ours}", by_car([getattr(car, theirs).as_tuple() for car in cars], 3))
        for axis in ("forward", "right", "up"):
            setattr(state, f"car_{axis}", by_car([getattr(car.rot_mat, axis).as_tuple() for car in cars], 3))
        for ours, theirs in _CAR_VALUES.items():
            setattr(state, f"car_{ours}", by_car([getattr(car, theirs) for car in cars]))
        state.car_has_flip_or_jump = by_car([car.has_flip_or_jump() for car in cars])
        state.car_is_holding_jump = by_car([car.last_controls.jump for car in cars])
        if self._game_mode == "snowday":
            axes = ([getattr(ball.rot_mat, axis).as_tuple() for ball in balls] for axis in ("forward", "up"))
            state.ball_rotation = rotation_from(*map(torch.tensor, axes))
        return state

    def score_difference(self) -> torch.Tensor:
        """Blue's goals less orange's, since the arenas were made."""
        return torch.tensor([match.blue_score - match.orange_score for match in self.arenas])

    def get_play(self) -> dict[str, torch.Tensor]:
        """The rest of what an observation shows, and the touches since the last call."""
        cars = [[car.get_state() for car in match] for match in self.cars]
        values = {
            f"car_{ours}": torch.tensor([[getattr(car, theirs) for car in match] for match in cars])
            for ours, theirs in _PLAY_VALUES.items()
        }
        touches = [
            [(hit := car.ball_hit_info).is_valid and hit.tick_count_when_hit >= since for car in match]
            for match, since in zip(cars, self._looked_at, strict=True)
        ]
        self._looked_at = [match.tick_count for match in self.arenas]
        timers = np.zeros((self.n_sim, NUM_BOOST_PADS), np.float32)
        for row, match in zip(timers, self.arenas, strict=True):
            if len(taken := np.flatnonzero(match.get_gym_state()[1][0] == 0)):  # asking each pad would be slow
                pads = match.get_boost_pads()
                row[np.take(self._pad_places, taken)] = [max(pads[pad].get_state().cooldown, PHYS_DT) for pad in taken]
        return values | {
            "car_is_boosting": values["car_boosting_time"] > 0,
            "car_ball_touches": torch.tensor(touches),
            "boost_pad_timer": torch.tensor(timers),
        }
