"""A policy through changes: widening, distilling, teachers, opponents, benchmarks and curricula."""

import json
import shutil

import gymnasium
import pytest
import torch

from carl_taichi import Simulation
from carl_taichi.cli import main
from carl_taichi.constants.actions import RLGYM_ACTIONS
from carl_taichi.env.observer import Observer
from carl_taichi.env.specs import AgentSpec
from carl_taichi.env.terms.starts import START_NAMES
from carl_taichi.gymnasium import (
    AdvancedObs,
    DefaultObs,
    DefaultObsV1,
    FrameStart,
    KickoffStart,
    MirroredStart,
    MixedStart,
    SoccarVectorEnv,
)
from carl_taichi.play.agents import scripted
from carl_taichi.policy.as_carl import AsCarl
from carl_taichi.policy.features import features_of
from carl_taichi.replay import load_recording
from carl_taichi.train import TrainConfig, load_policy, train
from carl_taichi.train.teacher import Teacher
from tests.support import ROOT, SAMPLES, nothing, play, result_of

SMALL = {"matches": 8, "rollout": 4, "minibatches": 2, "threads": 1}
FLAGS = "--matches 8 --rollout 4 --minibatches 2 --threads 1 --steps 1".split()


def run(out, steps=1, resume=False, **settings):
    """Gives each iteration's metrics."""
    seen = []
    train(TrainConfig(**SMALL | settings, callbacks=[seen.append]), out, steps=steps, resume=resume)
    return seen


def outputs(policy, observations):
    inputs = policy.inputs(observations)
    return policy.distribution(inputs).log_probs, policy.value(inputs)


class Holder:
    """An agent that holds its controls."""

    def __init__(self, *controls):
        self.controls = torch.tensor(controls, dtype=torch.float32)

    def act(self, state):
        return self.controls.expand(*state.car_boost.shape, 8)


@pytest.mark.parametrize(("size", "layers"), [(1, [320, 320, 320]), (1, [256, 200, 128, 256]), (2, [24, 16, 16])])
def test_a_wider_or_deeper_network_computes_the_same_and_all_of_it_learns(size, layers, tmp_path, device):
    source = "bot"
    if size > 1:
        run(source := tmp_path / "small", 300, team_size=size, width=16, device=device)
    run(tmp_path / "same", start_from=source, layers=layers, learning_rate=0, device=device)
    old, new = load_policy(source), load_policy(tmp_path / "same")
    new.feature_stats, new.return_stats = old.feature_stats, old.return_stats  # a rollout has moved them
    observations = torch.rand(50, *old.spec.observation_shape) - 0.5
    torch.testing.assert_close(outputs(new, observations), outputs(old, observations), atol=1e-3, rtol=1e-4)
    run(tmp_path / "same", 200, resume=True, learning_rate=1e-3, device=device)
    later = load_policy(tmp_path / "same")
    assert (later.actor[-2].weight[-8:] != new.actor[-2].weight[-8:]).any()
    assert (later.head.output.weight[:, -8:] != new.head.output.weight[:, -8:]).any()


def test_a_new_run_goes_on_along_its_sources_schedules(tmp_path):
    rewards = {"air": {0: 1, 640: 3}}
    run(tmp_path / "old", 128, learning_rate={0: 1e-3, 640: 0}, rewards=rewards, past_opponents=0)
    seen = run(tmp_path / "new", 128, start_from=tmp_path / "old", past_opponents=0)
    assert [each["ppo/learning_rate"] for each in seen] == pytest.approx([8e-4, 7e-4])
    assert [each["reward/total"] / each["reward/air"] for each in seen] == pytest.approx([1.4, 1.6], rel=1e-4)
    assert run(tmp_path / "given", start_from=tmp_path / "old", learning_rate=0.5)[0]["ppo/learning_rate"] == 0.5


def test_rewards_that_were_code_are_never_dropped_in_silence(tmp_path):
    run(tmp_path / "old", rewards={"goal": 1, nothing: 1})
    with pytest.raises(ValueError, match="trained with your own rewards"):
        run(tmp_path / "new", start_from=tmp_path / "old")
    assert "reward/air" in run(tmp_path / "new", start_from=tmp_path / "old", rewards={"air": 1})[0]


