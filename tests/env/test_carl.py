"""What CARL's programs use beyond its README."""

import pytest
import torch

import carl_taichi
from carl_taichi.gymnasium.action import CARLActionCodec
from carl_taichi.gymnasium.state import BOOST_PAD_POSITIONS, CARLObservation, CarlState
from carl_taichi.gymnasium.torch import CARLTorchVectorEnv


def test_a_state_rebuilt_from_its_raw_form_has_the_same_names():
    seen = []
    env = CARLTorchVectorEnv(3, 2, 1, reward_funcs=[lambda context: seen.append(context) or context.events.goal])
    env.simulation.set_state([1], car_demoed=[[0, 1, 0]], car_position=[[[0, 0, 900], [500, 0, 17], [3584, 0, 17]]])
    env.step(torch.ones(9, 7, device=env.device))
    state = seen[0].current
    rebuilt = CarlState.from_raw(state.raw, state.n_cars, torch.tensor(BOOST_PAD_POSITIONS), state.team_sign)
    assert (state.raw.shape, state.car_values.shape, rebuilt.n_blue) == ((3, 109), (3, 3, 22), 2)
    assert state.boost_pad_values[1].sum() == 33
    for name in "ball_position car_up car_boost car_demoed car_on_ground car_ball_touches boost_pad_active".split():
        torch.testing.assert_close(getattr(rebuilt, name), getattr(state, name))
    with pytest.raises(AttributeError, match="from_raw"):
        _ = rebuilt.car_jump_time
    with pytest.raises(ValueError, match="87"):
        CarlState.from_raw(state.raw, 2, state.boost_pad_positions, state.team_sign)


@pytest.mark.parametrize("previous_controls", [False, True])
def test_the_codec_and_the_constants_agree_with_the_observation(previous_controls):
    env = CARLTorchVectorEnv(2, 1, 0, discrete_actions=True, previous_controls=previous_controls, normalize=False)
    env.simulation.set_state(
        car_position=[[[500, 0, 17]], [[500, 0, 900]]], car_boost=[[0], [40]], car_has_flipped=[[0], [1]]
    )
    stored = (
        env.step(torch.zeros(2, 7, dtype=torch.int64, device=env.device))[0].as_subclass(torch.Tensor).expand(5, 2, -1)
    )
    assert isinstance(env.action_codec, CARLActionCodec)
    barred = [row.nonzero().flatten().tolist() for row in ~env.action_codec.mask(stored)[4]]
    assert barred == [
        [carl_taichi.ACTION_BOOST_LOGIT],
        [carl_taichi.ACTION_POWERSLIDE_LOGIT, carl_taichi.ACTION_JUMP_LOGIT],
    ]
    named, end = CARLObservation.from_tensor(stored, 1), carl_taichi.OBS_PREVIOUS_CONTROLS * previous_controls
    assert torch.equal(stored[..., carl_taichi.OBS_EGO_BOOST_INDEX], named.cars.ego.boost)
    assert torch.equal(stored[..., carl_taichi.OBS_EGO_ON_GROUND_INDEX], named.cars.ego.on_ground)
    assert torch.equal(stored[..., carl_taichi.OBS_EGO_FLIP_INDEX - end], named.ego_has_flip_or_jump)
    assert torch.equal(stored[..., carl_taichi.OBS_EGO_DODGE_TIME_INDEX - end], named.ego_flip_window_remaining)
    with pytest.raises(ValueError, match="144"):
        CARLObservation.from_tensor(stored, 2)
