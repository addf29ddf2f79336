"""`eval`'s statistics, conceded goals and picture, and what a recording says of a policy."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from PIL import Image

from carl_taichi import Simulation
from carl_taichi.cli import main
from carl_taichi.env.actions import Actions
from carl_taichi.gymnasium import PackStart, SoccarVectorEnv
from carl_taichi.packs import TrainingPack
from carl_taichi.play import conceded
from carl_taichi.play.matches import Matches
from carl_taichi.play.pitch_picture import CELLS, PitchPicture
from carl_taichi.play.players import player_named
from carl_taichi.play.series import round_robin
from carl_taichi.play.statistics import SeriesStatistics
from carl_taichi.policy.explanation import explanation
from carl_taichi.policy.policy import History
from carl_taichi.replay import load_recording
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.train import load_policy
from tests.support import result_of
from tests.train.learners import ppo_of

SHORT = ("--games", 4, "--seconds", 25)


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def watch(watchers, device="cpu"):
    players = [player_named("idle"), player_named("bot")]
    return round_robin(players, MatchSpec(), 4, 25, lambda share: None, watchers, device=device)


@pytest.mark.parametrize(("teams", "scorer"), [(1, "bot"), (2, "chase")])
def test_each_conceded_goal_becomes_a_clip_and_a_shot_at_blues_net(teams, scorer, capsys):
    files = "--conceded", "lost.toml", "--out", "lost.npz", "--lead", 2, "--team-size", teams
    games = 24  # chase scores in about half, and each colour must concede
    result = result_of(capsys, "eval", "idle", "--against", scorer, *SHORT, "--games", games, *files)
    player, against = result["statistics"].values()
    assert (
        player["goals_per_minute"],
        against["goals_per_minute"],
        against["goals_per_minute_error"],
    ) == pytest.approx(
        (result["goals_per_minute"], result["goals_against_per_minute"], result["goals_against_per_minute_error"])
    )
    assert player["mean_speed"] < 100 < 700 < against["mean_speed"]
    pack, clips = TrainingPack.load("lost.toml"), load_recording("lost.npz").matches
    goals = round(result["goals_against_per_minute"] * games * 25 / 60)
    assert result["conceded"] == {"goals": goals, "pack": "lost.toml", "recording": "lost.npz"}
    assert len(pack.shots) == len(clips) == goals
    assert {clip["followed_car"][0] for clip in clips.values()} == {0, teams}
    for shot, clip in zip(pack.shots, clips.values(), strict=True):
        car, side = clip["followed_car"][0], -1 if clip["followed_car"][0] else 1
        assert clip["goal"].tolist() == [0] * (len(clip["goal"]) - 1) + [-side]
        assert (clip["cut"].sum(), clip["time"][0], shot.objective) == (1, 0, "save")
        assert 2 < clip["time"][-1] < 5.01
        frame = np.abs(clip["time"] - (clip["time"][-1] - shot.seconds + conceded.SPARE_SECONDS)).argmin()
        np.testing.assert_allclose(shot.ball.velocity, clip["ball_velocity"][frame] * (side, side, 1), atol=1e-3)
        if teams == 1:
            np.testing.assert_allclose(shot.car.position, clip["car_position"][frame, car] * (side, side, 1), atol=1e-3)

    assert (
        result_of(capsys, "eval", "idle", "--against", scorer, "--pack", "lost.toml", "--games", 1)["success_rate"]
        < 0.3
    )
    env = SoccarVectorEnv(8, teams, teams, reset_state_provider=PackStart("lost.toml"), device="cpu")
    env.reset()
    starts = np.array([shot.ball.position for shot in pack.shots])
    assert np.abs(env.simulation.get_state().ball_position.numpy()[:, None] - starts).sum(-1).min(1).max() < 0.01


def test_with_no_goal_conceded_no_file_is_touched(tmp_path, capsys):
    (tmp_path / "lost.toml").write_text("mine")
    result = result_of(
        capsys, "eval", "idle", "--games", 1, "--seconds", 1, "--conceded", "lost.toml", "--out", "a.npz"
    )
    assert result["conceded"] == {"goals": 0, "pack": None, "recording": None}
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]


def test_too_many_goals_are_sampled(monkeypatch, device):
    monkeypatch.setattr(conceded, "MAX_MATCHES", 4)
    series = watch([lost := conceded.Conceded(2, 0, explained=False)], device)
    assert len(lost.pack("lost").shots) == 4 < series.goals[..., 1].sum()


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("idle --conceded step-1.pt", "must end in .toml"),
        ("idle --out clips.toml", "must end in .npz"),
        ("idle --picture a.gif", "must end in .png"),
        ("idle --lead 2", "goes with --conceded"),
        ("idle --pack saves --out a.npz", "does not go with --pack"),
    ],
)
def test_a_mistake_is_named_before_the_series(arguments, says, capsys):
    assert main(["eval", *arguments.split()]) == 2
    assert says in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "unknown"), [("--game-mode=hoops", "shots_per_minute"), ("--engine=rocketsim", "flips_per_minute")]
)
def test_what_cannot_be_counted_is_null(flag, unknown, capsys):
    statistics = result_of(capsys, "eval", "chase", "--games", 2, "--seconds", 5, flag, "--picture", "a.svg")
    assert statistics["statistics"]["player"][unknown] is None
    assert statistics["statistics"]["player"]["mean_speed"] > 500


def test_the_picture_has_each_side_attacking_the_same_way(tmp_path, device):
    series = watch([statistics := SeriesStatistics(), picture := PitchPicture(statistics)], device)
    (idle_time, *idle_marks), (bot_time, _, goals, _) = picture.cells.cpu()
    assert idle_time[:, : CELLS // 2].sum() > 0.95 * idle_time.sum() > 0.9 * bot_time.sum() == 0.9 * 4 * 25 * 15
    assert idle_marks[0].sum() == 0 < goals.sum() == series.goals[..., 1].sum() - idle_marks[2].sum()
    picture.save(tmp_path / "series.png", ["$x^{$ 猫", "bot"])
    pixels = np.asarray(Image.open(tmp_path / "series.png").convert("RGB")).astype(int)
    is_red = pixels[..., 0] > pixels[..., 2] + 80
    assert is_red[len(pixels) // 2 :, 600:].sum() > 2 * is_red[: len(pixels) // 2].sum()


def test_a_saved_pack_opens_as_it_was(tmp_path):
    saves = TrainingPack.load("saves")
    pack = TrainingPack(
        name='"""\n[[shots]]\\', description="é\x07", shots=(*saves.shots, *TrainingPack.load("aerials").shots)
    )
    pack.save(tmp_path / "copy.toml")
    assert TrainingPack.load(tmp_path / "copy.toml") == pack


