"""Where things are in CARL's observation and actions, under the names that its package exports."""

from carl_taichi.constants import ACTION_NVECS

OBS_EGO_BOOST_INDEX, OBS_EGO_ON_GROUND_INDEX = 24, 25
OBS_EGO_FLIP_INDEX, OBS_EGO_DODGE_TIME_INDEX = -7, -6  # from the end, not counting the previous controls
OBS_PREVIOUS_CONTROLS = 8

ACTION_LOGITS = sum(ACTION_NVECS)
# Of each button's "down", with the seven heads end to end
ACTION_POWERSLIDE_LOGIT, ACTION_BOOST_LOGIT, ACTION_JUMP_LOGIT = (sum(ACTION_NVECS[:head]) + 1 for head in (3, 4, 6))
CONTINUOUS_ACTION_LOW = tuple(0.0 if choices == 2 else -1.0 for choices in ACTION_NVECS)
CONTINUOUS_ACTION_HIGH = (1.0,) * len(ACTION_NVECS)
