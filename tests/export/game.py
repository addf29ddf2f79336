"""A stand-in for the game: play in the simulator, as packets of the real `rlbot` package, and a server for them."""

import contextlib
import os
import socket
import subprocess
import sys

import numpy as np
import torch
from rlbot import flat

from carl_taichi import BOOST_PAD_POSITIONS
from carl_taichi.constants.actions import CONTROLS
from carl_taichi.export.graphs import KNOWN_IN_THE_GAME
from carl_taichi.play.agents import scripted
from carl_taichi.play.matches import Matches
from carl_taichi.play.scripted import idle

PAD_ORDER = sorted(range(34), key=lambda pad: BOOST_PAD_POSITIONS[pad][1::-1])
FIELD = flat.FieldInfo([flat.BoostPad(flat.Vector3(*BOOST_PAD_POSITIONS[pad]), pad < 6) for pad in PAD_ORDER])
WITHOUT_THE_SIMULATOR = """
import runpy, sys
sys.modules.update(torch=None, taichi=None, carl_taichi=None, gymnasium=None)
runpy.run_path("bot.py", run_name="__main__")
"""


def played(sim, players, seating, ticks, **observers):
    """For each match, arrays by name with a row a tick, up to its first goal. Each observer adds one."""
    matches = Matches(sim, [*players, scripted("every tick", idle, frameskip=1)], seating)
    rows, ends = [], []
    for _ in range(ticks):
        state = sim.get_state()
        values = {name: getattr(state, name) for name in KNOWN_IN_THE_GAME if name.startswith(("ball", "car"))}
        values |= {name: getattr(state, name) for name in ("boost_pad_active", "boost_pad_timer")}
        rows.append(values | {name: observer() for name, observer in observers.items()})
        ends.append(matches.step().ended)
    stacked = {name: torch.stack([row[name] for row in rows], dim=1).numpy() for name in rows[0]}
    lengths = (torch.stack(ends).cumsum(0) == 0).sum(0).tolist()
    return [{name: each[match, :length] for name, each in stacked.items()} for match, length in enumerate(lengths)]


def _physics(now, body, row=slice(None), rotation=None):
    vectors = (now[f"{body}_{name}"][row].tolist() for name in ("position", "velocity", "angular_velocity"))
    location, velocity, spin = (flat.Vector3(*vector) for vector in vectors)
    return flat.Physics(location, rotation or flat.Rotator(), velocity, spin)


def _player(now, car, team):
    """Each field as RLBot's schema describes it."""
    own = {name.removeprefix("car_"): value[car].tolist() for name, value in now.items() if name.startswith("car_")}
    x, y, z = own["forward"]
    yaw = np.arctan2(y, x)
    level_right = [-np.sin(yaw), np.cos(yaw), 0]
    roll = np.arctan2(np.dot(own["up"], level_right), np.dot(own["right"], level_right))
    states = {"Jumping": own["is_jumping"], "OnGround": own["on_ground"], "Dodging": own["is_flipping"], "InAir": True}
    window = own["has_jumped"] and own["has_flip_or_jump"] and not own["on_ground"]
    controls = [*own["controls"][:5], *map(bool, own["controls"][5:])]
    return flat.PlayerInfo(
        physics=_physics(now, "car", car, flat.Rotator(np.arctan2(z, np.hypot(x, y)), yaw, roll)),
        air_state=next(getattr(flat.AirState, name) for name, holds in states.items() if holds),
        dodge_timeout=max(0, 1.25 - own["air_time_since_jump"]) if window else -1,
        demolished_timeout=own["respawn_timer"] if own["demoed"] else -1,
        is_supersonic=own["is_supersonic"],
        team=team,
        boost=own["boost"],
        player_id=100 + car,
        last_input=flat.ControllerState(**dict(zip(CONTROLS, controls, strict=True))),
        has_jumped=own["has_jumped"],
        has_double_jumped=own["has_double_jumped"],
        has_dodged=own["has_flipped"],
        dodge_elapsed=own["flip_time"],
    )


def packet(match, tick, order=None, phase=flat.MatchPhase.Active, first_frame=1000):
    """`order` lists the cars as the packet has them: by default, all that are present."""
    now = {name: each[tick] for name, each in match.items()}
    cars, timers = len(now["car_boost"]), now["boost_pad_timer"].tolist()
    order = np.flatnonzero(now["car_present"]).tolist() if order is None else order
    since_pickup = [(10 if pad < 6 else 4) - timer if timer else 0 for pad, timer in enumerate(timers)]
    return flat.GamePacket(
        players=[_player(now, car, team=2 * car // cars) for car in order],
        boost_pads=[flat.BoostPadState(timers[pad] == 0, since_pickup[pad]) for pad in PAD_ORDER],
        balls=[flat.BallInfo(_physics(now, "ball"))],
        match_info=flat.MatchInfo(match_phase=phase, frame_num=first_frame + tick),
    )


def as_list(controller):
    return [float(getattr(controller, name)) for name in CONTROLS]


@contextlib.contextmanager
def running(folder, index, team, command=(sys.executable, "-c", WITHOUT_THE_SIMULATOR)):
    """Starts the folder's bot against a server of our own. Gives a function from a packet to the bot's controls."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        address = {"RLBOT_SERVER_IP": "127.0.0.1", "RLBOT_SERVER_PORT": str(server.getsockname()[1]), "PYTHONPATH": ""}
        process = subprocess.Popen(command, cwd=folder, env=os.environ | address)
        try:
            with server.accept()[0] as connection, connection.makefile("rb") as incoming:
                connection.settimeout(120)

                def send(message):
                    data = flat.CorePacket(message).pack()
                    connection.sendall(len(data).to_bytes(2) + data)

                def receive():
                    return flat.InterfacePacket.unpack(incoming.read(int.from_bytes(incoming.read(2)))).message

                def answer(message):
                    send(message)
                    return as_list(receive().controller_state)

                assert isinstance(receive(), flat.ConnectionSettings)
                send(flat.MatchConfiguration(player_configurations=[flat.PlayerConfiguration(flat.CustomBot("bot"))]))
                send(FIELD)
                send(flat.ControllableTeamInfo(team, [flat.ControllableInfo(index)]))
                assert isinstance(receive(), flat.InitComplete)
                yield answer
        finally:
            process.kill()
            process.wait()
