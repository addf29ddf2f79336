"""What a kernel is compiled for, and its view of one world."""

from typing import Any

from carl_taichi.articulated.model import Model
from carl_taichi.articulated.store import Store, Strip
from carl_taichi.articulated.tables import Limit, Pair, Tables
from carl_taichi.core.backend import ti
from carl_taichi.core.lanes import padded
from carl_taichi.core.linalg import vec
from carl_taichi.core.tracing import Reals, Static, Vec, bind, item, traced

ROW_EXTRAS = 4  # a constraint row's weight, target, slack and slope, beside its Jacobian


def state_size(model: Model) -> int:
    return 2 * len(model.joints)


def work_size(model: Model, tables: Tables) -> int:
    """The values that a lane needs while it steps a world. Every possible contact has room, so none is dropped."""
    return 6 * len(model.geoms) + len(model.joints) + (len(model.joints) + ROW_EXTRAS) * tables.most_rows


class Program(Static):
    """On a GPU each world has a lane, and neighbours' work is interleaved. A CPU's lane keeps its work together."""

    def __init__(self, model: Model, tables: Tables, store: Store, lane_per_world: bool) -> None:
        self.model, self.tables, self.store, self.lane_per_world = model, tables, store, lane_per_world


_programs: dict[tuple[str, Store, bool], Program] = {}


def program_for(model: Model, tables: Tables, store: Store, lane_per_world: bool) -> Program:
    return _programs.setdefault((model.text, store, lane_per_world), Program(model, tables, store, lane_per_world))


class World(Static):
    """In a batch's range, the states come first, one coordinate after another, and then the lanes' work."""

    def __init__(self, program: Program, table: Reals, first: Any, stride: Any, index: Any, lane: Any) -> None:
        model, tables, store = program.model, program.tables, program.store
        self.model, self.tables, self.index, self.size, self._table = model, tables, index, len(model.joints), table
        self.qpos = Strip(store, first + index, stride, self.size)
        self.qvel = self.qpos.after(1, self.size)
        work = first + state_size(model) * stride
        if program.lane_per_world:
            self.coordinates = Strip(store, work + lane, stride, self.size)
        else:
            self.coordinates = Strip(store, work + lane * padded(work_size(model, tables)), 1, self.size)
        self.centres = self.coordinates.after(1, 3)
        self.axes = self.centres.after(len(model.geoms), 3)
        self.weights = self.axes.after(len(model.geoms))
        self.targets = self.weights.after(tables.most_rows)
        self.slacks = self.targets.after(tables.most_rows)
        self.slopes = self.slacks.after(tables.most_rows)
        self.jacobians = self.slopes.after(tables.most_rows, self.size)

    @traced
    def reference(self, joint: Any) -> Any:
        return item(self._table, joint)

    @traced
    def limit(self, index: Any) -> Limit:
        return Limit.at(self._table, self.tables.first_limit, index)

    @traced
    def pair(self, index: Any) -> Pair:
        return Pair.at(self._table, self.tables.first_pair, index)

    @traced
    def signs(self, pair: Any) -> Vec:
        first = bind(self.tables.first_sign + pair * self.size)
        return vec(*(item(self._table, first + joint) for joint in range(self.size)))

    @traced
    def only(self, joint: Any) -> Vec:
        """1 for that joint, and 0 for the others."""
        return vec(*(ti.cast(joint == each, float) for each in range(self.size)))