def test_an_outside_policy_waits_for_its_critic_across_a_resume(tmp_path, device):
    source = f"{SAMPLES / 'rlgym-ppo'}:default"
    first = run(tmp_path, 128, start_from=source, warmup_iterations=3, device=device)
    waiting = load_policy(tmp_path)
    assert torch.equal(waiting.head.output.weight, load_policy(source).head.output.weight)
    assert not torch.equal(waiting.critic[0].weight, load_policy(source).critic[0].weight)
    later = run(tmp_path, 128, resume=True, device=device)
    assert ["ppo/kl" in each for each in first + later] == [False, False, False, True]
    assert (later[-1]["ppo/learning_rate"], "reward/boost_gained" in later[-1]) == (1e-4, True)
    assert not torch.equal(load_policy(tmp_path).head.output.weight, waiting.head.output.weight)


@pytest.mark.parametrize(
    "changes",
    [
        {"env": {"observation": "rlgym", "actions": "rlgym"}},
        {"env": {"actions": "controls"}},
        {"width": 32},
        {"team_size": 2, "features": "teams"},
    ],
    ids=str,
)
def test_what_cannot_be_copied_is_distilled_and_resumes_from_the_folders_copy(changes, tmp_path, device):
    shutil.copy(ROOT / "carl_taichi/policy/bot.pt", source := tmp_path / "private-name.pt")
    settings = {"matches": 32, "rollout": 8, "minibatches": 4, "device": device}
    first = run(tmp_path / "run", 6000, start_from=source, **settings, **changes)
    source.unlink()
    later = run((tmp_path / "run").rename(tmp_path / "moved"), 12_000, resume=True, **settings)
    assert "ppo/kl" not in later[0]
    assert later[-1]["teacher/loss"] < 0.85 * first[0]["teacher/loss"]
    assert not any(b"private-name" in path.read_bytes() for path in (tmp_path / "moved").rglob("*.*"))


@pytest.mark.parametrize(
    ("controls", "height", "nearest"),
    [
        ([1, -1, 1, -1, 1, 0, 0, 1], 17, [1, -1, 0, -1, 0, 0, 0, 1]),  # on the ground, pitch and roll do nothing
        ([1, -1, 1, -1, 1, 0, 0, 1], 900, [0, -1, 1, -1, 1, 0, 0, 0]),  # in the air, the throttle next to nothing
        ([1, 1, -1, 1, 0, 1, 0, 0], 900, [0, 0, -1, 0, 1, 1, 0, 1]),  # the table dodges sideways by roll
    ],
)
def test_a_teachers_controls_become_the_action_with_the_nearest_effect(controls, height, nearest, device):
    env = SoccarVectorEnv(1, 1, 0, actions="rlgym", device=device)
    env.simulation.set_state(car_position=[[[0, -2000, height]]])
    teacher = Teacher(scripted("fixed", lambda state, _: Holder(*controls).act(state)), env, seed=0)
    assert list(RLGYM_ACTIONS[teacher.actions(torch.zeros(1, dtype=torch.int64, device=device)).item()]) == nearest


@pytest.mark.parametrize(
    "observation", [DefaultObs(), DefaultObs(None, pos_coef=[1, 2, 3]), DefaultObsV1(), AdvancedObs()]
)
def test_the_ego_features_of_rlgyms_observations_are_carls_but_for_the_pads_and_jumps(observation):
    sim = Simulation(16, 2, 2, device="cpu")
    play(sim, 40)
    ours, theirs = (Observer(AgentSpec(observation=each), sim)().flatten(0, 1) for each in ("carl", observation))
    expected, got = features_of("ego", ours), features_of("ego", AsCarl(observation, sim.match)(theirs))
    differing = (~torch.isclose(got, expected, atol=1e-4)).any(0).nonzero().flatten().tolist()
    assert set(differing) <= {*range(48, 62), 79, 97, 115}  # and demoed, for which RLGym 2 has a timer


def test_a_teacher_pulls_the_policy_until_its_weight_has_faded(tmp_path, device):
    space = gymnasium.spaces.Discrete(3)
    env = {
        "actions": lambda actions: (actions[..., None] - 1) * torch.eye(8, device=device)[1],
        "single_action_space": space,
    }
    settings = {"teacher": Holder(0, 1, 0, 0, 0, 0, 0, 0), "teacher_weight": {0: 20, 1200: 20, 1201: 0}}
    seen = run(tmp_path, 1400, env=env, device=device, **settings)
    assert seen[0]["teacher/loss"] > 0.9 > 0.2 > seen[18]["teacher/loss"]
    assert ("teacher/loss" in seen[-1], seen[-1]["ppo/entropy"] < 0.5) == (False, True)
    with pytest.raises(ValueError, match="trained with your own teacher"):
        run(tmp_path, resume=True, env=env, device=device)


