"""Real replays hold players' names, so tests make up the parser's output, in the form that it has."""

import json
import struct

from carl_taichi.replay.game_replay import checksum_of

RIGID_BODY = "TAGame.RBActor_TA:ReplicatedRBState"
FRAME_SECONDS = 0.1


def xyz(x, y, z):
    return {"x": x, "y": y, "z": z}


def link(actor):
    return {"active": actor >= 0, "actor": actor}


def section(content):
    return struct.pack("<II", len(content), checksum_of(content)) + content


def parse(content):
    """Stands in for `subtr_actor.parse_replay`, for the files that `Replay.save` writes."""
    return json.loads(content[content.index(b'{"objects') :])


class Replay:
    """A match with two teams, a clock and a rolling ball. Actors are known by their numbers, which are never reused."""

    def __init__(self, count=100, ball="Ball_Default", rules="Soccar", net_version=10, **header):
        self.count, self.net_version, self.header, self.objects, self.spawned = count, net_version, header, [], 0
        self.frames = [
            {"time": 3 + FRAME_SECONDS * frame, "new_actors": [], "deleted_actors": [], "updated_actors": []}
            for frame in range(count)
        ]
        info = self.spawn("GameInfo.GameInfo:GameReplicationInfoArchetype")
        game_class = {"active": False, "actor": self.name(f"TAGame.GameInfo_{rules}_TA")}
        self.send(info, 0, "Engine.GameReplicationInfo:GameClass", game_class)
        self.game = self.spawn("Archetypes.GameEvent.GameEvent_Soccar")
        self.send(self.game, 0, "TAGame.GameEvent_Soccar_TA:SecondsRemaining", 300)
        self.teams = [self.spawn(f"Archetypes.Teams.Team{team}") for team in (0, 1)]
        self.ball = ball and self.new_ball(0, count, ball)

    def name(self, text):
        if text not in self.objects:
            self.objects.append(text)
        return self.objects.index(text)

    def spawn(self, archetype, first=0, end=None):
        self.spawned += 1
        self.frames[first]["new_actors"].append({"actor_id": self.spawned, "object_id": self.name(archetype)})
        if end is not None:
            self.delete(self.spawned, end)
        return self.spawned

    def delete(self, actor, frame):
        if frame < self.count:
            self.frames[frame]["deleted_actors"].append(actor)

    def send(self, actor, frame, attribute, value):
        update = {"actor_id": actor, "object_id": self.name(attribute), "attribute": {"Any": value}}
        self.frames[frame]["updated_actors"].append(update)

    def place(self, actor, frame, position, velocity=None, spin=None, rotation=(0, 0, 0, 1)):
        motion = {"linear_velocity": velocity and xyz(*velocity), "angular_velocity": spin and xyz(*spin)}
        pose = {"location": xyz(*position), "rotation": dict(zip("xyzw", rotation, strict=True))}
        self.send(actor, frame, RIGID_BODY, pose | motion)

    def new_ball(self, first, end, kind="Ball_Default"):
        """Its x is 20 times the frame's number."""
        ball = self.spawn(f"Archetypes.Ball.{kind}", first, end)
        for frame in range(first, end):
            self.place(ball, frame, (20 * frame, 0, 93), (200, 0, 0))
        return ball

    def player(self, name, team, body=23, first=0):
        player = self.spawn("TAGame.Default__PRI_TA", first)
        self.send(player, first, "Engine.PlayerReplicationInfo:PlayerName", name)
        self.send(player, first, "Engine.PlayerReplicationInfo:Team", link(self.teams[team]))
        if body:
            self.send(player, first, "TAGame.PRI_TA:ClientLoadout", {"body": body})
        return player

    def car(self, player, at, first=0, end=None, boost=85, archetype="Archetypes.Car.Car_Default"):
        """It stands still at (x, y). Its boost component has the next number."""
        car = self.spawn(archetype, first, end)
        self.send(car, first, "Engine.Pawn:PlayerReplicationInfo", link(player))
        self.place(car, first, (*at, 17))
        tank = self.spawn("Archetypes.CarComponents.CarComponent_Boost", first, end)
        self.send(tank, first, "TAGame.CarComponent_TA:Vehicle", link(car))
        if boost is not None:
            self.send(tank, first, "TAGame.CarComponent_Boost_TA:ReplicatedBoostAmount", boost)
        return car

    def duel(self):
        self.cars = [self.car(self.player(name, team), (0, y)) for name, team, y in (("A", 0, -900), ("B", 1, 900))]
        return self

    def save(self, path):
        parsed = {"objects": self.objects, "net_version": self.net_version, "properties": self.header}
        body = json.dumps(parsed | {"network_frames": {"frames": self.frames}}).encode()
        path.write_bytes(section(bytes(12) + b"\x18\0\0\0TAGame.Replay_Soccar_TA\0") + section(body))
        return path
