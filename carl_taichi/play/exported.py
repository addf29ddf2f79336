"""An exported folder as a player. It is sent RLBot's packets, and reads them as it would in the game."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from rlbot import flat

from carl_taichi.constants import BOOST_PAD_POSITIONS, NUM_BIG_PADS, PADS_BY_Y
from carl_taichi.constants.actions import CONTROL_COUNT, CONTROLS, FIRST_BUTTON
from carl_taichi.constants.handling import SECOND_JUMP_SECONDS
from carl_taichi.export.runner.brain import OWN_OBSERVATION, Brain
from carl_taichi.export.runner.constants import KNOWN_IN_THE_GAME, STANDARD_MODES
from carl_taichi.export.runner.packets import PAD_COOLDOWNS, Tracker
from carl_taichi.play.agents import DoesNotFit, Player
from carl_taichi.simulation import Simulation
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.state.view import State
from carl_taichi.util.userfiles import blaming

FIELD = flat.FieldInfo(
    [flat.BoostPad(flat.Vector3(*BOOST_PAD_POSITIONS[pad]), pad < NUM_BIG_PADS) for pad in PADS_BY_Y]
)
BY_MATCH = [name for name in KNOWN_IN_THE_GAME if name not in ("boost_pad_positions", "team_sign")]
NO_TIMEOUT = -1


def game_packet(now: Mapping[str, Any], cars: Sequence[int], n_blue: int, frame: int, phase: Any = None) -> Any:
    """Of one match, from lists under the state's names. Each field is as RLBot's schema describes it."""
    timers = now["boost_pad_timer"]
    since_pickup = [cooldown - timer if timer else 0 for cooldown, timer in zip(PAD_COOLDOWNS, timers, strict=True)]
    own = ({name[4:]: each[car] for name, each in now.items() if name.startswith("car_")} for car in cars)
    ball = {name: now[f"ball_{name}"] for name in ("position", "velocity", "angular_velocity")}
    return flat.GamePacket(
        players=[_player(each, car, team=int(car >= n_blue)) for car, each in zip(cars, own, strict=True)],
        boost_pads=[flat.BoostPadState(timers[pad] == 0, float(since_pickup[pad])) for pad in PADS_BY_Y],
        balls=[flat.BallInfo(_physics(ball, flat.Rotator()))],
        match_info=flat.MatchInfo(match_phase=flat.MatchPhase.Active if phase is None else phase, frame_num=frame),
    )


def _physics(body: Mapping[str, Any], rotation: Any) -> Any:
    location, velocity, spin = (flat.Vector3(*body[name]) for name in ("position", "velocity", "angular_velocity"))
    return flat.Physics(location, rotation, velocity, spin)


def _player(car: Mapping[str, Any], number: int, team: int) -> Any:
    x, y, z = car["forward"]
    yaw = np.arctan2(y, x)
    level_right = [-np.sin(yaw), np.cos(yaw), 0]
    roll = np.arctan2(np.dot(car["up"], level_right), np.dot(car["right"], level_right))
    states = {"Jumping": car["is_jumping"], "OnGround": car["on_ground"], "Dodging": car["is_flipping"], "InAir": True}
    may_dodge = car["has_jumped"] and car["has_flip_or_jump"] and not car["on_ground"]
    controls = [*car["controls"][:FIRST_BUTTON], *map(bool, car["controls"][FIRST_BUTTON:])]
    return flat.PlayerInfo(
        physics=_physics(car, flat.Rotator(np.arctan2(z, np.hypot(x, y)), yaw, roll)),
        air_state=next(getattr(flat.AirState, name) for name, holds in states.items() if holds),
        dodge_timeout=max(0, SECOND_JUMP_SECONDS - car["air_time_since_jump"]) if may_dodge else NO_TIMEOUT,
        demolished_timeout=car["respawn_timer"] if car["demoed"] else NO_TIMEOUT,
        is_supersonic=car["is_supersonic"],
        team=team,
        boost=car["boost"],
        player_id=number,
        last_input=flat.ControllerState(**dict(zip(CONTROLS, controls, strict=True))),
        has_jumped=car["has_jumped"],
        has_double_jumped=car["has_double_jumped"],
        has_dodged=car["has_flipped"],
        dodge_elapsed=car["flip_time"],
    )


class _PacketAgent:
    """It gets one packet for each decision, and its tracker fills in the ticks between."""

    def __init__(self, folder: Path, simulation: Simulation, cars: torch.Tensor, generator: Any) -> None:
        if simulation.game_mode not in STANDARD_MODES or simulation.arena.layout.pads != BOOST_PAD_POSITIONS:
            raise DoesNotFit(f"{folder} plays {' and '.join(STANDARD_MODES)}, with the game's boost pads")
        onnxruntime.set_seed(generator.initial_seed() % 2**31)
        self._brain, self._folder, self._frame = Brain(folder), folder, 0
        self._cars = {match: np.flatnonzero(own).tolist() for match, own in enumerate(cars.cpu().numpy()) if own.any()}
        self._trackers: dict[int, Tracker] = {}

    def reset(self, mask: torch.Tensor) -> None:
        for match in mask.nonzero().flatten().tolist():
            self._trackers.pop(match, None)

    def act(self, state: State) -> Any:
        settings, observations = self._brain.settings, {}
        values = {name: getattr(state, name).tolist() for name in BY_MATCH}
        for match, own in self._cars.items():
            now = {name: each[match] for name, each in values.items()}
            present = np.flatnonzero(now["car_present"]).tolist()
            if match not in self._trackers:
                self._trackers[match] = Tracker(FIELD, settings["action_delay"])
            self._trackers[match].update(game_packet(now, present, state.n_blue, self._frame))
            for car in (each for each in own if each in present):
                seen = self._trackers[match].state(present.index(car), settings["team_size"])
                with blaming(self._folder / OWN_OBSERVATION):
                    observations[match, car] = self._brain.observe(*seen)
        self._frame += settings["frameskip"]
        controls = np.zeros((*state.car_boost.shape, CONTROL_COUNT), np.float32)
        if observations:
            controls[tuple(np.transpose(list(observations)))] = self._brain.decide(
                np.stack(list(observations.values()))
            )
        return controls


def exported_player(folder: Path) -> Player:
    try:
        settings = Brain(folder).settings
        trained = {"team_size": settings["team_size"]} | settings.get("trained_in", {})
        size = trained.pop("team_size")
        timing = settings["frameskip"], settings["action_delay"]
        match = MatchSpec(n_blue=size, n_orange=size, **trained)
        return Player(str(folder), lambda *batch: _PacketAgent(folder, *batch), *timing, match, is_guest=True)
    except Exception as error:  # ONNX Runtime's have no base class of their own
        cause = f"policy.json lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"cannot open the bot folder {folder}: {cause}") from error