def test_a_recording_has_a_policys_value_chances_and_rewards(device):
    bot, seen = load_policy("bot").to(device), []
    rewards = {"goal": 10, "speed_toward_ball": {0: 0.03, 50: 0.008}, "facing_ball": {0: 1, 50: 0}}
    bot.history = History(100, {"rewards": rewards})
    with Simulation(2, device=device) as sim:
        matches = Matches(sim, [player_named("chase"), player_named(bot)], torch.tensor([0, 1]))
        capture = matches.record(torch.tensor([1], device=device))
        for _ in matches.play(2):
            seen.append(matches._lineup.seats[1][0].observations[1, 1])
    capture.recording(capture.take()).save("match.npz")
    recording = load_recording("match.npz")
    frames = {name: each[1:] for name, each in recording.matches[1].items()}
    with torch.no_grad():
        np.testing.assert_allclose(frames["value"][:, 1], bot.value(bot.inputs(torch.stack(seen))).cpu(), atol=1e-4)
    assert not any(frames[name][:, 0].any() for name in ("value", "control_probabilities", "reward_weights"))
    made = frames["car_controls"][:, 1].astype(int)[..., None] + 1
    assert np.take_along_axis(frames["control_probabilities"][:, 1], made, axis=-1).mean() > 0.7
    weights = dict(zip(recording.settings["reward_terms"], frames["reward_weights"][0, 1], strict=True))
    assert (weights["goal"], weights["speed_toward_ball"], "facing_ball" in weights) == (10, np.float32(0.008), False)
    way = frames["ball_position"] - frames["car_position"][:, 1]
    speed = (frames["car_velocity"][:, 1] * way).sum(-1) / np.linalg.norm(way, axis=-1) / 2300
    np.testing.assert_allclose(frames["reward_terms"][:, 1, [*weights].index("speed_toward_ball")], speed, atol=1e-5)


@pytest.mark.parametrize("env", [{}, {"actions": "rlgym"}, {"actions": "controls"}, {"discrete_actions": False}])
def test_the_chances_are_those_of_the_sampled_controls(env):
    ppo = ppo_of("cpu", matches=4000, rollout=1, minibatches=1, env=env)
    policy, observations = ppo.policy, ppo.observation[:1].expand(8000, -1)
    torch.nn.init.normal_(policy.head.output.bias, generator=ppo.generator)
    actions = policy.act(observations, ppo.generator).unflatten(0, (4000, 2))
    controls = Actions(policy.spec.agent, ppo.env.env.simulation).as_controls(actions).flatten(0, 1)
    controls[:, 5:].clamp_(min=0)
    sampled = (controls.round().clamp(-1, 1)[..., None] == torch.tensor([-1, 0, 1])).float().mean(0)
    given = explanation(policy, observations[None, :1], torch.ones(1, 1, dtype=torch.bool))["control_probabilities"]
    torch.testing.assert_close(given[0, 0], sampled, atol=0.025, rtol=0)


def test_actions_of_the_users_own_have_a_value_and_no_chances():
    env = {"actions": lambda actions: actions[..., None].expand(-1, -1, 8), "single_action_space": spaces.Discrete(2)}
    ppo = ppo_of("cpu", matches=2, rollout=1, minibatches=1, env=env)
    notes = explanation(ppo.policy, ppo.observation[None], torch.ones(1, 4, dtype=torch.bool))
    assert notes["value"].all()
    assert not notes["control_probabilities"].any()
