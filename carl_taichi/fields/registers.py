"""Phases that load their car or wheel first, and store it last.

In SIMD a store inside a branch is slow, and on a GPU each store makes the next load wait for two pointers.
"""

import copy
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from carl_taichi.fields.bodies import WHEEL_WORK, Car, Wheel
from carl_taichi.fields.rules import RULES
from carl_taichi.fields.schema import Column, Storage, Table, View
from carl_taichi.fields.stage import Stage
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import Static, assign, bind, func, traced

Subject = TypeVar("Subject", Car, Wheel)


class _Registers(Storage):
    """Copies of some views' rows. Any other row is still reached in the storage behind them."""

    def __init__(self, behind: Storage) -> None:
        self._behind, self.persistent, self.variant = behind, behind.persistent, behind.variant
        self.in_simd = behind.in_simd
        self.mask: Any = None  # while there is one, a store takes effect only where it is true
        self._rules: _HeldRow | None = None
        self._copies: dict[Column[Any], list[Any]] = {}
        self._changed: dict[Column[Any], Any] = {}  # and the row that each goes back to

    def __getattr__(self, name: str) -> Any:
        return getattr(self._behind, name)

    def hold(self, view: Subject) -> Subject:
        held = copy.copy(view)
        held.storage, held.rows = self, {table: self._load(table, row) for table, row in view.rows.items()}
        if isinstance(held, Wheel):
            held.owner = self.hold(view.car())
        return held

    def hold_rules(self) -> None:
        self._rules = self._load(RULES, bind(self._behind.row(RULES, 0)))

    def _load(self, table: Table, row: Any) -> "_HeldRow":
        for column in table.columns:
            self._copies[column] = [bind(part) for part in self._behind.locate(column, row)]
        return _HeldRow(row)

    def store_changes(self) -> None:
        for column, row in self._changed.items():
            if column.table is not WHEEL_WORK:  # no later phase reads what a wheel's stages hand each other
                self._behind.assign(column, row, self._copies[column])

    def row(self, table: Table, index: int) -> Any:
        return self._rules if table is RULES and self._rules else self._behind.row(table, index)

    def locate(self, column: Column[Any], row: Any) -> list[Any]:
        return self._copies[column] if isinstance(row, _HeldRow) else self._behind.locate(column, row)

    def assign(self, column: Column[Any], row: Any, values: list[Any]) -> None:
        if isinstance(row, _HeldRow):
            self._changed[column] = row.home
            if self.mask is not None:
                values = [bind(ti.select(self.mask, *pair)) for pair in zip(values, self._copies[column], strict=True)]
        for place, value in zip(self.locate(column, row), values, strict=True):
            assign(place, value)


class _HeldRow(Static):
    def __init__(self, home: Any) -> None:
        self.home = home


class InRegisters(Static, Generic[Subject]):
    """The phase must reach its car or wheel through its argument alone."""

    def __init__(self, body: Callable[[Subject], None]) -> None:
        self._body: Callable[[Subject], None] = func(body)

    def __call__(self, view: Subject) -> None:
        if view.storage.stores_in_place:
            registers = _Registers(view.storage)
            if isinstance(view, Car):
                registers.hold_rules()
            self._body(registers.hold(view))
            registers.store_changes()
        else:
            self._body(view)


in_registers = InRegisters


@traced
def run_where(condition: bool, stage: Stage[Any], view: View) -> None:
    """`if condition: stage(view)`, inside an `in_registers` phase.

    LLVM 15 misjudges the size of a loop that is mostly one long branch, and unrolls it in place of vectorising it.
    """
    if isinstance(view.storage, _Registers) and view.storage.in_simd:
        view.storage.mask = bind(condition)
        stage(view)
        view.storage.mask = None
    else:
        _branch(condition, stage, view)


@func
def _branch(condition: bool, stage: Stage[Any], view: View) -> None:
    if condition:
        stage(view)
