"""What a kernel is compiled for, and its view of one world."""

import itertools
import math
from typing import Any

from carl_taichi.articulated.model import Model
from carl_taichi.articulated.store import Store, Strip
from carl_taichi.articulated.tables import Limit, Pair, Tables
from carl_taichi.runtime.lanes import padded
from carl_taichi.runtime.linalg import vec
from carl_taichi.runtime.tracing import Reals, Static, Vec, bind, item, traced


class Regions:
    """Named tables of values, one after another. Each is given as its rows and their width."""

    def __init__(self, **shapes: tuple[int, int]) -> None:
        *firsts, self.size = itertools.accumulate(map(math.prod, shapes.values()), initial=0)
        self._shapes, self._firsts = shapes, dict(zip(shapes, firsts, strict=True))

    def places(self, name: str) -> range:
        return range(self._firsts[name], self._firsts[name] + math.prod(self._shapes[name]))

    @traced
    def strips(self, store: Store, first: Any, stride: Any) -> dict[str, Strip]:
        return {
            name: Strip(store, first + self._firsts[name] * stride, stride, width)
            for name, (_, width) in self._shapes.items()
        }


class Layout:
    """What each world keeps, and the work space of a lane while it steps one. Every possible contact has room there,
    so none is dropped. With sensors, a world also keeps the readings that sensors.py describes."""

    def __init__(self, model: Model, has_sensors: bool) -> None:
        tables = Tables(model)
        self.model, self.tables, self.has_sensors = model, tables, has_sensors
        sensed, rows = int(has_sensors), tables.most_rows
        bodies, tendons = sensed * (model.nbody - 1), sensed * len(model.tendons)
        self.state = Regions(
            qpos=(1, model.nq),
            qvel=(1, model.nv),
            tracked=(sensed, 2),
            tendon_length=(tendons, 1),
            tendon_velocity=(tendons, 1),
            cinert=(bodies, 10),
            cvel=(bodies, 6),
            qfrc_actuator=(sensed, model.nv),
            cfrc_ext=(bodies, 6),
        )
        self.work = Regions(
            controls=(model.nu, 1),
            extents=(tables.limit_count, 1),
            gradients=(tables.limit_count - tables.linear_limit_count, model.nv),
            centres=(len(tables.shapes), 3),
            axes=(len(tables.shapes), 3),
            sensed_qpos=(sensed, model.nq),
            sensed_qvel=(sensed, model.nv),
            body_wrenches=(sensed + bodies, 6),
            landmarks=(sensed + bodies, 2),
            contact_rows=(2 * sensed, 1),
            is_bridged=(1, 1),
            weights=(rows, 1),
            targets=(rows, 1),
            slacks=(rows, 1),
            slopes=(rows, 1),
            row_pairs=(sensed * rows, 1),
            row_wrenches=(sensed * rows, 6),
            jacobians=(rows, model.nv),
        )


class Program(Static):
    """On a GPU each world has a lane, and neighbours' work is interleaved. A CPU's lane keeps its work together."""

    def __init__(self, layout: Layout, store: Store, lane_per_world: bool) -> None:
        self.layout, self.store, self.lane_per_world = layout, store, lane_per_world
        self.model, self.tables = layout.model, layout.tables


_programs: dict[tuple[str, bool, Store, bool], Program] = {}


def program_for(layout: Layout, store: Store, lane_per_world: bool) -> Program:
    key = layout.model.text, layout.has_sensors, store, lane_per_world
    return _programs.setdefault(key, Program(layout, store, lane_per_world))


class World(Static):
    """In a batch's range, the states come first, one value after another, and then the lanes' work."""

    def __init__(self, program: Program, table: Reals, first: Any, stride: Any, index: Any, lane: Any) -> None:
        layout, store = program.layout, program.store
        self.model, self.tables, self.has_sensors = layout.model, layout.tables, layout.has_sensors
        self.index, self._table = index, table
        self.state = Strip(store, first + index, stride)  # all of it, by the layout's places
        kept, first_work = layout.state.strips(store, first + index, stride), first + layout.state.size * stride
        if program.lane_per_world:
            work = layout.work.strips(store, bind(first_work + lane), stride)
        else:
            work = layout.work.strips(store, bind(first_work + lane * padded(layout.work.size)), 1)
        vars(self).update(kept | work)

    def __getattr__(self, name: str) -> Strip:
        """Each of the layout's regions is an attribute."""
        raise AttributeError(name)

    @traced
    def reference(self, coordinate: Any) -> Any:
        return item(self._table, coordinate)

    @traced
    def limit(self, index: Any) -> Limit:
        return Limit.at(self._table, self.tables.first_limit, index)

    @traced
    def linear_gradient(self, limit: Any) -> Vec:
        return self._by_dof(self.tables.first_gradient, limit)

    @traced
    def pair(self, index: Any) -> Pair:
        return Pair.at(self._table, self.tables.first_pair, index)

    @traced
    def signs(self, pair: Any) -> Vec:
        return self._by_dof(self.tables.first_sign, pair)

    @traced
    def _by_dof(self, first: int, row: Any) -> Vec:
        start = bind(first + row * self.model.nv)
        return vec(*(item(self._table, start + dof) for dof in range(self.model.nv)))
