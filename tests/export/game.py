"""A stand-in for the game: play in the simulator, as packets of the real `rlbot` package, and a server for them."""

import contextlib
import os
import socket
import subprocess
import sys

import numpy as np
import torch
from rlbot import flat

from carl_taichi.constants.actions import CONTROLS
from carl_taichi.play.agents import scripted
from carl_taichi.play.exported import BY_MATCH, FIELD, game_packet
from carl_taichi.play.matches import Matches
from carl_taichi.play.scripted import idle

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
        values = {name: getattr(state, name) for name in BY_MATCH}
        rows.append(values | {name: observer() for name, observer in observers.items()})
        ends.append(matches.step().ended)
    stacked = {name: torch.stack([row[name] for row in rows], dim=1).numpy() for name in rows[0]}
    lengths = (torch.stack(ends).cumsum(0) == 0).sum(0).tolist()
    return [{name: each[match, :length] for name, each in stacked.items()} for match, length in enumerate(lengths)]


def packet(match, tick, order=None, phase=None, first_frame=1000):
    """`order` lists the cars as the packet has them: by default, all that are present."""
    now = {name: each[tick].tolist() for name, each in match.items() if name in BY_MATCH}
    order = np.flatnonzero(now["car_present"]).tolist() if order is None else order
    return game_packet(now, order, len(now["car_present"]) // 2, first_frame + tick, phase)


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
