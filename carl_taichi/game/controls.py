"""Turns a row of actions into a car's controls."""

from enum import IntEnum

from carl_taichi.constants.actions import CARL_SLOTS, CONTROL_COUNT, FIRST_BUTTON
from carl_taichi.fields.bodies import Car
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import clamp, is_finite
from carl_taichi.runtime.tracing import Ints, func

BUTTON_DOWN_FROM = 0.5


class ActionFormat(IntEnum):
    CONTROLS = 0  # eight float32, in the order of CONTROLS
    CONTINUOUS = 1  # CARL's seven, as float32
    DISCRETE = 2  # CARL's seven, as int32


@func
def take_controls(car: Car, actions: Ints, match: int, action_format: int) -> None:
    """Float actions come as their bits, so that one compiled kernel serves every format."""
    words = [
        actions[match, car.index, ti.select(action_format == ActionFormat.CONTROLS, control, CARL_SLOTS[control])]
        for control in ti.static(range(CONTROL_COUNT))
    ]
    values = ti.Vector([0.0] * CONTROL_COUNT)
    if action_format == ActionFormat.DISCRETE:
        for control, word in ti.static(enumerate(words)):
            values[control] = (
                float(word == 1) if ti.static(control >= FIRST_BUTTON) else float(word == 2) - float(word == 1)
            )
    else:
        for control, word in ti.static(enumerate(words)):
            value = ti.bit_cast(word, ti.f32)
            values[control] = ti.select(is_finite(value), clamp(value, -1.0, 1.0), 0.0)
    car.throttle, car.steer, car.pitch, car.yaw, car.roll = values[0], values[1], values[2], values[3], values[4]
    car.jump_button = values[5] >= BUTTON_DOWN_FROM
    car.boost_button = values[6] >= BUTTON_DOWN_FROM
    car.handbrake_button = values[7] >= BUTTON_DOWN_FROM
