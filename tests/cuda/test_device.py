"""What only a GPU has, and a GPU's results against the CPU's. The tests that take `device` cover the rest."""

import json
import math
import re

import pytest
import torch

import carl_taichi
from carl_taichi import Simulation, Snapshot
from carl_taichi.bench import agreement
from carl_taichi.gymnasium import ArticulatedVectorEnv, SoccarVectorEnv
from carl_taichi.runtime.kernel import Kernel
from carl_taichi.train import TrainConfig, load_policy, train
from tests.support import everything, json_from, play

pytestmark = pytest.mark.cuda
real_gpu = pytest.mark.real_gpu


def on_the_cpu(function):
    """Its result in a process of its own, since this one's Taichi is on CUDA."""
    name = function.__name__
    code = f"import json; from tests.cuda.test_device import {name}; print(json.dumps({name}('cpu').tolist()))"
    return torch.tensor(json_from(code))


def test_play_and_observations_agree_with_the_cpus(cpu_play):
    assert [row for row in agreement.compare(cpu_play, "cuda") if not row["ok"]] == []


def control_gradients(device):
    sim = Simulation(64, device=device)
    controls = (torch.rand(4, 64, 2, 8, generator=torch.Generator().manual_seed(0)) * 1.6 - 0.8).to(device)
    states = carl_taichi.autograd.rollout(sim, controls.requires_grad_(), ticks=8)
    states.car_position[-1].sum().backward()
    return controls.grad.transpose(0, 1).flatten(1).cpu()


def test_gradients_agree_with_the_cpus():
    expected = on_the_cpu(control_gradients)
    errors = (control_gradients("cuda") - expected).norm(dim=1) / expected.norm(dim=1)
    assert errors.median() < 1e-3
    assert errors.quantile(0.95) < 5e-2


def hopper_observations(device):
    env = ArticulatedVectorEnv(64, task="hopper", device=device)
    env.reset(seed=0)
    for actions in torch.rand(5, 64, 3, generator=torch.Generator().manual_seed(0)) - 0.5:
        observation = env.step(actions.to(device))[0]
    return observation.cpu()


def test_an_articulated_model_agrees_with_the_cpus():
    errors = (hopper_observations("cuda") - on_the_cpu(hopper_observations)).abs().amax(dim=1)
    assert errors.median() < 1e-4
    assert errors.quantile(0.95) < 1e-2


def test_a_snapshot_crosses_between_the_devices_with_every_bit(cpu_play, tmp_path):
    sim = Simulation(agreement.MATCHES, agreement.TEAM_SIZE, agreement.TEAM_SIZE)
    sim.restore(Snapshot.load(cpu_play / "start.npz"))
    sim.snapshot().save(tmp_path / "again.npz")
    code = """
import sys
from carl_taichi import Simulation, Snapshot
from tests.support import everything
sim, bits = Simulation(int(sys.argv[1]), 2, 2, device="cpu"), []
for path in sys.argv[2:]:
    sim.restore(Snapshot.load(path))
    bits.append(everything(sim))
print(int(bits[0].equal(bits[1])))
"""
    assert json_from(code, sim.n_sim, cpu_play / "start.npz", tmp_path / "again.npz") == 1


def test_host_tensors_and_other_gpus_are_refused_by_name():
    with pytest.raises(ValueError, match="controls must be on cuda:0, got cpu"):
        Simulation(4).step(torch.zeros(4, 2, 8))
    with pytest.raises(ValueError, match="CUDA_VISIBLE_DEVICES"):
        Simulation(4, device="cuda:1")
    with pytest.raises(ValueError, match="One process has one back end"):
        Simulation(4, device="cpu")


@real_gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_second_gpu_as_torchs_current_one_changes_nothing():
    sim, twin = Simulation(64), Simulation(64)
    with pytest.raises(ValueError, match="must be on cuda:0, got cuda:1"):
        sim.step(torch.zeros(64, 2, 8, device="cuda:1"))
    with torch.cuda.device(1):
        play(sim, 5)
        assert torch.cuda.current_device() == 1
    play(twin, 5)
    assert torch.equal(everything(sim), everything(twin))


class Stream:
    """Notes whom it waits for."""

    def __init__(self, name, log):
        self.name, self.log = name, log

    def wait_stream(self, other):
        self.log.append(f"{self.name} waits for {other.name}")


def test_each_launch_from_a_side_stream_is_fenced_both_ways(monkeypatch):
    env, log = SoccarVectorEnv(8), []
    env.reset()
    default, side = Stream("default", log), Stream("side", log)
    monkeypatch.setattr(torch.cuda, "default_stream", lambda device=None: default)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device=None: side)
    launch = Kernel.__call__
    monkeypatch.setattr(Kernel, "__call__", lambda *arguments: (log.append("launch"), launch(*arguments)))
    env.step(torch.zeros(env.action_space.shape, device=env.device))
    assert re.fullmatch("(default waits for side,(launch,)+side waits for default,)+", ",".join(log) + ",")


@real_gpu
def test_a_busy_side_stream_gives_the_same_play():
    sim, twin = Simulation(512), Simulation(512)
    controls = torch.rand(20, 512, 2, 8, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for held in controls:
            late = torch.zeros_like(held)
            torch.cuda._sleep(10**7)  # so that an unordered launch would read the zeros
            sim.step(late.copy_(held), 8)
        ours = everything(sim)
    for held in controls:
        twin.step(held, 8)
    assert torch.equal(ours, everything(twin))


@real_gpu
def test_dlpack_goes_in_and_out_without_leaving_the_gpu():
    class Foreign:
        def __init__(self, tensor):
            self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    env, twin = carl_taichi.Env(8), carl_taichi.Env(8)
    env.reset(), twin.reset()
    actions = torch.ones(8, 2, 7, dtype=torch.int32, device="cuda")
    observation = torch.from_dlpack(env.step(Foreign(actions)))
    assert observation.is_cuda
    assert torch.equal(observation, torch.from_dlpack(twin.step(torch.utils.dlpack.to_dlpack(actions))))


@real_gpu
def test_a_step_never_makes_torch_wait():
    env = SoccarVectorEnv(64, max_ticks=16)
    env.reset()
    actions = torch.zeros(env.action_space.shape, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        ends = [env.step(actions)[3] for _ in range(4)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert [bool(each.all()) for each in ends] == [False, True, False, True]


def test_a_run_trains_resumes_and_leaves_a_policy_for_any_device(tmp_path):
    config = TrainConfig(device="cuda", matches=16, rollout=8, minibatches=2, width=16, depth=1, past_opponents=0.25)
    first = train(config, tmp_path, steps=500)
    second = train(config, tmp_path, steps=500, resume=True)
    assert second["steps"] > first["steps"] >= 500
    entries = map(json.loads, (tmp_path / "progress.jsonl").read_text().splitlines())
    assert all(math.isfinite(value) for entry in entries for value in entry.values() if isinstance(value, float))
    before, after = (load_policy(run["checkpoint"]).state_dict() for run in (first, second))
    assert all(value.is_cpu and value.isfinite().all() for value in after.values())
    assert any(not torch.equal(before[name], after[name]) for name in after)
