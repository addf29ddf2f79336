"""What a fine mesh costs: the standard arena, cut into ever more triangles, against itself."""

import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from carl_taichi.bench.physics import OUR_STEPS_A_ROUND, SETTLING_STEPS, our_steps, ticks_per_second
from carl_taichi.meshes.arena import Arena, soccar
from carl_taichi.meshes.export import export_arena
from carl_taichi.meshes.mesh import Points
from carl_taichi.play.scripted import chase
from carl_taichi.simulation import Simulation

ROUNDS = 3


def subdivided(corners: Points, count: int) -> Points:
    """The same surface in `count` triangles, from halving the longest sides again and again."""
    while len(corners) < count:
        lengths = np.linalg.norm(np.roll(corners, -1, axis=1) - corners, axis=2)
        by_size = np.argsort(-lengths.max(axis=1), kind="stable")
        chosen, rest = np.split(by_size, [min(count - len(corners), len(corners) // 4 + 1)])
        a, b, c = (corners[chosen, (lengths[chosen].argmax(axis=1) + turn) % 3] for turn in range(3))
        corners = np.concatenate([corners[rest], np.stack([a, (a + b) / 2, c], 1), np.stack([(a + b) / 2, b, c], 1)])
    return corners


def measure_meshes(counts: Sequence[int], progress: Callable[[float], None], **options: Any) -> list[dict[str, Any]]:
    """`options` go to `Simulation`. Loading runs from an OBJ file on disk to a simulation that is ready to step."""
    standard, rows = Simulation(**options), []
    baseline = our_steps(standard, chase)
    ticks_per_second(baseline, SETTLING_STEPS, standard.n_sim)
    for count in counts:
        corners = subdivided(np.concatenate([part.corners for part in soccar().parts]), count)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "fine.obj")
            export_arena(Arena([(corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3))]), path)
            fine: dict[str, Any] = {**options, "arena": path}
            began = time.perf_counter()
            sim = Simulation(**fine)
            seconds = time.perf_counter() - began
        steps = our_steps(sim, chase)
        ticks_per_second(steps, SETTLING_STEPS, sim.n_sim)
        rates = [
            [ticks_per_second(each, OUR_STEPS_A_ROUND, sim.n_sim) for each in (steps, baseline)] for _ in range(ROUNDS)
        ]
        rows.append(
            {
                "triangles": sim.arena.triangle_count,
                "load_seconds": seconds,
                "scene_megabytes": sum(4 * array.shape[0] for array in sim.bridge.batch.scene) / 1e6,
                "speed_ratio": statistics.median(fine / coarse for fine, coarse in rates),
                "dropped_contacts": int(sim.get_state().dropped_contacts.sum()),
            }
        )
        sim.close()
        progress(len(rows) / len(counts))
    return rows
