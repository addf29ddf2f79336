"""Against the real RLGym. It pins NumPy 1, so it is installed apart: pip install --no-deps rlgym-rocket-league"""

import importlib.util
import json
import os

import numpy as np
import pytest
import torch

from carl_taichi.adapters.rlgym import CARLActionParser, CARLObsBuilder
from carl_taichi.constants import BOOST_PAD_POSITIONS
from carl_taichi.constants.actions import RLGYM_ACTIONS
from carl_taichi.gymnasium import RandomStart, SoccarVectorEnv
from tests.support import ROOT, json_from, play

if not (os.environ.get("CI") or importlib.util.find_spec("rlgym.rocket_league")):
    pytest.skip("pip install --no-deps rlgym-rocket-league", allow_module_level=True)

from rlgym.rocket_league.action_parsers import LookupTableAction
from rlgym.rocket_league.api import Car, GameState, PhysicsObject
from rlgym.rocket_league.common_values import BOOST_LOCATIONS
from rlgym.rocket_league.obs_builders import DefaultObs

OUR_PAD = np.linalg.norm(np.array(BOOST_LOCATIONS)[:, None] - BOOST_PAD_POSITIONS, axis=-1).argmin(axis=1)
CAR_NAMES = {
    "demo_respawn_timer": "respawn_timer",
    "boost_amount": "boost",
    "boost_active_time": "boosting_time",
    **{
        name: name
        for name in """on_ground supersonic_time handbrake is_jumping has_jumped is_holding_jump has_flipped
        has_double_jumped""".split()
    },
}
FLOAT32_TIMERS = np.concatenate([[0], np.cumsum(np.full(9999, 1 / 120, np.float32))])  # as RocketSim adds them up


def game_state(state, match):
    def value(name, *car):
        return getattr(state, name)[match][car].cpu().numpy().astype(float)

    def physics(body, *car):
        made = PhysicsObject()
        made.position, made.linear_velocity = value(f"{body}_position", *car), value(f"{body}_velocity", *car)
        made.angular_velocity = value(f"{body}_angular_velocity", *car)
        if car:
            made.rotation_mtx = np.stack([value(f"car_{axis}", *car) for axis in ("forward", "right", "up")], axis=1)
        return made

    game = GameState()
    game.ball, game.boost_pad_timers, game.cars = physics("ball"), value("boost_pad_timer")[OUR_PAD], {}
    for index, sign in enumerate(state.team_sign.tolist()):
        car = game.cars[index] = Car()
        car.team_num, car.physics = int(sign < 0), physics("car", index)
        for theirs, ours in CAR_NAMES.items():
            setattr(car, theirs, value(f"car_{ours}", index).item())
        for timer in ("flip_time", "air_time_since_jump"):
            setattr(car, timer, FLOAT32_TIMERS[round(120 * value(f"car_{timer}", index).item())].item())
    return game


def lively_observations(teams, device, **options):
    """Pairs of our observation and RLGym's state."""
    env = SoccarVectorEnv(8, *teams, reset_state_provider=RandomStart(), device=device, **options)
    env.reset(seed=0)
    env.simulation.set_state([0], car_demoed=[[1] + [0] * (sum(teams) - 1)])
    env.simulation.set_state([1], car_velocity=2290 * env.simulation.get_state().car_forward[1:2])
    for moment in range(8):
        play(env.simulation, 1 + 2 * moment, "chase" if moment % 3 else "random", seed=moment)
        ours = env.reset(options={"reset_mask": np.zeros(8, bool)})[0].unflatten(0, (8, -1)).cpu()
        state = env.simulation.get_state()
        for match in range(8):
            yield ours[match].as_subclass(torch.Tensor).numpy(), game_state(state, match)


def built(builder, game):
    return np.stack(list(builder.build_obs(list(game.cars), game, {}).values()))


@pytest.mark.parametrize(("teams", "padding"), [((1, 1), 3), ((1, 1), None), ((3, 2), 3), ((2, 1), None), ((1, 0), 4)])
def test_our_rlgym_observation_is_default_obs(teams, padding, device):
    rows = []
    for ours, game in lively_observations(teams, device, observation="rlgym", zero_padding=padding):
        theirs = built(DefaultObs(zero_padding=padding), game)
        theirs[:, 51] = np.round(120 * theirs[:, 51]) / 120  # the air time: RocketSim's sum drifts from whole ticks
        np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=0)
        rows.extend(ours)
    assert (np.std(rows, axis=0)[43:72] > 0).sum() >= 28, "the car's own values must vary, or this shows little"


@pytest.mark.parametrize("options", [{}, {"normalize": False}, {"invert_orange": False}])
def test_the_builder_gives_carls_observation(options):
    for ours, game in lively_observations((2, 2), "cpu", **options):
        np.testing.assert_allclose(built(CARLObsBuilder(**options), game), ours, atol=2e-5, rtol=1e-4)


def test_carls_pads_are_rlgyms_with_the_big_ones_first():
    big = [15, 18, 29, 30, 3, 4]
    assert np.argsort(OUR_PAD).tolist() == big + [pad for pad in range(34) if pad not in big]


def test_the_action_table_is_rlgyms(device):
    table = LookupTableAction.make_lookup_table()
    assert np.array_equal(RLGYM_ACTIONS, table)
    env = SoccarVectorEnv(45, actions="rlgym", device=device)
    for actions in (np.arange(90), np.arange(90)[:, None]):
        env.step(actions)
        assert np.array_equal(env.simulation.get_state().car_controls.flatten(0, 1).cpu(), table)


def test_bad_rlgym_options_and_actions():
    with pytest.raises(ValueError, match="zero_padding must be between 4"):
        SoccarVectorEnv(1, 4, 4, observation="rlgym")
    for action in (-1, 90):
        with pytest.raises(ValueError, match=f"between 0 and 89, got {action}"):
            SoccarVectorEnv(1, actions="rlgym").step([0, action])


@pytest.mark.parametrize("discrete", [True, False])
def test_the_parser_gives_our_controls(discrete):
    env = SoccarVectorEnv(32, discrete_actions=discrete)
    env.action_space.seed(0)
    env.step(actions := env.action_space.sample())
    parsed = CARLActionParser(frameskip=4, discrete_actions=discrete).parse_actions(dict(enumerate(actions)), None, {})
    for held, controls in zip(parsed.values(), env.simulation.get_state().car_controls.flatten(0, 1), strict=True):
        assert np.array_equal(held, controls.expand(4, 8))


@pytest.fixture(scope="module")
def in_rlgym():
    return json_from((ROOT / "tests/adapters/rlgym_check.py").read_text())


@pytest.mark.slow
def test_with_one_tick_of_delay_we_step_as_rlgyms_engine_does(in_rlgym):
    assert in_rlgym["error_by_delay"]["1"] < 1e-3 < 0.05 < in_rlgym["error_by_delay"]["0"], json.dumps(in_rlgym)


def test_the_shipped_bot_plays_in_rlgym(in_rlgym):
    assert in_rlgym["goals"] >= 3
