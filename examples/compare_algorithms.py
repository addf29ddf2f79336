"""Trains SHAC and PPO on both skills, on one CPU thread, and plots them. Needs matplotlib.

Each finished run leaves a file in the folder, and is not made again.
"""

import argparse
import itertools
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from carl_taichi.train import TrainConfig, load_policy, train
from carl_taichi.train.tasks.skill_env import evaluate

STEPS = {"aerial": {"shac": 1_000_000, "ppo": 5_000_000}, "dribble": {"shac": 500_000, "ppo": 2_500_000}}
TASKS, ALGORITHMS = tuple(STEPS), ("shac", "ppo")
POINTS = 40  # of a curve


def run(task: str, algorithm: str, seed: int, steps: float, folder: Path) -> dict[str, Any]:
    """The success rate of the training's own episodes, and at the end that of fresh ones."""
    curve = []

    def note(statistics: dict[str, float]) -> None:
        curve.append((statistics["steps"], time.process_time(), statistics.get("episode/success", np.nan)))

    config = TrainConfig(
        task=task, algorithm=algorithm, seed=seed, device="cpu", threads=1, save_seconds=1e9, callbacks=[note]
    )
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint = folder / f"{task}-{algorithm}-{seed}.pt"
        checkpoint.write_bytes(Path(train(config, scratch, steps=steps)["checkpoint"]).read_bytes())
    policy, options = load_policy(checkpoint), {"device": "cpu", "num_threads": 1, "seed": 1000}
    result = vars(evaluate(policy, policy.spec.match, 2048, lambda share: None, greedy=False, **options))
    samples, seconds, success = np.array(curve).T
    seconds -= seconds[0]  # the first iteration compiles
    return result | {"samples": samples.tolist(), "seconds": seconds.tolist(), "success": success.tolist()}


def plot(runs: dict[tuple[str, str, int], dict[str, Any]], path: Path) -> None:
    figure, panels = plt.subplots(len(TASKS), 2, figsize=(9, 5.5), sharey=True, layout="constrained")
    for (task, algorithm, seed), result in runs.items():
        parts = np.array_split(np.arange(len(result["success"])), min(POINTS, len(result["success"])))
        for panel, axis, scale in zip(panels[TASKS.index(task)], ("samples", "seconds"), (1e-6, 1), strict=True):
            x, y = ([np.nanmean(np.array(result[name])[part]) for part in parts] for name in (axis, "success"))
            colour, label = f"C{ALGORITHMS.index(algorithm)}", algorithm.upper() if seed == 0 else None
            panel.plot(np.array(x) * scale, y, color=colour, label=label, linewidth=1.2)
    for task, row in zip(TASKS, panels, strict=True):
        row[0].set(xlabel="million steps", ylabel=f"{task}: success rate", ylim=(0, 1.02))
        row[1].set(xlabel="CPU seconds")
    panels[0, 0].legend(frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--seeds", type=int, default=3)
    options, runs = parser.parse_args(), {}
    options.folder.mkdir(parents=True, exist_ok=True)
    for seed, task, algorithm in itertools.product(range(options.seeds), options.tasks, ALGORITHMS):
        if not (file := options.folder / f"{task}-{algorithm}-{seed}.json").exists():
            file.write_text(json.dumps(run(task, algorithm, seed, STEPS[task][algorithm], options.folder)))
        result = runs[task, algorithm, seed] = json.loads(file.read_text())
        print(f"{task}, {algorithm}, seed {seed}: {result['success_rate']:.4f} after {result['seconds'][-1]:.0f} s")
    plot(runs, options.folder / "skills.png")


if __name__ == "__main__":
    main()
