"""Schedules: numbers that change with a run's steps."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from carl_taichi.util.checks import finite_number

# A number, {steps: value} to join with straight lines, or a function of the steps so far
Schedule = float | Mapping[float, float] | Callable[[int], float]


def checked_schedule(name: str, schedule: Any, low: float, high: float) -> Schedule:
    """In Python's own types, with its points in order. A function is checked each time that it is called."""
    if callable(schedule):
        return schedule
    if isinstance(schedule, Mapping) and schedule:
        points = {finite_number(f"a step of {name}", step): each for step, each in schedule.items()}
        return {step: number_between(name, points[step], low, high) for step in sorted(points)}
    return number_between(name, schedule, low, high)


def number_between(name: str, value: Any, low: float, high: float) -> float:
    if not low <= finite_number(name, value) <= high:
        raise ValueError(f"{name} must be between {low:g} and {high:g}, got {value}")
    return float(value)


def value_at(name: str, schedule: Schedule, steps: int, low: float, high: float) -> float:
    if isinstance(schedule, Mapping):
        return float(np.interp(steps, list(schedule), list(schedule.values())))
    return number_between(f"{name} at step {steps:,}", schedule(steps), low, high) if callable(schedule) else schedule


def remainder(schedule: float | Mapping[float, float], steps: float) -> float | dict[float, float]:
    """What is left of a schedule after `steps`, counted from there."""
    if not isinstance(schedule, Mapping):
        return schedule
    now = float(np.interp(steps, list(schedule), list(schedule.values())))
    later = {step - steps: value for step, value in schedule.items() if step > steps}
    return {0.0: now, **later} if later else now


def schedule_text(schedule: Any) -> str:
    """As a flag takes it."""
    if not isinstance(schedule, Mapping):
        return f"{schedule:.12g}"
    return ",".join(f"{steps:.12g}:{value:.12g}" for steps, value in schedule.items())
