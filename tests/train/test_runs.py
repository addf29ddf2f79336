"""`carl-taichi train` and `eval`, and checkpoints."""

import errno
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from carl_taichi.cli import main
from carl_taichi.gymnasium import RandomStart, SoccarVectorEnv
from carl_taichi.policy import checkpoint
from carl_taichi.reference.vector_env import RocketSimVectorEnv
from carl_taichi.replay import load_recording
from carl_taichi.train import load_policy, ppo, ppo_loss
from tests.support import ROOT, SAMPLES, result_of, shell_words

SMALL = (
    "--matches 4 --rollout 4 --epochs 2 --minibatches 2 --width 4 --depth 1 --device cpu".split()
)  # 32 steps an iteration


def logged_steps(folder):
    return [json.loads(line)["steps"] for line in (folder / "progress.jsonl").read_text().splitlines()]


def test_a_run_writes_its_folder_and_resumes(tmp_path, capsys):
    folder = tmp_path / "my rün [1]"
    result = result_of(capsys, "train", "--out", folder, "--steps", 64, *SMALL)
    assert (result["steps"], len(load_recording(result["recording"]).matches)) == (64, 1)
    assert [event.step for event in EventAccumulator(str(folder)).Reload().Scalars("game/speed")] == [32, 64]
    before = torch.load(result["checkpoint"], weights_only=True)

    assert main(["train", "--out", str(folder), *SMALL]) == 2
    assert "--resume" in capsys.readouterr().err
    assert main(["train", "--out", str(folder), "--resume", "--width", "9"]) == 2
    assert "widths must stay [4]" in capsys.readouterr().err

    with (folder / "progress.jsonl").open("a") as log:
        log.write('{"steps": 640}\n{"ste')  # as a killed run leaves it
    result = result_of(capsys, "train", "--out", folder, "--resume", "--steps", 32, "--learning-rate", 0)
    after = torch.load(result["checkpoint"], weights_only=True)
    assert (after["steps"], after["settings"]["matches"], after["adam"][0]["step"]) == (96, 4, 12)
    assert torch.equal(after["policy"]["actor.0.weight"], before["policy"]["actor.0.weight"])
    assert logged_steps(folder) == [32, 64, 96]


def test_a_seed_decides_a_run_and_old_checkpoints_thin_out(tmp_path, capsys):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        options = "--steps", 32 * 12, "--seed", seed, "--save-seconds", 1e-9 if name == "a" else 60
        result_of(capsys, "train", "--out", tmp_path / name, *options, *SMALL)
    a, b, c = (load_policy(tmp_path / name).actor[0].weight for name in "abc")
    assert (torch.equal(a, b), torch.equal(a, c)) == (True, False)
    for suffix in ("pt", "npz"):
        kept = sorted(int(path.stem[5:]) // 32 for path in (tmp_path / "a").glob(f"*.{suffix}"))
        assert kept == [1, 2, 3, 4, 5, 7, 9, 12]


def test_a_run_that_diverges_saves_nothing_more(tmp_path, capsys, monkeypatch):
    result_of(capsys, "train", "--out", tmp_path, "--steps", 32, *SMALL)
    monkeypatch.setattr(ppo_loss, "VALUE_WEIGHT", math.nan)
    assert main(["train", "--out", str(tmp_path), "--resume", "--steps", "32"]) == 2
    assert "diverged" in capsys.readouterr().err
    assert checkpoint.latest_in(tmp_path) == checkpoint.checkpoint_path(tmp_path, 32)


def started(*arguments):
    def as_in_a_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal)


