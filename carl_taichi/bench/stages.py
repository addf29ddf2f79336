"""Where a step's time goes. A copy of the step writes down the part that it is in, and a sampler looks."""

import math
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import torch

from carl_taichi.bench.physics import EPISODE_STEPS, SETTLING_STEPS, TICKS_PER_STEP
from carl_taichi.bench.sampler import sampling, shared_integers
from carl_taichi.fields.group import Part
from carl_taichi.fields.local import Block, Locals, fetch_scene
from carl_taichi.fields.store import Scene, Store
from carl_taichi.game.controls import ActionFormat
from carl_taichi.game.kernels import step_block
from carl_taichi.play.matches import Matches
from carl_taichi.play.players import player_named
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.tracing import Ints, Reals, assign, item, traced
from carl_taichi.simulation import Simulation

OUTSIDE_THE_STEP = 0


class _MarkingBlock(Block):
    def __init__(self, marker: Ints, *placing: Any) -> None:
        super().__init__(*placing)
        self._marker = marker

    @traced
    def enter(self, part: Part) -> None:
        # The second entry is always 0. Not knowing that, LLVM cannot drop a mark as overwritten by the next.
        assign(item(self._marker, item(self._marker, 1)), int(part))


@kernel
def _marking_step(store: Store, ints: Ints, reals: Reals, actions: Ints, ticks: int, delay: int, marker: Ints) -> None:
    for lane in range(1):
        scene, variables, first = Scene(ints, reals), Locals(store), 0
        fetch_scene(variables, scene)
        while first < scene.n_sim:
            block = _MarkingBlock(marker, variables, store, ints, reals, first, lane)
            count = ti.min(block.size, scene.n_sim - first)
            step_block(block, first, count, actions, ActionFormat.CONTROLS, ticks, delay)
            first += block.size
        marker[0] = OUTSIDE_THE_STEP


class _MarkingSimulation(Simulation):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.marker = shared_integers(2)
        self._marker = torch.frombuffer(self.marker, dtype=torch.int32)

    def step(self, controls: Any = None, ticks: int = 1, delay: int = 0) -> None:
        self.bridge.launch(_marking_step, controls.view(torch.int32), ticks, delay, self._marker)


def measure_stages(
    players: Sequence[str], steps: int, progress: Callable[[float], None], **options: Any
) -> list[dict[str, Any]]:
    """For each player in self-play: a match-tick's nanoseconds on one CPU thread, and each part's share of them."""
    loaded, rows = [player_named(name) for name in players], []
    with _MarkingSimulation(**options, device="cpu", num_threads=1) as sim:
        for name, player in zip(players, loaded, strict=True):
            sim.reset()
            matches = Matches(sim, [player], max_ticks=EPISODE_STEPS * TICKS_PER_STEP)
            seconds = (step.physics_seconds for step in matches.play(math.inf))
            sum(islice(seconds, SETTLING_STEPS))
            with sampling(sim.marker, len(Part) + 1) as counts:
                total = sum(islice(seconds, steps))
            samples = sum(counts[part] for part in Part)
            rows.append(
                {
                    "player": name,
                    "nanoseconds": 1e9 * total / (steps * matches.ticks * sim.n_sim),
                    "samples": samples,
                    "shares": {part.name.lower(): counts[part] / max(samples, 1) for part in Part},
                }
            )
            progress(len(rows) / len(players))
    return rows
