"""`accuracy --replays`, on a made-up replay in which the simulator itself stands in for the game."""

import pytest
import subtr_actor

from carl_taichi import Simulation
from carl_taichi.cli import main
from tests.replay.made_up import FRAME_SECONDS, Replay, parse
from tests.support import controls, result_of


def flight(path):
    """A car boosts through the air on full throttle, and the ball bounces. Each frame is a tick or two off its time."""
    replay, sim = Replay(25, ball=None), Simulation(1, 1, 0, device="cpu")
    ball, car = replay.spawn("Archetypes.Ball.Ball_Default"), replay.car(replay.player("A", 0), (0, 0), boost=255)
    replay.send(car, 0, "TAGame.Vehicle_TA:ReplicatedThrottle", 255)
    replay.send(car + 1, 0, "TAGame.CarComponent_TA:ReplicatedActive", 1)
    sim.set_state(ball_position=[[2000, 0, 1200]], ball_velocity=[[0, 500, 0]], car_boost=[[100]])
    sim.set_state(car_position=[[[0, -3000, 800]]], car_forward=[[[0, 0.8, 0.6]]], car_up=[[[0, -0.6, 0.8]]])
    for frame in range(replay.count):
        state = sim.get_state()
        replay.place(ball, frame, *(getattr(state, f"ball_{name}")[0].tolist() for name in ("position", "velocity")))
        motion = (getattr(state, f"car_{name}")[0, 0].tolist() for name in ("position", "velocity"))
        replay.place(car, frame, *motion, rotation=state.car_rotation[0, 0].tolist())
        sim.step(controls(sim, throttle=1, boost=1), round(120 * FRAME_SECONDS) + frame % 3 - 1)
    return replay.save(path)


def test_each_physics_is_measured_on_the_spans_of_a_replay(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(subtr_actor, "parse_replay", parse)
    flight(tmp_path / "a.replay"), flight(tmp_path / "b.REPLAY"), (tmp_path / "c.replay").write_bytes(b"")
    Replay(rules="Items").duel().save(tmp_path / "d.replay")
    result = result_of(capsys, "accuracy", "--replays", tmp_path)
    rows, reasons = {row["mechanic"]: row for row in result["rows"]}, list(result["skipped"].values())
    assert sorted(rows) == ["ball_bounces", "ball_flight", "boosted_flight"]
    assert rows["ball_flight"]["game"]["p90"] < 0.01 > rows["boosted_flight"]["game"]["velocity_p90"]
    assert rows["boosted_flight"]["rocketsim"]["velocity_median"] == pytest.approx(66.7 * 0.2, abs=1.2)
    assert [word in reason for word, reason in zip(("copy", "short", "rumble"), reasons, strict=True)] == [True] * 3


def test_a_folder_without_replays_is_an_error(tmp_path, capsys):
    assert main(["accuracy", "--replays", str(tmp_path)]) == 2
    assert "has none" in capsys.readouterr().err
