import dataclasses

import pytest
import torch

from carl_taichi.gymnasium import PackStart, SoccarVectorEnv
from carl_taichi.packs import BallState, CarState, Shot, TrainingPack
from carl_taichi.packs.pack import MAX_BYTES, shipped_packs
from carl_taichi.play.agents import scripted
from carl_taichi.play.attempts import success_by_shot
from carl_taichi.play.players import player_named
from carl_taichi.state.match_spec import MatchSpec
from tests.support import SAMPLES, result_of

SAMPLE = SAMPLES / "pack-v1.toml"
SHOT = "version = 1\n[[shots]]\nball = { position = [0, 0, 93] }\ncar = { position = [0, -900, 17] }\n"


def rates(pack, player, attempts=4):
    match = MatchSpec().with_teams(*[max(max(shot.teams) for shot in pack.shots)] * 2)
    shots, _ = success_by_shot(pack, [player, player_named("idle")], match, attempts, lambda share: None, device="cpu")
    return {shot["name"]: shot["success_rate"] for shot in shots}


def test_version_1_opens_however_it_was_saved(tmp_path):
    pack = TrainingPack.load(SAMPLE)
    first, second = pack.shots
    assert (first.objective, first.seconds, first.car.boost, first.opponents[0].velocity) == (
        "save",
        2,
        12,
        (0, -300, 0),
    )
    assert (second.name, second.objective, second.seconds, second.car.boost) == ("shot 2", "goal", 1.5, 100)
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "a.TOML").write_text(SAMPLE.read_text(), encoding, newline="\r\n")
        assert TrainingPack.load(tmp_path / "a.TOML") == pack


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "not a training pack"),
        ("version = 2", "has version 2"),
        ("version = '1'", "without quotes"),
        ("version = 1\nshots = []", "from 1 to 10,000 shots"),
        (SHOT + "seconds = 1,5", "not valid TOML"),
        (SHOT + "secnds = 3", "shot 1: .*did you mean 'seconds'"),
        (SHOT + "objective = 'win'", "shot 1: objective must be one of"),
        (SHOT + "[[shots]]\nball = { position = [0, 0, 93] }", "shot 2: car is missing"),
        (SHOT.replace("0, 0, 93", "0, 93"), r"shot 1: ball: position must be \[x, y, z\]"),
        (SHOT.replace("0, 0, 93", "0, 93, 0"), "above the floor"),
        (SHOT.replace("-900", "nan"), "shot 1: car: position must be finite"),
        (SHOT.replace("17]", "17], boost = 101"), "between 0 and 100"),
        (SHOT.replace("17]", "17], forward = [0, 0, 1]"), "neither zero nor parallel"),
        ("#" * (MAX_BYTES + 1), "limit of 16 MiB"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistake_is_named_with_its_place(text, says, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(ValueError, match=rf"mine\.toml.*{says}"):
        TrainingPack.load(tmp_path / "mine.toml")


def test_episodes_start_at_the_shots_and_other_cars_wait_apart(device):
    env = SoccarVectorEnv(64, 2, 2, reset_state_provider=PackStart(SAMPLE), device=device)
    env.reset(seed=0)
    state = env.simulation.get_state()
    is_first = state.car_boost[:, 0] == 12
    assert 16 < is_first.sum() < 48
    across = state.ball_position[is_first, 0]
    assert 2400 <= across.min() < 2450 < 2550 < across.max() <= 2600
    assert state.ball_position[~is_first, 1].unique().tolist() == [4500]
    assert state.car_position[is_first, 2].unique(dim=0).tolist() == [[0, 1000, 17]]
    assert state.car_on_ground.all()
    bodies = torch.cat([state.car_position, state.ball_position[:, None]], dim=1)[is_first]
    assert (torch.cdist(bodies, bodies) + 1e4 * torch.eye(5, device=device)).min() > 700
    with pytest.raises(ValueError, match="'wide of the net' of 'sample' needs teams of at least 1v1, got 1v0"):
        SoccarVectorEnv(1, 1, 0, reset_state_provider=PackStart(SAMPLE), device=device)


def test_each_objective_is_judged_by_its_own_rule():
    """The car does nothing, so it meets the ball only where it starts on its way there."""
    aside, charging = CarState(position=(2000, 0, 17)), CarState(position=(0, 4200, 17), velocity=(0, 1500, 0))
    resting = BallState(position=(0, 4500, 93.15))
    scoring, conceding = (BallState(position=(0, side * 4500, 93.15), velocity=(0, side * 1500, 0)) for side in (1, -1))
    struck = Shot(name="struck in", ball=resting, car=charging, seconds=1.5)
    changes = {
        "struck in": ({}, 1),
        "too slow": ({"seconds": 0.3}, 0),
        "in by itself": ({"ball": scoring, "car": aside}, 0),
        "touched": ({"objective": "touch", "seconds": 0.3}, 1),
        "touched too low": ({"objective": "touch", "min_touch_height": 400}, 0),
        "never in danger": ({"objective": "save", "car": aside}, 1),
        "conceded": ({"objective": "save", "ball": conceding, "car": aside}, 0),
    }
    shots = [dataclasses.replace(struck, name=name, **change) for name, (change, _) in changes.items()]
    result = rates(TrainingPack(name="rules", shots=shots), player_named("idle"), 1)
    assert result == {name: rate for name, (_, rate) in changes.items()}


@pytest.mark.parametrize("name", shipped_packs())
def test_no_shipped_shot_succeeds_by_itself(name):
    assert set(rates(TrainingPack.load(name), player_named("idle"), 16).values()) == {0}


def fly_at_the_ball(state, generator):
    """Jumps, and points the nose along the acceleration that meets the ball at the time when that is least."""
    times = torch.linspace(0.1, 2.2, 22)[:, None, None, None]
    gap, closing = state.ball_position[:, None] - state.car_position, state.ball_velocity[:, None] - state.car_velocity
    needs = 2 * (gap + closing * times) / times**2  # gravity pulls on both alike
    height = state.ball_position[:, None, 2:] + state.ball_velocity[:, None, 2:] * times - 325 * times**2
    need = needs.take_along_dim((needs.norm(dim=-1, keepdim=True) + 1e4 * (height < 750)).argmin(0, True), 0)[0]
    turn = (
        5 * torch.linalg.cross(state.car_forward, need / need.norm(dim=-1, keepdim=True)) - state.car_angular_velocity
    )
    pitch, yaw = -(turn * state.car_right).sum(-1), (turn * state.car_up).sum(-1)
    boost = (need * state.car_forward).sum(-1) > (0.8 * need.norm(dim=-1)).clamp(min=300)
    none, jump = torch.zeros_like(yaw), (state.episode_ticks < 26)[:, None].expand_as(yaw)
    return torch.stack([none, none, pitch, yaw, none, jump, boost, none], dim=-1)


def test_every_shipped_aerial_can_be_reached():
    assert min(rates(TrainingPack.load("aerials"), scripted("flyer", fly_at_the_ball), 8).values()) > 0


def test_eval_gives_the_success_rate_by_shot(capsys):
    result = result_of(capsys, "eval", "idle", "--pack", SAMPLE, "--games", 3, "--device", "cpu")
    assert (result["pack"], result["attempts"], result["success_rate"]) == ("sample", 3, 1)
    assert [(shot["name"], shot["successes"]) for shot in result["shots"]] == [("wide of the net", 3), ("shot 2", 3)]
    hurried = result_of(capsys, "eval", "chase", "--pack", "saves", "--games", 2, "--seconds", 1, "--device", "cpu")
    assert hurried["success_rate"] == 1
