"""Recordings and the game's replays of Hoops, Snowday and Dropshot."""

import numpy as np
import pytest
import torch

from carl_taichi import Arena, Simulation
from carl_taichi.constants.dropshot import TILE_POSITIONS
from carl_taichi.replay import load_recording
from carl_taichi.replay.capture import Capture
from carl_taichi.replay.game_replay import recording_from_replay
from carl_taichi.replay.tiles import DAMAGE
from tests.replay.made_up import Replay, xyz


def imported(replay):
    parsed = {"objects": replay.objects, "net_version": replay.net_version, "properties": replay.header}
    return recording_from_replay(parsed | {"network_frames": {"frames": replay.frames}}, [], [])


@pytest.mark.parametrize(
    ("game_mode", "values"),
    [("snowday", {"ball_rotation": [[0.6, 0, 0, 0.8]]}), ("dropshot", {"tile_damage": torch.arange(140)[None] % 3})],
)
def test_a_recording_keeps_the_puck_and_the_tiles(game_mode, values, tmp_path):
    with Simulation(1, game_mode=game_mode, device="cpu") as sim:
        sim.set_state(**values, car_on_ground=[[1, 1]])
        capture = Capture(sim, torch.tensor([0]), frameskip=8, max_ticks=None)
        capture.before_step()
        capture.recording(capture.take()).save(tmp_path / "match.npz")
    recording = load_recording(tmp_path / "match.npz")
    assert recording.arena == sim.arena
    for name, value in values.items():
        np.testing.assert_allclose(recording.matches[0][name], value, atol=1e-6)


@pytest.mark.parametrize(
    ("rules", "ball", "map_name", "arena", "radius"),
    [
        ("Basketball", "Ball_BasketBall", "HoopsStadium_P", "hoops", 96.3831),
        ("Breakout", "Ball_Breakout", "ShatterShot_P", "dropshot", 100.2565),
        ("Breakout", "Ball_Breakout", "Stadium_P", "soccar", 100.2565),
        ("Hockey", "Ball_Puck", "Stadium_Winter_P", "soccar", 114.25),
    ],
)
def test_a_replay_has_its_modes_arena_and_ball(rules, ball, map_name, arena, radius):
    recording = imported(Replay(ball=ball, rules=rules, MapName=map_name).duel())
    assert recording.arena == Arena(arena)
    assert recording.matches[0]["ball_radius"] == pytest.approx(radius)
    assert ("ball_rotation" in recording.matches[0]) == (rules == "Hockey")
    assert any("soccar's arena" in caveat for caveat in recording.settings["caveats"]) == (map_name == "Stadium_P")


def test_a_replays_tiles_are_found_from_where_the_ball_landed():
    replay = Replay(ball="Ball_Breakout", rules="Breakout").duel()
    tiles = [replay.spawn(f"ShatterShot_VFX.BreakOutActor_Platform_TA_{number}") for number in range(8)]
    for frame, state, struck, changed in ((10, 1, 30, tiles[:7]), (20, 2, 30, tiles[:1]), (30, 1, 75, tiles[7:])):
        for tile in changed:
            place = xyz(*np.divide(TILE_POSITIONS[struck], 100))  # as the game sends it
            replay.send(tile, frame, DAMAGE, {"tile_state": state, "ball_position": place})
    for tile in tiles[:7]:
        replay.send(tile, 40, DAMAGE, {"tile_state": 0, "ball_position": xyz(0, 0, 0)})
    damage = imported(replay).matches[0]["tile_damage"]
    assert not damage[9].any()
    assert np.flatnonzero(damage[10]).tolist() == [18, 19, 29, 30, 31, 40, 41]
    assert (damage[30].sum(), damage[30, 30], damage[30, 75]) == (9, 2, 1)
    assert np.flatnonzero(damage[40]).tolist() == [75]


def test_a_replays_tank_refills():
    replay = Replay(ball="Ball_Breakout", rules="Breakout").duel()
    replay.send(replay.cars[0] + 1, 0, "TAGame.CarComponent_Boost_TA:RechargeRate", 0.1)
    boost = imported(replay).matches[0]["car_boost"]
    np.testing.assert_allclose(boost[[0, 30, 99]], [[33.33, 33.33], [63.33, 33.33], [100, 33.33]], atol=0.01)
