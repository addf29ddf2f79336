"""One picture of a series: where each side drives, and where its shots and goals come from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial import ConvexHull

from carl_taichi.meshes.arena import Arena
from carl_taichi.meshes.soccar import GOAL_HALF_WIDTH
from carl_taichi.play.matches import Matches, Step
from carl_taichi.play.statistics import SeriesStatistics
from carl_taichi.play.tally import COUNTS, MEMORY, NEVER
from carl_taichi.util.charts import plain_text, save_chart
from carl_taichi.util.text import printable

CELLS = 60  # along the longer side
MARGIN = 1.06
MARKS = {  # by the name in the legend
    "shots": {"marker": "o", "facecolors": "none", "edgecolors": "0.55", "linewidths": 0.8},
    "goals": {"marker": "o", "color": "C3", "alpha": 0.75, "linewidths": 0},
    "own goals": {"marker": "x", "color": "black", "linewidths": 1},
}
SMALLEST_MARK, LARGEST_MARK = 14, 260  # square points


class PitchPicture:
    """It must see each step after `statistics` has. `cells` is (sides, time and then `MARKS`, x, y)."""

    def __init__(self, statistics: SeriesStatistics) -> None:
        self._statistics = statistics

    def begin(self, matches: Matches, teams: torch.Tensor) -> None:
        simulation, self._has_nets = matches.simulation, self._statistics.play.tally.has_nets
        self._goal, self._outline = simulation.arena.goal_centre, _outline(simulation.arena, self._has_nets)
        self._reach = MARGIN * float(np.abs(self._outline).max())
        self._teams, self._both = teams.to(simulation.device)[:, None], torch.arange(2, device=simulation.device)
        self._car_teams = (torch.arange(simulation.n_cars, device=simulation.device) >= simulation.n_blue).long()
        self.cells = torch.zeros((2, 1 + len(MARKS), CELLS, CELLS), dtype=torch.int64, device=simulation.device)

    def see(self, step: Step) -> None:
        play = self._statistics.play
        counts, memory = dict(zip(COUNTS, play.latest, strict=True)), dict(zip(MEMORY, play.tally.memory, strict=True))
        self._add(0, self._car_teams, step.state.car_position[..., :2], ~step.state.car_demoed)
        own_goals = counts["own_goals"] * self._has_nets
        goals = (counts["goals"] - own_goals.flip(1)) * (memory["since_touch"] < NEVER)
        touches = torch.stack([memory["touch_x"], memory["touch_y"]], dim=-1)
        for layer, count in enumerate((counts["shots"] * self._has_nets, goals, own_goals), 1):
            self._add(layer, self._both, touches, count)

    def _add(self, layer: int, teams: torch.Tensor, places: torch.Tensor, counts: torch.Tensor) -> None:
        """Each team as if it were blue."""
        shares = (places * (1 - 2 * teams[:, None]) / self._reach).nan_to_num()
        x, y = ((shares + 1) * CELLS / 2).clamp(0, CELLS - 1).long().unbind(-1)
        cells = (((teams ^ self._teams) * self.cells.shape[1] + layer) * CELLS + x) * CELLS + y
        self.cells.view(-1).index_add_(0, cells.flatten(), counts.flatten().long())

    def save(self, path: Path, names: Sequence[str]) -> None:
        from matplotlib.colors import PowerNorm
        from matplotlib.figure import Figure

        chart, cells = Figure(figsize=(12, 9.4), layout="constrained"), self.cells.cpu().numpy()
        panels, centres = chart.subplots(2, 2), ((np.arange(CELLS) + 0.5) * 2 / CELLS - 1) * self._reach
        percent = 100 * cells[:, 0] / cells[:, 0].sum(axis=(1, 2), keepdims=True).clip(min=1)
        # The kickoff spots would otherwise take up the whole scale.
        scale = PowerNorm(0.7, vmin=0, vmax=np.quantile(percent[percent > 0], 0.99) if percent.any() else 1)
        area = min(SMALLEST_MARK, LARGEST_MARK / cells[:, 1:].max(initial=1))
        for name, (driving, shooting), time, layers in zip(names, panels, percent, cells[:, 1:], strict=True):
            image = driving.pcolormesh(centres, centres, time, cmap="Blues", norm=scale, rasterized=True)
            for (label, style), counts in zip(MARKS.items(), layers, strict=True):
                if self._has_nets or label == "goals":
                    x, y = counts.nonzero()
                    sizes, total = SMALLEST_MARK + area * (counts[x, y] - 1), f"{label}: {counts.sum():,}"
                    shooting.scatter(centres[y], centres[x], sizes, **style)
                    shooting.scatter([], [], 2 * SMALLEST_MARK, label=total, **style)
            shooting.legend(loc="upper center", bbox_to_anchor=(0.5, 0.02), ncols=len(MARKS), frameon=False)
            self._frame(driving, f"{name}: where it drives")
            self._frame(shooting, f"{name}: its last touch before each of these")
        chart.colorbar(image, ax=panels[:, 0], location="left", shrink=0.4, extend="max", label="% of the time")
        chart.suptitle("From above, with each side attacking to the right. A larger mark stands for more")
        save_chart(chart, path)

    def _frame(self, axes: Any, title: str) -> None:
        (goal_x, goal_y, _), width = self._goal, np.abs(self._outline[:, 0]).max()
        axes.fill(self._outline[:, 1], self._outline[:, 0], fill=False, edgecolor="0.2")
        axes.plot([0, 0], [-width, width], color="0.6", linewidth=0.6)
        for side in (-1, 1) * self._has_nets:
            posts = [side * goal_x - GOAL_HALF_WIDTH, side * goal_x + GOAL_HALF_WIDTH]
            axes.plot([side * goal_y] * 2, posts, color="0.2", linewidth=4)
        axes.set(aspect="equal", xlim=(-self._reach, self._reach), ylim=(-MARGIN * width, MARGIN * width))
        axes.set_title(printable(title), **plain_text())
        axes.set_axis_off()


def _outline(arena: Arena, has_nets: bool) -> Any:
    """The corners of the pitch, as x and y. The kickoff spots count too, since planes alone may be its walls."""
    spots = np.array(arena.layout.kickoff_spots)[:, :2]
    points = np.concatenate([spots, -spots, *(part.vertices[:, :2] for part in arena.parts)])
    if has_nets:
        points[:, 1] = points[:, 1].clip(-arena.goal_centre[1], arena.goal_centre[1])
    return points[ConvexHull(points, qhull_options="QJ").vertices]
