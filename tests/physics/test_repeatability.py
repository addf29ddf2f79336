import os

import pytest
import torch

from carl_taichi import Simulation
from carl_taichi.bench.situations import MECHANICS
from carl_taichi.bench.soak import resident_megabytes
from carl_taichi.gymnasium import SoccarVectorEnv
from tests.support import controls, everything, json_from, play

CONTACTS = pytest.mark.parametrize("contacts", ["rocketsim", "persistent"])
REPLAY = """
import json, torch, carl_taichi
sim = carl_taichi.Simulation(64, 2, 2, device="cpu", seed=0)
for held in torch.rand(45, 64, 4, 8, generator=torch.Generator().manual_seed(0)) * 2 - 1:
    sim.step(held, 8)
print(json.dumps(sim.get_state().car_position.tolist()))
"""


@CONTACTS
def test_threads_batch_size_and_position_change_no_bit(contacts):
    first = Simulation(300, 2, 2, num_threads=1, contacts=contacts)
    start, used = first.snapshot(), play(first, 150)
    chosen = torch.randperm(300, generator=torch.Generator().manual_seed(0))[:170].to(first.device)
    second = Simulation(170, 2, 2, num_threads=os.cpu_count(), contacts=contacts)
    second.restore(start[chosen])
    for held in used:
        second.step(held[chosen], 8)
    assert torch.equal(everything(second), everything(first, chosen))
    assert first.get_state().ball_velocity.any(dim=1).all()


@pytest.mark.slow
def test_another_process_gives_the_same_bits():
    assert json_from(REPLAY) == json_from(REPLAY)


@pytest.mark.slow
@pytest.mark.parametrize("holds_locals", ["0", "1"])
def test_the_layout_for_gpus_gives_the_same_play_on_the_cpu(holds_locals, monkeypatch):
    """There each match has its own lane, nothing runs in SIMD, and the work tables are struct-of-arrays."""
    monkeypatch.setenv("CARL_TAICHI_GPU_LOCALS", holds_locals)
    as_on_a_gpu = """
from carl_taichi.fields.store import Store
Store.lane_per_match = property(lambda store: True, lambda store, value: None)
"""
    errors = (torch.tensor(json_from(as_on_a_gpu + REPLAY)) - torch.tensor(json_from(REPLAY))).norm(dim=-1)
    assert errors.quantile(0.9) < 0.1


def test_one_step_of_eight_ticks_equals_eight_of_one(device):
    whole, parts = Simulation(50, device=device), Simulation(50, device=device)
    for held in play(whole, 100):
        for _ in range(8):
            parts.step(held)
    for name, value in whole.get_state().as_dict().items():
        assert torch.equal(value, getattr(parts.get_state(), name)), name


@CONTACTS
@pytest.mark.parametrize(
    ("name", "flag"), [("dodges_and_cancels", "car_is_flipping"), ("on_the_roof", "car_has_world_contact")]
)
def test_restore_in_mid_dodge_and_mid_contact(name, flag, contacts, device):
    sim, stage = Simulation(20, contacts=contacts, device=device), MECHANICS[name].staged(20, 0)
    sim.set_state(**stage.start)
    early, late = torch.from_numpy(stage.controls).to(device).split([15, len(stage.controls) - 15])
    for held in early:
        sim.step(held, 4)
    assert getattr(sim.get_state(), flag).any()
    saved, ends = sim.snapshot(), []
    for _ in range(2):
        for held in late:
            sim.step(held, 4)
        ends.append(everything(sim))
        play(sim, 10, "random")
        sim.restore(saved)
    assert torch.equal(*ends)


@CONTACTS
def test_reset_ten_ticks_into_a_dodge_equals_a_fresh_start(contacts, device):
    used, fresh = (Simulation(8, contacts=contacts, device=device) for _ in range(2))
    play(used, 40)
    used.reset()
    for jump, ticks in ((1, 4), (0, 8), (1, 10)):
        used.step(controls(used, jump=jump, pitch=-1, throttle=1, boost=1, handbrake=1), ticks)
    assert used.get_state().car_is_flipping.all()
    used.reset(seed=0)
    assert torch.equal(everything(used), everything(fresh))


def test_seed_0_is_a_seed_like_any_other(device):
    first, again, other = (Simulation(64, seed=seed, device=device).get_state().car_position for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert len(first[:, 0].unique(dim=0)) == 5


@pytest.mark.slow
def test_environments_made_and_closed_leak_nothing(device):
    if resident_megabytes() is None:
        pytest.skip("needs /proc")
    for made in range(220):
        if made == 20:
            before = resident_megabytes()
        env = SoccarVectorEnv(100 + made, 1 + made % 3, device=device)
        env.step(env.action_space.sample())
        env.close()
    assert resident_megabytes() - before < 10
