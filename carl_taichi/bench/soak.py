"""A long run over every team size and both contact models, counting all that goes wrong."""

import itertools
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from carl_taichi.constants.bodies import CAR_BODIES
from carl_taichi.gymnasium import SoccarVectorEnv
from carl_taichi.play.scripted import DRIVERS

TEAMS = ((1, 0), (1, 1), (2, 1), (2, 2), (3, 3), (4, 4))
FRAMESKIP = 8
EPISODE_TICKS = 7200


def resident_megabytes() -> float | None:
    """This process's memory, where the system says it in this way."""
    statistics = Path("/proc/self/statm")
    return int(statistics.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6 if statistics.exists() else None


def soak(total_ticks: int, n_sim: int, progress: Callable[[float], None], **options: Any) -> list[dict[str, Any]]:
    """Each kind of match gets about the same number of car-ticks, so small teams get the most match-ticks."""
    runs = list(itertools.product(("rocketsim", "persistent"), ("random", "chase"), TEAMS))
    weights, done = [1 / sum(teams) for _, _, teams in runs], 0
    rows: list[dict[str, Any]] = []
    for (contacts, driver, teams), weight in zip(runs, weights, strict=True):
        bodies = list(itertools.islice(itertools.cycle(CAR_BODIES), len(rows), len(rows) + sum(teams)))
        env = SoccarVectorEnv(
            n_sim, *teams, frameskip=FRAMESKIP, actions="controls", max_ticks=EPISODE_TICKS, copy_outputs=False,
            contacts=contacts, car_body=bodies, **options,
        )  # fmt: skip
        steps = math.ceil(total_ticks * weight / sum(weights) / n_sim / FRAMESKIP)
        generator, checksum = torch.Generator(env.device).manual_seed(len(rows)), torch.zeros((), device=env.device)
        early_memory = None
        for step in range(steps):
            checksum += env.step(DRIVERS[driver](env.simulation.fields.to_torch(), generator))[0].sum()
            done += n_sim * FRAMESKIP
            progress(min(done / total_ticks, 0.999))
            if step == steps // 4:
                early_memory = resident_megabytes()
        state, memory = env.simulation.fields.to_torch(), resident_megabytes()
        rows.append(
            {
                "contacts": contacts,
                "driver": driver,
                "teams": f"{teams[0]}v{teams[1]}",
                "ticks": steps * n_sim * FRAMESKIP,
                "observations_finite": bool(checksum.isfinite()),
                "faults": int(state.faults.sum()),
                "dropped_contacts": int(state.dropped_contacts.sum()),
                "memory_megabytes": memory,
                "memory_growth_megabytes": memory and early_memory and memory - early_memory,
            }
        )
        env.close()
    progress(1.0)
    return rows
