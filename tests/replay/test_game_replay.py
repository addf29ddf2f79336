"""Real replays hold players' names, so the decoder's output is written here by hand, in the form that it has."""

import sys

import numpy as np
import pytest
import subtr_actor

from carl_taichi.replay import game_replay, load_recording

OPENING = b"\x00" * 20 + b"\x18\x00\x00\x00TAGame.Replay_Soccar_TA\x00"
ANNA, BO, LATE = {"Epic": "a"}, {"Steam": "1"}, {"Epic": "c"}


def xyz(x, y, z):
    return {"x": x, "y": y, "z": z}


def body(y, spin=None):
    pose = {"location": xyz(0, y, 17), "rotation": xyz(0, 0, 0) | {"w": 1}}
    return {"rigid_body": pose | {"linear_velocity": None, "angular_velocity": spin}}


def car(name, blue, y):
    buttons = dict.fromkeys(("boost_active", "jump_active", "double_jump_active", "dodge_active"), False)
    inputs = {"boost_amount": 51.0, "input": {"throttle": 255, "steer": 0}, "powerslide_active": True}
    return {"Data": body(y) | buttons | inputs | {"player_name": name, "is_team_0": blue}}


def decoded():
    clock = zip((3.0, 3.1, 3.2, 3.3, 9.0, 9.1), (2, 1, 0, 0, 0, 1), strict=True)
    pad = {"pad_id": "p", "player": ANNA}
    return {
        "frame_data": {
            "metadata_frames": [{"time": time, "seconds_remaining": left} for time, left in clock],
            "ball_data": {"frames": [{"Data": body(0, xyz(0, 600, 0))}] * 6},
            "players": [
                [BO, {"frames": [car("Bo", False, 900)] * 3 + ["Empty"] + [car("Bo", False, 4608)] * 2}],
                [ANNA, {"frames": [car("Anna", True, -500)] * 6}],
                [LATE, {"frames": ["Empty"] * 2 + [car("Late", True, -100)] * 2}],
            ],
        },
        "meta": {"team_zero": [{"remote_id": ANNA, "car_hitbox_family": "Dominus"}], "team_one": []},
        "goal_events": [{"frame": 3, "scoring_team_is_team_0": False}],
        "demolish_infos": [{"frame": 1, "attacker": ANNA, "victim": BO}],
        "touch_events": [{"frame": frame, "team_is_team_0": True} for frame in (1, 2)],
        "boost_pads": [{"pad_id": "p", "position": xyz(3584, 0, 73)}],
        "boost_pad_events": [pad | {"frame": 1, "kind": {"PickedUp": {}}}, pad | {"frame": 3, "kind": "Available"}],
    }


@pytest.fixture
def replay(tmp_path):
    (tmp_path / "match.replay").write_bytes(OPENING + bytes(range(256)))
    return tmp_path / "match.replay"


def test_a_replay_becomes_a_recording_in_our_units(replay, monkeypatch):
    monkeypatch.setattr(subtr_actor, "get_replay_frames_data", lambda path: decoded())
    load_recording(replay).save(replay.with_suffix(".npz"))
    recording = load_recording(replay.with_suffix(".npz"))
    settings, frames = recording.settings, recording.matches[0]
    assert (settings["n_blue"], settings["player_names"]) == (2, ["Anna", "Late", "Bo"])
    assert settings["car_bodies"] == ["dominus", "octane", "octane"]
    assert frames["ball_angular_velocity"][0].tolist() == [0, 6, 0]
    assert frames["car_boost"][0, 0] == 20
    assert frames["car_controls"][0, 0].tolist() == [1, -1, 0, 0, 0, 0, 0, 1]
    np.testing.assert_allclose(frames["time"], [0, 0.1, 0.2, 0.3, 0.3, 0.4])
    assert np.flatnonzero(frames["cut"]).tolist() == [0, 4]
    assert frames["orange_score"].tolist() == [0, 0, 0, 1, 1, 1]
    assert (frames["episode_ticks"] // 120).tolist() == [298, 299, 300, 300, 300, 301]
    assert frames["overtime"].tolist() == [False] * 5 + [True]
    assert frames["boost_pad_active"][:, 1].tolist() == [1, 0, 0, 1, 1, 1]
    assert frames["car_demoed"].T.tolist() == [[0] * 6, [1, 1, 0, 0, 1, 1], [0, 1, 1, 1, 0, 0]]
    assert np.argwhere(frames["event_touch"]).tolist() == [[1, 0], [2, 1]]


def test_a_damaged_replay_is_refused_by_the_real_decoder(replay):
    with pytest.raises(ValueError, match="cut short, damaged"):
        load_recording(replay)


def test_the_missing_extra_is_named(replay, monkeypatch):
    monkeypatch.setitem(sys.modules, "subtr_actor", None)
    with pytest.raises(ValueError, match="pip install subtr-actor-py"):
        load_recording(replay)


def test_an_oversized_replay_is_refused_undecoded(replay):
    with replay.open("r+b") as file:
        file.truncate(game_replay.MAX_REPLAY_BYTES + 1)
    with pytest.raises(ValueError, match="the limit is 64 MiB"):
        load_recording(replay)
