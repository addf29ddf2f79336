"""The controls, and the action formats that stand for them."""

from itertools import product

CONTROLS = ("throttle", "steer", "pitch", "yaw", "roll", "jump", "boost", "handbrake")
CONTROL_COUNT = len(CONTROLS)
FIRST_BUTTON = CONTROLS.index("jump")
CARL_SLOTS = (2, 0, 1, 0, 5, 6, 4, 3)  # where each control is among CARL's seven actions

_AXIS, _BUTTON = (-1, 0, 1), (0, 1)
# RLGym's 90 actions as controls: 24 for the ground, then 66 for the air.
RLGYM_ACTIONS = (
    *(
        (throttle, steer, 0, steer, 0, 0, boost, handbrake)
        for throttle, steer, boost, handbrake in product(_AXIS, _AXIS, _BUTTON, _BUTTON)
        if throttle == 1 or not boost
    ),
    *(
        (boost, yaw, pitch, yaw, roll, jump, boost, int(jump and (pitch, roll) != (0, 0)))
        for pitch, yaw, roll, jump, boost in product(_AXIS, _AXIS, _AXIS, _BUTTON, _BUTTON)
        if (pitch or roll or jump) and not (jump and yaw)
    ),
)
