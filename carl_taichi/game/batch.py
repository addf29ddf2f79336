"""A batch of matches in a store, and the guard that every launch goes through."""

import math
import weakref
from typing import Any

from carl_taichi.constants import BALL_RADIUS
from carl_taichi.fields.layout import WORK_TABLES, state_tables
from carl_taichi.fields.store import BLOCK_MATCHES, take_share
from carl_taichi.game.scene import Setup, build_scene
from carl_taichi.runtime.kernel import Kernel
from carl_taichi.runtime.lanes import cpu_lane_span
from carl_taichi.runtime.launch import device_array
from carl_taichi.runtime.runtime import Runtime

BALL_SIZE_STEP = 16.0  # uu; so that randomised radii seldom rebuild the grid


class Batch:
    def __init__(self, runtime: Runtime, n_sim: int, setup: Setup, ball_radius: float, threads: int) -> None:
        self.runtime, self.n_sim, self.setup, self.n_cars = runtime, n_sim, setup, len(setup.bodies)
        self.share = take_share(runtime, n_sim, self.n_cars, setup.persistent, setup.mode.variant)
        self._release = weakref.finalize(self, self.share.store.ranges.give_back, self.share.first_unit)
        blocks = -(-cpu_lane_span(n_sim, threads, runtime.threads) // BLOCK_MATCHES)
        self._span = 1 if self.share.store.lane_per_match else blocks * BLOCK_MATCHES
        self.lanes = -(-n_sim // self._span)
        self._largest_ball = 0.0
        self.make_room_for_ball(max(ball_radius, BALL_RADIUS))

    def make_room_for_ball(self, radius: float) -> None:
        """The grid's lists depend on the largest ball that any match has."""
        radius += self.setup.mode.ball_padding
        if radius <= self._largest_ball:
            return
        self._largest_ball = radius if radius <= BALL_RADIUS else BALL_SIZE_STEP * math.ceil(radius / BALL_SIZE_STEP)
        self.change_setup(self.setup)

    def change_setup(self, setup: Setup) -> None:
        """Builds the scene anew. The cars, the game mode and the contact model must stay as they are."""
        self.setup = setup
        placing = {
            "n_sim": self.n_sim,
            "first_unit": self.share.first_unit,
            "stride": self.share.stride,
            "matches_per_lane": self._span,
        }
        ints, reals = build_scene(self.setup, self._largest_ball, placing)
        self.scene: tuple[Any, ...] = (device_array(ints), device_array(reals.astype(f"float{self.runtime.precision}")))

    def check(self) -> None:
        if not self._release.alive:
            raise RuntimeError("this simulation is closed")
        self.runtime.check()

    def launch(self, kernel: Kernel, *arguments: Any) -> None:
        self.check()
        kernel(self.share.store, *self.scene, *arguments)

    def close(self) -> None:
        self._release()
        self.scene = (None, None)

    @property
    def nbytes(self) -> int:
        """What this batch uses of its store: its state, and the work tables of its lanes."""
        store, stride = self.share.store, self.share.stride
        state = sum(table.rows(self.n_cars) * store.row_bytes(table) for table in state_tables(store.persistent))
        work = sum(table.rows(self.n_cars) * store.row_bytes(table) for table in WORK_TABLES)
        return int(stride * state + (stride if store.lane_per_match else self.lanes * BLOCK_MATCHES) * work)
