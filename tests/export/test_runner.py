"""What the runner makes of packets is what the policy saw in training."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from carl_taichi import Mutators, Simulation
from carl_taichi.env.observe_rlgym import DefaultObs
from carl_taichi.env.observe_rlgym1 import AdvancedObs, DefaultObsV1
from carl_taichi.env.observer import Observer
from carl_taichi.env.specs import AgentSpec
from carl_taichi.export.runner import observations
from carl_taichi.export.runner.constants import KNOWN_IN_THE_GAME
from carl_taichi.export.runner.packets import Tracker
from carl_taichi.play.agents import scripted
from carl_taichi.play.players import player_named
from carl_taichi.play.scripted import random
from tests.export.game import FIELD, packet, played

pytestmark = pytest.mark.slow

USUAL = {"normalize": True, "invert_orange": True, "previous_controls": False}
SCALED = DefaultObs(None, pos_coef=[1e-3, 2e-3, 3e-3], ang_vel_coef=0.3, pad_timer_coef=1, boost_coef=0.05)
LAYOUTS = {
    "carl": {},
    "carl, raw": {"normalize": False, "invert_orange": False, "previous_controls": True},
    "rlgym": {"observation": DefaultObs()},
    "rlgym, scaled": {"observation": SCALED},
    "rlgym1": {"observation": DefaultObsV1(pos_coef=[1e-3, 2e-3, 3e-3], ang_vel_coef=0.3)},
    "rlgym1, advanced": {"observation": AdvancedObs()},
}


def restless(state, generator):
    """Half the time its stick is centred, so that a second jump is no dodge."""
    controls = random(state, generator)
    controls[..., 2:5] *= torch.rand((*state.car_boost.shape, 1), generator=generator).round()
    return controls


@pytest.fixture(scope="module")
def matches():
    """Chasers that demolish at a touch, and random drivers who jump, dodge and run dry."""
    sizes, rules = [[2, 2], [2, 2], [1, 2], [2, 1]], Mutators(demo_mode="on_contact")
    with Simulation(4, 2, 2, team_sizes=sizes, mutators=rules, device="cpu") as sim:
        observers = {name: Observer(AgentSpec(**options), sim) for name, options in LAYOUTS.items()}
        return played(
            sim, [player_named("chase"), scripted("restless", restless)], torch.tensor([0, 1, 0, 1]), 900, **observers
        )


def tracked(match, gap):
    """At each decision: the truth, the rebuilt state, and the place in it of one player after another."""
    tracker, present = Tracker(FIELD, action_delay=1), np.flatnonzero(match["car_present"][0])
    for tick in range(0, len(match["car_boost"]), gap):
        tracker.update(packet(match, tick))
        if tick % 8 == 0:
            state, car = tracker.state(index := tick // 8 % len(present), 2)
            assert car == present[index]
            yield {name: each[tick] for name, each in match.items()}, state, car


@pytest.fixture(scope="module")
def decisions(matches):
    """By the ticks from one packet to the next."""
    return {gap: [decision for match in matches for decision in tracked(match, gap)] for gap in (1, 8)}


@pytest.mark.parametrize("gap", [1, 8])
def test_every_name_of_the_state_is_rebuilt(decisions, gap):
    pairs = [(vars(state), now) for now, state, _ in decisions[gap] if now["car_present"].all()]
    assert sorted(pairs[0][0]) == sorted(KNOWN_IN_THE_GAME)
    for name in KNOWN_IN_THE_GAME & pairs[0][1].keys():
        rebuilt, true = np.stack([(state[name], now[name]) for state, now in pairs], axis=1)
        assert name == "car_present" or true.min() != true.max(), f"{name} never changes, so this shows nothing"
        guessed = name == "car_on_ground" or gap > 1
        assert np.isclose(rebuilt, true, atol=1e-4).mean() >= (0.99 if guessed else 1), name


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_value_of_an_observation_is_the_kernels(decisions, layout):
    options = USUAL | LAYOUTS[layout]
    if builder := options.get("observation"):
        options |= vars(builder) | {"scales": builder.scales(), "has_offsets": isinstance(builder, AdvancedObs)}
    observe = getattr(observations, layout.partition(",")[0])
    for now, state, car in decisions[1]:
        exact = SimpleNamespace(**vars(state) | {"car_on_ground": now["car_on_ground"]})  # the one guess
        np.testing.assert_allclose(
            observe(exact, car, options), now[layout][car], atol=2e-3 if "raw" in layout else 1e-5
        )


def test_a_larger_match_shows_the_bot_and_the_cars_nearest_to_the_ball(matches):
    now = {name: each[:1].copy() for name, each in matches[0].items()}
    now["car_position"][0, :, :2] = [[0, -100], [0, -900], [0, 800], [0, 200]]
    tracker = Tracker(FIELD, action_delay=1)
    tracker.update(packet(now, 0, order=[2, 1, 3, 0]))
    seen = [tracker.state(index, 1) for index in (0, 1)]
    assert [(state.car_position[:, 1].tolist(), car) for state, car in seen] == [([-100, 800], 1), ([-900, 200], 0)]


@pytest.mark.parametrize(("height", "on_ground"), [(32, True), (34, False)])
def test_late_in_a_jump_a_car_is_on_the_ground_if_its_wheels_still_reach(matches, height, on_ground):
    now = {name: each[:1].copy() for name, each in matches[0].items()}
    now["car_is_jumping"][0, 0] = now["car_has_jumped"][0, 0] = now["car_controls"][0, 0, 5] = True
    now["car_position"][0, 0, 2], now["car_velocity"][0, 0, 2] = height, 300
    tracker = Tracker(FIELD, action_delay=1)
    tracker.update(packet(now, 0))
    assert tracker.state(0, 2)[0].car_on_ground[0] == on_ground
