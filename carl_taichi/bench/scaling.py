"""How the physics scales with threads, with the batch and with the teams."""

import contextlib
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

from carl_taichi.bench.rlgym_loop import FRAMESKIP
from carl_taichi.bench.workload import DISTINCT_MATCHES, Workload
from carl_taichi.constants import MAX_TEAM_SIZE
from carl_taichi.runtime.runtime import usable_threads
from carl_taichi.simulation import Simulation
from carl_taichi.state.tensors import choose_device

Row = dict[str, Any]
ROOM = 3  # for each team of the 1v1s that are timed beside plain ones


def measure_scaling(
    matches: Sequence[int], rounds: int, progress: Callable[[float], None], **options: Any
) -> dict[str, list[Row]]:
    """Match-ticks a second. `speed` is over a table's first row, or by threads over the one-thread row before it."""
    most = usable_threads(options["num_threads"])
    threads = sorted({*(1 << power for power in range(most.bit_length())), most})
    middling = sorted(matches)[len(matches) // 2]
    groups = [
        ("by_matches", [(count, 1, most) for count in matches]),
        ("by_team_size", [(middling, size, most) for size in range(1, MAX_TEAM_SIZE + 1)]),
    ]
    if choose_device(options["device"]) == "cpu":
        groups += [
            ("by_threads", [(count, 1, each) for each in threads]) for count in matches if count.bit_count() == 1
        ]
    workloads = {size: Workload(size, **options) for size in range(1, MAX_TEAM_SIZE + 1)}
    tables: dict[str, list[Row]] = {"by_matches": [], "by_team_size": [], "by_threads": []}
    for number, (name, cases) in enumerate(groups):
        tables[name] += _side_by_side(cases, workloads, rounds, options)
        progress((number + 1) / (len(groups) + 1))
    duels = {1: workloads[1], ROOM: Workload(ROOM, team_sizes=[(1, 1)] * DISTINCT_MATCHES, **options)}
    tables["by_room"] = _side_by_side([(middling, room, most) for room in duels], duels, rounds, options)
    progress(1.0)
    return tables


def _side_by_side(
    cases: list[tuple[int, int, int]], workloads: dict[int, Workload], rounds: int, options: dict[str, Any]
) -> list[Row]:
    """The cases take turns, so that a busy machine slows them all."""
    with contextlib.ExitStack() as cleanup:
        sims = []
        for count, size, threads in cases:
            chosen: dict[str, Any] = {**options, "num_threads": threads}
            sims.append(cleanup.enter_context(Simulation(count, size, size, **chosen)))
        turns = [(workloads[sim.n_blue], sim, workloads[sim.n_blue].controls(sim)) for sim in sims]
        rates = [[work.physics_steps_a_second(sim, controls) for work, sim, controls in turns] for _ in range(rounds)]
    return [
        {
            "matches": count,
            "team_size": size,
            "threads": threads,
            "ticks_per_second": FRAMESKIP * median(each[case] for each in rates),
            "speed": median(each[case] / each[0] for each in rates),
        }
        for case, (count, size, threads) in enumerate(cases)
    ]