def test_a_teacher_that_joins_a_run_fades_from_there(tmp_path, capsys):
    result_of(capsys, "train", "--out", tmp_path, *FLAGS)
    result = result_of(capsys, "train", "--out", tmp_path, *FLAGS, "--resume", "--teacher", "chase")
    assert result["changed"] == {"teacher": [None, "chase"], "teacher_weight": [None, "64:1,20000064:0"]}
    assert "changed" not in result_of(capsys, "train", "--out", tmp_path, *FLAGS, "--resume", "--teacher", "chase")


def test_opponents_take_their_scheduled_shares_and_are_not_learned_from(tmp_path, device):
    seen = []

    def note(context):
        seen.append(context.current.car_controls[:, 1, 0].tolist())
        return nothing(context).to(device)

    opponents = {Holder(0.25, *[0] * 7): 0.25, Holder(0.5, *[0] * 7): {0: 0, 100: 0, 101: 0.5}}
    metrics = run(tmp_path, 150, opponents=opponents, past_opponents=0.125, rewards={note: 1}, device=device)
    assert [each["steps"] for each in metrics] == [4 * 13, 8 * 13, 8 * 13 + 4 * 9, 8 * 13 + 8 * 9]
    assert (seen[0][5:7], 0.5 in seen[0]) == ([0.25] * 2, False)
    assert seen[15][1:7] == [0.5] * 4 + [0.25] * 2


def test_benchmarks_are_in_the_log_and_leave_the_training_as_it_was(tmp_path, capsys):
    shutil.copy(SAMPLES / "checkpoint-v1.pt", weak := tmp_path / "weak.pt")
    flags = "train", *FLAGS, "--start-from", "bot", "--opponents", "chase=0.25", "--out"
    result = result_of(capsys, *flags, tmp_path / "with", "--benchmarks", "idle", weak)
    result_of(capsys, *flags, tmp_path / "without")
    assert (result["benchmark/idle/goal_share"], result["benchmark/weak.pt/goals"] > 0) == (1, True)
    assert torch.equal(*(load_policy(tmp_path / name).actor[0].weight for name in ("with", "without")))
    weak.unlink()
    result_of(capsys, "train", *FLAGS, "--resume", "--out", tmp_path / "with")
    entry = json.loads((tmp_path / "with/progress.jsonl").read_text().splitlines()[-1])
    assert ("benchmark/weak.pt/goal_share" in entry, "changed" in entry) == (True, False)


def test_team_spirit_and_the_mix_of_starts_follow_their_schedules(tmp_path):
    seen = []

    def first_car(context):
        seen.append(context.current.ball_position[:, 2].mean().item())
        return torch.eye(4)[0].expand(8, 4)

    state = SoccarVectorEnv(1, 2, 2).simulation.get_state()
    high = FrameStart({name: getattr(state, name) for name in START_NAMES} | {"ball_position": [[0, 0, 1500]]})
    starts = MirroredStart(MixedStart({KickoffStart(): {0: 1, 100: 0}, high: lambda steps: float(steps > 0)}))
    env = {"reset_state_provider": starts, "max_episode_steps": 1}
    settings = {"team_size": 2, "team_spirit": {0: 0, 100: 1}, "rewards": {first_car: 1}, "env": env}
    result = train(TrainConfig(**SMALL, **settings), tmp_path, steps=200)
    assert (seen[3] < 100, seen[7] > 1400) == (True, True)
    rewards = [each.tolist() for each in load_recording(result["recording"]).matches[0]["reward"] if each.any()]
    assert (rewards[0], rewards[-1]) == ([1, 0, 0, 0], [0.5, 0.5, 0, 0])


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--opponents chase=0.5 idle=0.45", "must add up to at most 1, got 1.05"),
        ("--opponents chase=0:0,1e9:1", "got 1.1 at step 1,000,000,000"),
        ("--opponents chase=2", "the share of 'chase' must be between 0 and 1"),
        ("--opponents bot=0:0,9:0.1 --game-mode snowday", "bot must play 1v1 snowday"),
        ("--benchmarks bot --game-mode snowday", "bot must play 1v1 snowday"),
        ("--benchmarks nobody", "A player is idle"),
        ("--teacher-weight 1", "no effect without a teacher"),
        ("--start-from bot --width 8 --teacher chase", "a second teacher"),
        ("--task hopper --opponents chase=0.1", "no effect on the task hopper"),
    ],
)
def test_bad_input_gives_one_line_before_anything_is_written(flags, says, tmp_path, capsys):
    assert main(["train", "--out", str(tmp_path / "run"), *FLAGS, *flags.split()]) == 2
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "compiling kernels" not in line]
    assert (says in line, list(tmp_path.iterdir())) == (True, []), line
