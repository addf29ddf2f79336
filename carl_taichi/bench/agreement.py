"""How closely a device follows the CPU. A process has one back end, so the CPU plays in another, and leaves files."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch

from carl_taichi.gymnasium import SoccarVectorEnv
from carl_taichi.play.scripted import DRIVERS
from carl_taichi.state.snapshot import Snapshot

MATCHES, TEAM_SIZE, FRAMESKIP = 256, 2, 8
SETTLING_STEPS, STEPS_A_SECOND = 90, 15
# A match's error is its largest. These bound the median match and the 95th percentile: in the rest, rounding may
# decide whether two bodies meet. At the walls, float32's own spacing is 0.0005 uu.
TOLERANCES = {
    "position after a step, uu": (0.01, 0.1),
    "velocity after a step, uu/s": (0.1, 1.0),
    "observation after a step": (1e-4, 1e-3),
    "position after a second, uu": (0.2, 10.0),
}


def record_on_cpu(folder: Path) -> None:
    done = subprocess.run([sys.executable, "-m", __name__, folder], capture_output=True, text=True, check=False)
    if done.returncode:
        raise ChildProcessError(f"the CPU's run failed: {done.stderr}")


def compare(folder: Path, device: str) -> list[dict[str, Any]]:
    """Plays what `record_on_cpu` left in the folder. A row for each of the `TOLERANCES`."""
    env, expected = _environment(device), dict(np.load(folder / "results.npz"))
    controls = torch.from_numpy(expected.pop("controls")).to(env.device)
    results, rows = _play(env, Snapshot.load(folder / "start.npz"), controls), []
    env.close()
    for name, limits in TOLERANCES.items():
        errors = np.abs(results[name] - expected[name]).reshape(MATCHES, -1).max(axis=1)
        median, p95 = np.quantile(errors, (0.5, 0.95)).tolist()
        ok = median <= limits[0] and p95 <= limits[1]  # and a NaN is not
        rows.append({"quantity": name, "median": median, "p95": p95, "limits": limits, "ok": ok})
    return rows


def _environment(device: str) -> SoccarVectorEnv:
    env = SoccarVectorEnv(MATCHES, TEAM_SIZE, TEAM_SIZE, actions="controls", frameskip=FRAMESKIP, device=device)
    env.reset(seed=0)
    return env


def _play(env: SoccarVectorEnv, start: Snapshot, controls: torch.Tensor) -> dict[str, Any]:
    def of_all_bodies(quantity: str) -> torch.Tensor:
        state = env.simulation.get_state()
        return torch.cat([getattr(state, f"car_{quantity}"), getattr(state, f"ball_{quantity}")[:, None]], dim=1)

    env.simulation.restore(start)
    observation = env.step(controls[0])[0]
    results = [of_all_bodies("position"), of_all_bodies("velocity"), observation]
    for held in controls[1:]:
        env.step(held)
    results.append(of_all_bodies("position"))
    return {name: result.cpu().numpy() for name, result in zip(TOLERANCES, results, strict=True)}


def _record(folder: Path) -> None:
    env, generator = _environment("cpu"), torch.Generator().manual_seed(0)

    def chase() -> torch.Tensor:
        held = DRIVERS["chase"](env.simulation.get_state(), generator).flatten(0, 1)
        env.step(held)
        return held

    for _ in range(SETTLING_STEPS):
        chase()
    start = env.simulation.snapshot()
    controls = torch.stack([chase() for _ in range(STEPS_A_SECOND)])
    start.save(folder / "start.npz")
    np.savez(folder / "results.npz", controls=controls.numpy(), **_play(env, start, controls))


if __name__ == "__main__":
    _record(Path(sys.argv[1]))