def wait_for(run, condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert run.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX's signals")
@pytest.mark.parametrize("kind", ["SIGINT", "SIGHUP"])
def test_ctrl_c_and_a_closed_terminal_save_and_a_second_run_is_refused(kind, tmp_path, capsys):
    with started("-m", "carl_taichi", "train", "--out", tmp_path, "--json", "--save-seconds", 999, *SMALL) as run:
        wait_for(run, (tmp_path / "progress.jsonl").exists)
        assert main(["train", "--out", str(tmp_path), "--resume", "--steps", "1"]) == 2
        run.send_signal(signal.Signals[kind])
        result = json.loads(run.communicate(timeout=120)[0])
    assert (run.returncode, result["interrupted"]) == (130, True)
    assert f"another run is training in {tmp_path}" in capsys.readouterr().err
    assert checkpoint.latest_in(tmp_path) == checkpoint.checkpoint_path(tmp_path, result["steps"])


KILLED_WHILE_SAVING = """
import glob, os, signal, sys
from carl_taichi.cli import main
def half_written(descriptor):
    if len(glob.glob(sys.argv[3] + "/*.npz")) == 2:
        os.ftruncate(descriptor, 100)
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = half_written
main(sys.argv[1:])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX's signals")
def test_a_run_killed_in_the_middle_of_saving_resumes_from_a_whole_checkpoint(tmp_path, capsys):
    with started("-c", KILLED_WHILE_SAVING, "train", "--out", tmp_path, "--save-seconds", 1e-9, *SMALL) as run:
        assert run.wait(timeout=300) == -signal.SIGKILL
    assert len(list(tmp_path.glob("*.partial"))) == 1
    assert result_of(capsys, "train", "--out", tmp_path, "--resume", "--steps", 32)["steps"] == 96
    assert not list(tmp_path.glob("*.partial"))


def test_damaged_checkpoints_are_passed_over_and_only_the_newest_kept(tmp_path, capsys):
    options = "--out", tmp_path, "--save-seconds", 0, "--keep-checkpoints", 3
    result_of(capsys, "train", *options, "--steps", 32 * 5, *SMALL)
    third, fourth, fifth = checkpoint.checkpoints_in(tmp_path)
    fourth.write_bytes(bytes(5000))
    fifth.write_bytes(fifth.read_bytes()[:-99])
    torch.testing.assert_close(load_policy(tmp_path).state_dict(), load_policy(third).state_dict())
    assert f"passing over {fifth}" in capsys.readouterr().err
    assert result_of(capsys, "train", "--out", tmp_path, "--resume", "--steps", 32)["steps"] == 32 * 4
    assert (checkpoint.checkpoints_in(tmp_path), len(list(tmp_path.glob("*.damaged")))) == ([third, fourth], 2)


@pytest.mark.parametrize("name", ["bot", "-x", "idle", "a {step}"])
def test_the_advice_names_the_run_whatever_it_is_called(name, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "--out", f"./{name}", "--steps", "1", *SMALL]) == 0
    recording, run, again = (shell_words(line)[-1] for line in capsys.readouterr().out.splitlines()[1:])
    assert (run, again, len(load_recording(recording).matches)) == (f".{os.sep}{name}", f".{os.sep}{name}", 1)
    assert os.listdir() == [name]


def test_a_full_disk_and_too_little_memory_are_plain_errors(tmp_path, capsys, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert main(["train", "--out", str(tmp_path), "--steps", "1", *SMALL]) == 2
    assert "run-settings.toml: No space" in capsys.readouterr().err
    monkeypatch.setattr(ppo.PPO, "update", lambda *arguments: torch.empty(1 << 60, dtype=torch.uint8))
    assert main(["train", "--out", str(tmp_path), "--steps", "1", *SMALL]) == 2
    assert "out of memory: try fewer --matches" in capsys.readouterr().err


EACH_RANK_REPORTS = """
import os, sys, torch
from carl_taichi.cli import main
from carl_taichi.train.ppo import PPO
iterate = PPO.iterate
def reporting(ppo):
    metrics = iterate(ppo)
    shared = ppo.policy.state_dict(), ppo.state_dict(), metrics.values()
    torch.save((shared, ppo.rollout.features), f"{sys.argv[1]}/rank-{ppo.group.rank}")
    return metrics
PPO.iterate = reporting
out = sys.argv[1] + ("/run" if os.environ["RANK"] == "0" else "/on-another-machine")
sys.exit(main(["train", "--out", out, *sys.argv[2:]]))
"""


@pytest.mark.slow
def test_two_gloo_processes_resume_and_learn_as_one_with_a_league(tmp_path, capsys, monkeypatch):
    result_of(capsys, "train", "--out", tmp_path / "run", "--steps", 32, *SMALL)
    (tmp_path / "each.py").write_text(EACH_RANK_REPORTS)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    torchrun = "-m torch.distributed.run --nproc-per-node 2 --local-addr 127.0.0.1 --rdzv-backend c10d".split()
    arguments = "--rdzv-endpoint", "127.0.0.1:0", tmp_path / "each.py", tmp_path, "--resume", "--steps", 96
    arguments += "--past-opponents", 0.5, "--league-steps", 1
    with started(*torchrun, *arguments, "--json", *SMALL) as run:
        printed = run.communicate(timeout=300)[0]
    assert (run.returncode, json.loads(printed)["steps"]) == (0, 32 + 96)
    (first, first_sees), (second, second_sees) = (torch.load(tmp_path / f"rank-{rank}") for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert not torch.equal(first_sees, second_sees)
    assert not (tmp_path / "on-another-machine").exists()


@pytest.mark.parametrize("version", range(1, checkpoint.VERSION + 1))
def test_a_checkpoint_of_each_version_plays_as_it_did_and_resumes(version, tmp_path, capsys):
    path = SAMPLES / f"checkpoint-v{version}.pt"
    sample, before = json.loads(path.with_suffix(".json").read_text()), torch.load(path)
    policy, observations = load_policy(path), torch.tensor(sample["observations"])
    assert policy.act(observations).tolist() == sample["actions"]
    assert policy.value(policy.inputs(observations)).tolist() == pytest.approx(sample["values"], abs=1e-4)
    shutil.copy(path, tmp_path / f"step-{before['steps']}.pt")
    after = torch.load(result_of(capsys, "train", "--out", tmp_path, "--resume", "--steps", 1)["checkpoint"])
    assert (after["steps"], after["adam"][0]["step"]) == (1.5 * before["steps"], 1.5 * before["adam"][0]["step"])
    assert after["settings"]["rewards"]["goal"] == {1: 5, 2: 10, 3: 10}[version]


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def edited(**changes):
    return lambda path, whole: torch.save(torch.load(SAMPLES / "checkpoint-v1.pt") | changes, path)


def not_finite(path, whole):
    content = torch.load(SAMPLES / "checkpoint-v1.pt")
    content["policy"]["actor.0.bias"][0] = torch.nan
    torch.save(content, path)


def other_zip(path, whole):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("notes.txt", "hello")


@pytest.mark.parametrize(
    ("write", "says"),
    [
        (lambda path, whole: None, "no such file"),
        (lambda path, whole: path.mkdir(), "holds no checkpoint"),
        (lambda path, whole: path.write_bytes(b""), "empty"),
        (lambda path, whole: path.write_bytes(whole[:-200]), "cut short"),
        (lambda path, whole: path.write_bytes(whole[:300] + bytes(40) + whole[340:]), "damaged"),
        (lambda path, whole: torch.save({"weight": torch.ones(1)}, path), "not a carl_taichi checkpoint"),
        (lambda path, whole: torch.save(Payload(), path), "not a carl_taichi checkpoint"),
        (other_zip, "not a carl_taichi checkpoint"),
        (edited(version=4), "version 4"),
        (edited(settings={"width": 10**9}), "width must be between"),
        (edited(settings={"width": 5}), "damaged"),
        (edited(policy={}), "lacks"),
        (not_finite, "actor.0.bias is not finite"),
    ],
)
def test_a_bad_checkpoint_is_named_with_its_cause(write, says, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "bad.pt", (SAMPLES / "checkpoint-v1.pt").read_bytes())
    with pytest.raises(ValueError, match=f"cannot open .*bad.pt: .*{says}"):
        load_policy(tmp_path / "bad.pt")
    assert not (tmp_path / "ran").exists()


def test_a_checkpoint_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "MAX_BYTES", 1 << 20)
    with zipfile.ZipFile(tmp_path / "big.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data", bytes(2 << 20))
    with pytest.raises(ValueError, match="would unpack"):
        load_policy(tmp_path / "big.pt")


@pytest.mark.slow
def test_the_shipped_bot_plays_alike_in_both_engines(capsys):
    ours, theirs = (
        result_of(capsys, "eval", "bot", "--games", 64, "--seconds", 40, "--engine", engine)
        for engine in ("taichi", "rocketsim")
    )
    assert (ours["touches_per_minute"] >= 5, ours["goals_per_minute"] >= 1) == (True, True)
    assert 0.5 < ours["win_rate_interval"][0] < ours["win_rate"]
    for name in ("touches_per_minute", "goals_per_minute"):
        chance = math.hypot(ours[f"{name}_error"], theirs[f"{name}_error"])
        assert abs(ours[name] - theirs[name]) < 3.5 * chance < ours[name]


def test_eval_credits_each_side_with_its_own_play(capsys):
    result = result_of(capsys, "eval", SAMPLES / "checkpoint-v1.pt", "--against", "bot", "--games", 16, "--seconds", 20)
    assert result["touches_per_minute"] < 2
    assert (result["wins"], result["goals_against_per_minute"] > 1) == (0, True)


def test_rocketsim_behind_the_environment_is_seen_as_ours_is():
    options = {"discrete_actions": True, "action_delay": 1, "reset_state_provider": RandomStart(), "max_ticks": 160}
    envs = [kind(64, device="cpu", physics="rocketsim", **options) for kind in (SoccarVectorEnv, RocketSimVectorEnv)]
    observation, _ = (env.reset(seed=3)[0] for env in envs)
    policy, agree = load_policy("bot"), []
    for _ in range(39):
        actions = policy.act(observation, torch.Generator().manual_seed(len(agree)))
        (observation, _, _, ended, _), (theirs, _, _, also_ended, _) = (env.step(actions) for env in envs)
        agree.append(((observation - theirs).abs().amax(dim=1) < 0.01) & (ended == also_ended))
    assert torch.stack(agree).float().mean() > 0.9
    assert (observation.boost_pad_active == 0).any()
