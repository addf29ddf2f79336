import os

import pytest

from carl_taichi.bench import agreement, gpu
from carl_taichi.cli import main
from carl_taichi.runtime import runtime
from carl_taichi.simulation import Simulation
from carl_taichi.state.tensors import cuda_obstacle
from tests.support import result_of


@pytest.mark.skipif(cuda_obstacle() is None, reason="needs a machine without CUDA")
def test_without_a_gpu_it_fails_and_says_why(capsys):
    assert main(["doctor", "--gpu"]) == 1
    assert capsys.readouterr().out.splitlines()[-1] == f"FAILED: {cuda_obstacle()}"


@pytest.mark.slow
def test_the_comparison_passes_the_cpu_and_notices_a_small_change_of_the_physics(cpu_play, monkeypatch):
    assert [row["p95"] for row in agreement.compare(cpu_play, "cpu")] == [0] * len(agreement.TOLERANCES)
    restore = Simulation.restore

    def with_faster_cars(sim, snapshot):
        restore(sim, snapshot)
        sim.set_state(car_velocity=sim.get_state().car_velocity * 1.001)

    monkeypatch.setattr(Simulation, "restore", with_faster_cars)
    assert not any(row["ok"] for row in agreement.compare(cpu_play, "cpu"))


@pytest.mark.cuda
def test_it_times_each_setting_and_names_the_fastest(capsys, monkeypatch):
    monkeypatch.setattr(gpu, "SETTINGS", gpu.SETTINGS[:2])  # each is a compile
    variables = dict(os.environ)
    found = result_of(capsys, "doctor", "--gpu", "--matches", 8, 32)["gpu"]
    runtime.start("cuda")
    assert [trial["setting"] for trial in found["trials"]] == list(gpu.SETTINGS)
    assert found["fastest"] in gpu.SETTINGS
    assert all(row["physics"] > 0 < row["env"] for trial in found["trials"] for row in trial["speed"])
    assert os.environ == variables


def test_an_error_ends_the_trials_and_the_report_keeps_those_before_it(capsys, monkeypatch):
    rows = [{"quantity": "position", "median": 0.5, "p95": 2.0, "limits": (0.01, 0.1), "ok": False}]
    outcomes = [
        {"ok": True, "agreement": [], "speed": [{"matches": 4096, "physics": 3e6, "env": 2e6}]},
        {"ok": False, "agreement": rows, "speed": [{"matches": 4096, "physics": 9e6, "env": 8e6}]},
    ]

    def outcome(folder, sizes):
        if not outcomes:
            raise RuntimeError("CUDA Error CUDA_ERROR_OUT_OF_MEMORY")
        return outcomes.pop(0)

    monkeypatch.setattr(gpu, "_try", outcome)
    monkeypatch.setattr(agreement, "record_on_cpu", lambda folder: None)
    monkeypatch.setattr(runtime, "stop", lambda **_: None)
    monkeypatch.setattr("carl_taichi.state.tensors.cuda_obstacle", lambda: None)
    assert main(["doctor", "--gpu"]) == 1
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "position 0.5 2 0.01 0.1" in lines
    assert "block size 64, locals 0 yes 3.00 / 2.00" in lines
    assert "block size 32, locals 0 NO 9.00 / 8.00" in lines
    assert "fastest: CARL_TAICHI_BLOCK_SIZE=64 CARL_TAICHI_GPU_LOCALS=0" in lines
    assert lines[-1].startswith("FAILED: CUDA failed on")
    assert "memory is full" in lines[-1]
