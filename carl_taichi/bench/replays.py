"""How far each physics ends up from the game itself, on the spans of replays whose inputs are known."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from carl_taichi.constants import PHYSICS
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.replay.game_replay import read_game_replay
from carl_taichi.replay.spans import Span, is_in_real_time, spans_of
from carl_taichi.simulation import Simulation

DOUBTFUL_TICKS = 6  # by which a frame's time may miss the tick of the state that it holds
WARM_UP_TICKS = 2  # steering and grip act a tick late, and a replay does not hold them
PARKED_BALL = (0.0, 5800.0, 300.0)  # asleep in the goal
BATCH = 4096


def measure_replays(
    files: Sequence[Path], progress: Callable[[float], None], **options: Any
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """A row for each kind of span, and why each file that gave none was skipped. `options` go to `Simulation`."""
    groups: dict[tuple[str, str | None], list[Span]] = defaultdict(list)
    skipped, seen = {}, set()
    for done, file in enumerate(files):
        try:
            recording = read_game_replay(file, mark_sent=True)
            game_mode, caveats = recording.settings["game_mode"], recording.settings["caveats"]
            if unusual := [text for text in caveats if text.startswith(("it is", "its map", "mutators", "it has"))]:
                raise ValueError(unusual[0])
            if not is_in_real_time(recording):
                raise ValueError("it was played at another speed")
            if (match := recording.matches[0]["ball_position"].tobytes()) in seen:
                raise ValueError("it is a copy of another")
            seen.add(match)
        except (OSError, ValueError) as error:
            skipped[str(file)] = str(error)
        else:
            for span in spans_of(recording, with_cars=game_mode == "soccar" and not caveats):
                groups[game_mode, span.body].append(span)
        progress((done + 1) / len(files))

    errors: dict[str, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for (game_mode, body), spans in groups.items():
        chosen = options if GAME_MODES[game_mode].court == "soccar" else options | {"arena": None}
        for physics in PHYSICS:
            for batch in (spans[first : first + BATCH] for first in range(0, len(spans), BATCH)):
                teams: dict[str, Any] = {"n_blue": int(body is not None), "n_orange": 0, "car_body": body or "octane"}
                with Simulation(len(batch), game_mode=game_mode, physics=physics, **teams, **chosen) as sim:
                    for span, pair in zip(batch, errors_of(sim, batch).tolist(), strict=True):
                        errors[span.kind][physics].append(pair)
    return [_row(kind, errors[kind]) for kind in sorted(errors)], skipped


def errors_of(sim: Simulation, spans: Sequence[Span]) -> torch.Tensor:
    """Each span's error in position and in velocity, at the tick near its end where it comes closest to the game.

    A jump's first tick is unknown too, so it starts at once, and only its height and vertical speed count.
    """

    def column(values: list[Any]) -> torch.Tensor:
        return torch.tensor(np.array(values), dtype=torch.float32, device=sim.device)

    start = {name: column([span.start[name] for span in spans]) for name in spans[0].start}
    controls, ticks = column([span.controls for span in spans]), column([span.ticks for span in spans])
    ends = column([(span.end_position, span.end_velocity) for span in spans])
    is_jump = column([span.kind == "jumps" for span in spans]) > 0
    counts = torch.ones_like(ends)
    counts[is_jump, :, :2] = 0
    if sim.n_cars:
        sim.set_state(**start, ball_position=[PARKED_BALL] * len(spans))
        sim.step(controls * ~is_jump[:, None, None], WARM_UP_TICKS)
    sim.set_state(**start)
    best = torch.full((len(spans), 2), torch.inf, device=sim.device)
    for tick in range(1, int(ticks.max()) + DOUBTFUL_TICKS + 1):
        sim.step(controls)
        if sim.n_cars or tick >= ticks.min() - DOUBTFUL_TICKS:
            state, body = sim.get_state(), "car" if sim.n_cars else "ball"
            ours = torch.stack([getattr(state, f"{body}_{name}").view(-1, 3) for name in ("position", "velocity")], 1)
            error = ((ours - ends) * counts).norm(dim=-1).float()
            is_better = (((tick - ticks).abs() <= DOUBTFUL_TICKS) | is_jump) & (error[:, 0] < best[:, 0])
            best[is_better] = error[is_better]
    return best


def _row(kind: str, by_physics: dict[str, list[list[float]]]) -> dict[str, Any]:
    row: dict[str, Any] = {"mechanic": kind, "spans": len(by_physics["game"])}
    for physics, errors in by_physics.items():
        figures = np.quantile(errors, (0.5, 0.9), axis=0).T.ravel().tolist()
        row[physics] = dict(zip(("median", "p90", "velocity_median", "velocity_p90"), figures, strict=True))
    return row
