import sys
import warnings

import numpy as np
import pytest
import subtr_actor
from scipy.spatial.transform import Rotation

from carl_taichi.constants import BOOST_PAD_POSITIONS
from carl_taichi.replay import game_replay, load_recording
from tests.replay.made_up import Replay, link, parse

SCORE, ACTIVE = "Engine.TeamInfo:Score", "TAGame.CarComponent_TA:ReplicatedActive"


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Gives the settings and the frames, having checked that the caveats came as one warning."""
    monkeypatch.setattr(subtr_actor, "parse_replay", parse)

    def read(replay):
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            recording = load_recording(replay.save(tmp_path / "match.replay"))
        caveats = recording.settings["caveats"]
        assert [str(each.message) for each in said] == [f"{tmp_path}/match.replay: {'; '.join(caveats)}"] * bool(
            caveats
        )
        return recording.settings, recording.matches[0]

    return read


def frames_where(flags):
    return np.flatnonzero(flags).tolist()


def test_a_replay_becomes_a_recording_in_our_units(read, tmp_path):
    replay = Replay(12).duel()
    car, tank = replay.cars[0], replay.cars[0] + 1
    replay.place(car, 2, (100, -900, 17), (500, 0, 0), (0, 0, 550), (0, 0, 1, 0))
    for attribute, value in (("ReplicatedThrottle", 255), ("ReplicatedSteer", 0), ("bReplicatedHandbrake", True)):
        replay.send(car, 2, f"TAGame.Vehicle_TA:{attribute}", value)
    replay.send(tank, 2, ACTIVE, 1)
    replay.send(tank, 5, ACTIVE, 2)
    replay.send(tank, 7, "TAGame.CarComponent_Boost_TA:ReplicatedBoostAmount", 51)
    for frame, team in ((3, 1), (4, 1), (6, 0)):  # the second is a keyframe's repeat
        replay.send(replay.ball, frame, "TAGame.Ball_TA:HitTeamNum", team)
    settings, frames = read(replay)
    assert (settings["game_mode"], settings["player_names"], settings["caveats"]) == ("soccar", ["A", "B"], [])
    np.testing.assert_allclose(frames["car_position"][:4, 0, 0], [0, 50, 100, 100], atol=1e-3)
    np.testing.assert_allclose(frames["car_rotation"][1, 0], [0, 0, 0.5**0.5, 0.5**0.5], atol=1e-6)
    assert frames["car_angular_velocity"][2, 0].tolist() == [0, 0, 5.5]
    assert frames["car_controls"][2, 0].tolist() == [1, -1, 0, 0, 0, 0, 1, 1]
    np.testing.assert_allclose(frames["car_boost"][2:8, 0], np.array([100, 90, 80, 70, 70, 60]) / 3, atol=1e-3)
    assert np.argwhere(frames["event_touch"]).tolist() == [[3, 1], [6, 0]]
    load_recording(tmp_path / "match.replay").save(tmp_path / "copy.npz")
    assert np.array_equal(load_recording(tmp_path / "copy.npz").matches[0]["car_boost"], frames["car_boost"])


@pytest.mark.parametrize(("net_version", "place_unit", "speed_unit"), [(None, 100, 10), (2, 100, 10), (5, 1, 1)])
def test_the_units_and_angles_of_old_replays(read, net_version, place_unit, speed_unit):
    replay = Replay(3, net_version=net_version).duel()
    replay.place(replay.cars[0], 2, (10, 20, 3), (4, 5, 6), (10, 0, 0), (0.1, -0.7, 0.4, 0))
    frames = {name: values[2, 0] for name, values in read(replay)[1].items() if name.startswith("car_")}
    assert frames["car_position"].tolist() == [10 * place_unit, 20 * place_unit, 3 * place_unit]
    np.testing.assert_allclose(frames["car_velocity"], np.array([4, 5, 6]) * speed_unit)
    np.testing.assert_allclose(frames["car_angular_velocity"], [0.1 * speed_unit, 0, 0])
    expected = Rotation.from_euler("ZYX", np.pi * np.array([-0.7, 0.1, -0.4])).as_matrix()
    np.testing.assert_allclose(Rotation.from_quat(frames["car_rotation"]).as_matrix(), expected, atol=1e-6)


def test_the_clock_skips_a_goal_s_replay_and_runs_into_overtime(read):
    replay = Replay(6).duel()
    for frame, left in enumerate((2, 1, 0, 0, 0, 1)):
        replay.send(replay.game, frame, "TAGame.GameEvent_Soccar_TA:SecondsRemaining", left)
        replay.frames[frame]["time"] += 6 * (frame >= 4)
    frames = read(replay)[1]
    np.testing.assert_allclose(frames["time"], [0, 0.1, 0.2, 0.3, 0.3, 0.4])
    assert (frames_where(frames["cut"]), frames_where(frames["overtime"])) == ([0, 4], [5])
    assert (frames["episode_ticks"] // 120).tolist() == [298, 299, 300, 300, 300, 301]


def test_the_score_begins_as_the_scoreboard_s_and_ends_as_the_header_s(read):
    """The recorder joined at 0-2, and the replay ends on a goal that only the header has."""
    goals = [{"frame": 41, "PlayerTeam": 0}, {"frame": 100, "PlayerTeam": 0}]
    replay = Replay(Team0Score=2, Team1Score=2, Goals=goals).duel()
    for team, frame, score in ((1, 2, 2), (0, 40, 1), (0, 60, 1)):
        replay.send(replay.teams[team], frame, SCORE, score)
    settings, frames = read(replay)
    assert frames["blue_score"].tolist() == [0] * 40 + [1] * 59 + [2]
    assert frames["orange_score"].tolist() == [2] * 100
    assert (frames_where(frames["goal"]), settings["caveats"]) == ([40, 99], [])


def test_a_goal_that_no_frame_shows_is_counted_but_not_placed(read):
    settings, frames = read(Replay(Team1Score=1).duel())
    assert (frames["orange_score"][-2:].tolist(), frames["goal"].any()) == ([0, 1], False)
    assert settings["caveats"] == ["its frames show 0 of orange's goals; the last frame has the header's 1"]


def test_players_join_leave_rejoin_and_change_sides(read):
    replay = Replay(300)
    replay.car(replay.player("Stays", 0), (0, -900))
    replay.car(replay.player("Rejoins", 1), (0, 900), 0, 60)
    replay.car(replay.player("Rejoins", 1, first=200), (0, 1100), 200)
    turncoat = replay.player("Turns", 1, first=70)
    replay.car(turncoat, (500, 0), 70, 150)
    replay.send(turncoat, 150, "Engine.PlayerReplicationInfo:Team", link(replay.teams[0]))
    replay.car(turncoat, (600, 0), 160)
    replay.player("Watches", 1)
    settings, frames = read(replay)
    assert (settings["n_blue"], settings["player_names"]) == (2, ["Stays", "Turns", "Rejoins", "Turns"])
    spans = [[*range(300)], [*range(160, 300)], [*range(60), *range(200, 300)], [*range(70, 150)]]
    assert [frames_where(column) for column in frames["car_present"].T] == spans
    assert np.array_equal(frames["car_demoed"], ~frames["car_present"])
    assert frames["car_position"][[0, 100, 250], 2, 1].tolist() == [900, 900, 1100]


def test_past_the_limit_a_newcomer_takes_a_leaver_s_place(read):
    replay = Replay()
    for number in range(10):
        replay.car(replay.player(str(number), 0), (100 * number, 0), 10 * number, 10 * number + 10)
    settings, frames = read(replay)
    assert (settings["n_blue"], settings["player_names"][0]) == (8, "0 / 8 / 9")
    assert frames["car_position"][[5, 85, 95], 0, 0].tolist() == [0, 800, 900]


def test_a_season_s_cars_are_followed(read):
    replay = Replay()
    replay.car(replay.player("A", 0), (7, 8), archetype="Archetypes.GameEvent.GameEvent_Season:CarArchetype")
    assert read(replay)[1]["car_position"][50, 0].tolist() == [7, 8, 17]


@pytest.mark.parametrize("attribute", ["Demolish", "DemolishGoalExplosion", "Demolish_CustomFX", "DemolishExtended"])
def test_demolitions_in_every_form(read, attribute):
    replay, refer = Replay(), link if "Extended" in attribute else int
    victim = replay.player("B", 1)
    attacker, wreck = replay.car(replay.player("A", 0), (0, 0)), replay.car(victim, (100, 0), 0, 45)
    for frame in (20, 30):  # the second is a keyframe's repeat
        replay.send(
            wreck, frame, f"TAGame.Car_TA:Replicated{attribute}", {"attacker": refer(attacker), "victim": refer(wreck)}
        )
    replay.send(wreck, 20, "Engine.Pawn:PlayerReplicationInfo", link(-1))
    replay.car(victim, (2304, 4608), 50)
    frames = read(replay)[1]
    assert np.argwhere(frames["event_demolition"]).tolist() == [[20, 0]]
    assert np.argwhere(frames["event_demolished"]).tolist() == [[20, 1]]
    assert frames_where(frames["car_demoed"][:, 1]) == [*range(20, 50)]
    assert frames["car_present"].all()


@pytest.mark.parametrize(
    ("attribute", "taken", "returned"), [("ReplicatedPickupData", True, True), ("NewReplicatedPickupData", 1, 255)]
)
def test_pads_go_and_return_in_both_forms(read, attribute, taken, returned):
    replay, index = Replay(200), 9
    car = replay.car(replay.player("A", 0), np.add(BOOST_PAD_POSITIONS[index][:2], 90).tolist())
    pad = replay.spawn("Park_P.TheWorld:PersistentLevel.VehiclePickup_Boost_TA_41")
    for frame, instigator in ((10, car), (30, car), (50, None), (100, car)):  # the last return is never sent
        value = {"instigator": instigator, "picked_up": taken if instigator else returned}
        replay.send(pad, frame, f"TAGame.VehiclePickup_TA:{attribute}", value)
    frames = read(replay)[1]
    assert frames_where(~frames["boost_pad_active"].all(axis=0)) == [index]
    assert frames_where(~frames["boost_pad_active"][:, index]) == [*range(10, 50), *range(100, 150)]
    assert frames_where(frames["event_pickup"]) == [10, 100]


@pytest.mark.parametrize(
    ("rules", "ball", "power_up", "mode"),
    [
        ("Basketball", "Ball_BasketBall", None, "hoops"),
        ("Basketball", "Ball_Puck", None, "hoops"),
        ("Hockey", "Ball_Puck", None, "snowday"),
        ("SnowDayTerritory", "Ball_Puck", None, "snowday"),
        ("Breakout", "Ball_Breakout", None, "dropshot"),
        ("GodBall", "Ball_God", None, "heatseeker"),
        ("Items", "Ball_Default", None, "rumble"),
        ("Soccar", "Ball_Default", "Tornado", "rumble"),
        ("Soccar", "Ball_Default", "Rugby", "spike rush"),
        ("Soccar", "CubeBall", None, "cubeball"),
        ("LTM_Moonball", "Ball_Default", None, "moonball"),
    ],
)
def test_another_mode_is_named(read, rules, ball, power_up, mode):
    replay = Replay(5, ball, rules).duel()
    if power_up:
        replay.spawn(f"Archetypes.SpecialPickups.SpecialPickup_{power_up}")
    assert read(replay)[0]["game_mode"] == mode


def test_a_mode_without_a_ball_is_named(read):
    with pytest.raises(ValueError, match="of knockout, has no ball"):
        read(Replay(5, None, "KnockOut").duel())


def test_an_unknown_body_is_reported_once(read, monkeypatch):
    listed = {"team_zero": [{"car_body_id": 9001, "car_hitbox_family": "Plank"}], "team_one": []}
    monkeypatch.setattr(subtr_actor, "get_replay_meta", lambda path: {"replay_meta": listed})
    replay = Replay(5)
    for number, body in enumerate((403, 9001, 9002, 9002)):
        replay.car(replay.player(str(number), 0, body), (200 * number, 0))
    settings = read(replay)[0]
    assert settings["car_bodies"] == ["dominus", "plank", "octane", "octane"]
    assert settings["caveats"] == ["car body 9002 is unknown, so the octane hitbox was assumed"]


def test_what_a_replay_lacks_or_changes_is_said(read):
    replay = Replay(5, MapName="Labs_Octagon_P")
    replay.car(replay.player("A", 0), (0, 0), boost=None)
    replay.send(replay.ball, 0, "TAGame.Ball_TA:ReplicatedBallScale", 2.0)
    settings, frames = read(replay)
    for caveat, words in zip(settings["caveats"], ("Labs_Octagon_P", "ball's size", "no boost amounts"), strict=True):
        assert words in caveat
    assert frames["ball_radius"][0] == 182.5


def test_the_checksum_is_the_game_s():
    """Bit by bit, as the format is documented: CRC-32's polynomial, highest bit first."""
    content, register = bytes(range(7, 200, 3)), ~0xEFCBF201 & 0xFFFFFFFF
    for byte in content:
        register ^= byte << 24
        for _ in range(8):
            register = (register << 1 ^ (0x04C11DB7 if register >> 31 else 0)) & 0xFFFFFFFF
    assert game_replay.checksum_of(content) == ~register & 0xFFFFFFFF


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda content: content, "is intact, but the installed subtr-actor-py cannot parse it"),
        (lambda content: content[:-1], "is cut short$"),
        (lambda content: content[:45], "is cut short$"),
        (lambda content: content[:-1] + b"?", "is damaged or was edited"),
    ],
)
def test_only_a_damaged_file_is_called_damaged(change, says, tmp_path):
    """The real parser makes nothing of a made-up file, as of one from a newer game."""
    path = Replay(5).duel().save(tmp_path / "a.replay")
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ValueError, match=says):
        load_recording(path)


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "subtr_actor", None)
    with pytest.raises(ValueError, match="pip install subtr-actor-py"):
        load_recording(Replay(5).save(tmp_path / "a.replay"))


def test_an_oversized_replay_is_refused_undecoded(tmp_path):
    with Replay(5).save(tmp_path / "a.replay").open("r+b") as file:
        file.truncate(game_replay.MAX_REPLAY_BYTES + 1)
    with pytest.raises(ValueError, match="the limit is 64 MiB"):
        load_recording(tmp_path / "a.replay")
