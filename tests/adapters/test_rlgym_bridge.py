"""RLGym's real classes on our states and in our environments, and our engine in its loop."""

import importlib.util
import os

import numpy as np
import pytest
import torch

from carl_taichi import Mutators, Simulation
from carl_taichi.adapters.rlgym import RLGymBridge, TaichiEngine, compare_with_rlgym, from_game_states, to_game_states
from carl_taichi.gymnasium import RandomStart, SoccarVectorEnv
from tests.support import ROOT, json_from, play, shoot

if not (os.environ.get("CI") or importlib.util.find_spec("rlgym.rocket_league")):
    pytest.skip("pip install --no-deps rlgym-rocket-league", allow_module_level=True)

from rlgym import api
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction
from rlgym.rocket_league.done_conditions import GoalCondition, NoTouchTimeoutCondition, TimeoutCondition
from rlgym.rocket_league.obs_builders import DefaultObs
from rlgym.rocket_league.reward_functions import CombinedReward, GoalReward, TouchReward
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence


class Change(api.StateMutator):
    def __init__(self, change):
        self.change = change

    def apply(self, state, shared_info):
        self.change(state)


def kickoff(blue=1, orange=1, change=lambda state: None):
    return MutatorSequence(FixedTeamSizeMutator(blue, orange), KickoffMutator(), Change(change))


class NearTheBall(api.StateMutator):
    """No shuffle is left. In every other episode, blue is about to strike the ball into the net."""

    def apply(self, state, shared_info):
        state.ball.position[1] = 4300
        for car, y in zip(state.cars.values(), (3900, -4608), strict=True):
            car.physics.position[:2], car.physics.euler_angles = (0, y), np.array([0, np.pi / 2, 0])
        state.cars["blue-0"].physics.linear_velocity[1] = 1400 if shared_info["episodes"] % 2 else -1400


class Counter(api.SharedInfoProvider):
    """Counts what it is told in an episode."""

    def create(self, shared_info):
        return {"episodes": shared_info.get("episodes", 0) + 1, "steps": 0}

    def set_state(self, agents, initial_state, shared_info):
        return shared_info

    def step(self, agents, state, shared_info):
        return shared_info | {"steps": shared_info["steps"] + 1}


class CountingObs(DefaultObs):
    """It has a memory, as one that stacks frames does, so a call too many would show."""

    def reset(self, agents, initial_state, shared_info):
        super().reset(agents, initial_state, shared_info)
        self.calls = 0

    def build_obs(self, agents, state, shared_info):
        self.calls += 1
        counts = [self.calls, shared_info["steps"], shared_info["episodes"], state.tick_count]
        return {agent: np.r_[seen, counts] for agent, seen in super().build_obs(agents, state, shared_info).items()}


def test_a_state_comes_back_from_its_game_states(device):
    env = SoccarVectorEnv(12, 2, 1, reset_state_provider=RandomStart(), device=device)
    env.reset(seed=0)
    sim = env.simulation
    play(sim, 20, "random")
    sim.set_state([0], car_demoed=[[0, 1, 0]], boost_pad_timer=[np.arange(34) / 10])
    before = sim.get_state()
    games = to_game_states(before)
    assert list(games[0].cars) == ["blue-0", "blue-1", "orange-0"]
    assert (games[0].cars["blue-1"].is_demoed, games[0].tick_count) == (True, 160)
    assert games[0].boost_pad_timers[[15, 3, 0]].tolist() == pytest.approx([0, 0.4, 0.6])
    values = from_game_states(games)
    sim.reset()
    sim.set_state(**values)
    assert before.car_has_flipped.any()
    for name in values.keys() - {"car_is_flipping", "car_bump_victim", "car_is_supersonic"}:  # RLGym derives these
        torch.testing.assert_close(getattr(sim.get_state(), name), getattr(before, name), atol=1e-5, rtol=0, msg=name)


def test_absent_cars_hitboxes_and_rules_reach_the_game_state():
    bodies, rules = ["merc", "octane", "plank", "octane"], Mutators(gravity_z=-325, boost_used_per_second=0)
    with Simulation(2, 2, 2, team_sizes=[[1, 1], [2, 2]], car_body=bodies, mutators=rules) as sim:
        small, full = to_game_states(sim.get_state(), car_bodies=sim.car_bodies)
    assert {agent: car.hitbox_type for agent, car in small.cars.items()} == {"blue-0": 5, "orange-0": 2}
    assert (len(full.cars), full.config.gravity, full.config.boost_consumption) == (4, 0.5, 0)


@pytest.fixture(scope="module")
def beside_rocketsim():
    return json_from((ROOT / "tests/adapters/rlgym_engines.py").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["quick start", "no delay", "varied"])
def test_rlgyms_quick_start_plays_alike_on_both_engines(beside_rocketsim, variant):
    result = beside_rocketsim[variant]
    assert result["same_agents"]
    assert result["same_rewards_and_ends"]
    assert result["flips"] > 0
    assert result["blue_rewards"] == [0.1, 10] or (variant == "varied" and 0.1 in result["blue_rewards"])
    tolerance = 1e-2 if variant == "varied" else 1e-3  # there the ball misses, and each bounce magnifies rounding
    assert max(result["errors"].values()) < tolerance, result["errors"]


def test_the_engine_follows_the_mutator_s_teams_and_names_what_it_cannot_do():
    engine = TaichiEngine(arena="soccar")

    def start(mutator):
        mutator.apply(state := engine.create_base_state(), {})
        return engine.set_state(state, {})

    for teams in ((1, 0), (2, 3), (0, 0), (1, 1)):
        start(kickoff(*teams))
        state = engine.step(dict.fromkeys(engine.agents, np.zeros((3, 8))), {})
        assert (len(state.cars), state.tick_count) == (sum(teams), 3 if sum(teams) else 1)
    with pytest.raises(ValueError, match=r"one shape, \(ticks, 8\)"):
        engine.step(dict.fromkeys(engine.agents, np.zeros(8)), {})
    with pytest.raises(KeyError, match="orange-0"):
        engine.step({"blue-0": np.zeros((1, 8))}, {})
    for mutator, says in (
        (FixedTeamSizeMutator(), "the ball has no position"),
        (kickoff(5, 0), "n_blue must be between 0 and 4"),
        (kickoff(change=lambda state: setattr(state.config, "dodge_deadzone", 0.8)), "dodge_deadzone must be 0.5"),
    ):
        with pytest.raises(ValueError, match=says):
            start(mutator)
    engine.close()


def test_each_match_of_a_bridged_batch_is_an_rlgym_of_its_own():
    """Match 0 plays a script beside a real `RLGym`, while match 1 resets at other times."""

    def classes():
        return {
            "state_mutator": MutatorSequence(kickoff(), NearTheBall()),
            "obs_builder": CountingObs(),
            "reward_fn": CombinedReward((GoalReward(), 10), (TouchReward(), 0.1)),
            "termination_cond": GoalCondition(),
            "truncation_cond": TimeoutCondition(1.2),
            "shared_info_provider": Counter(),
        }

    engine = TaichiEngine(physics="game", mutators=Mutators(boost_used_per_second=100 / 3))
    theirs = api.RLGym(**classes(), action_parser=RepeatAction(LookupTableAction(), 8), transition_engine=engine)
    ours = SoccarVectorEnv(2, **RLGymBridge(**classes()).options(), actions="rlgym", action_delay=1, device="cpu")

    def assert_same(got, by_agent):
        np.testing.assert_allclose(got[:2].numpy(), list(by_agent.values()), atol=1e-4)

    theirs.reset()  # a new environment of ours is in its first episode already
    assert_same(ours.reset()[0], theirs.reset())
    rewards, ends = set(), []
    for step in range(40):
        actions = np.array([18, step, 8, 8])  # blue boosts
        if step == 3:
            shoot(ours, 1)
        expected = theirs.step(dict(zip(theirs.agents, actions[:2, None], strict=True)))
        observation, *outcome, info = ours.step(actions)
        for got, by_agent in zip(outcome, expected[1:], strict=True):
            assert_same(got, by_agent)
        rewards.add(expected[1]["blue-0"])
        if any(end := (expected[2]["blue-0"], expected[3]["blue-0"])):
            ends.append(end)
            assert_same(info["final_obs"], expected[0])
        assert_same(observation, theirs.reset() if any(end) else expected[0])
    assert rewards == {0, 0.1, 10}
    assert set(ends) == {(True, False), (False, True)}


def test_a_bridged_condition_hears_of_our_own_starts():
    bridge = RLGymBridge(truncation_cond=TimeoutCondition(0.2))
    env = SoccarVectorEnv(2, truncation_funcs=[bridge.truncation], reset_state_provider=RandomStart(), device="cpu")
    env.reset()
    assert [bool(env.step(np.zeros((4, 7)))[3].all()) for _ in range(6)] == [False, False, True] * 2


@pytest.mark.parametrize(
    ("mutator", "says"),
    [
        (kickoff(2, 0), "must make the match's 1v1, got 2v0"),
        (kickoff(change=lambda state: setattr(state.cars["blue-0"], "hitbox_type", 1)), "dominus hitbox"),
        (kickoff(change=lambda state: setattr(state.config, "gravity", 0)), "environment's mutators"),
    ],
)
def test_a_mutator_s_wish_is_never_ignored(mutator, says):
    with pytest.raises(ValueError, match=says):
        SoccarVectorEnv(1, **RLGymBridge(state_mutator=mutator).options(), device="cpu").reset()


def test_the_bridge_takes_only_instances():
    with pytest.raises(TypeError, match="reward_fn must be an instance of RLGym's RewardFunction"):
        RLGymBridge(reward_fn=GoalReward)


@pytest.mark.slow
def test_the_comparison_passes_right_ports_and_places_the_fault_of_a_wrong_one():
    def only_blue(context):
        return context.events.touch * (context.current.team_sign > 0)

    pairs = {
        "touch": (TouchReward(), "touch"),
        "observation": (DefaultObs(), "rlgym"),
        "no touch": (NoTouchTimeoutCondition(2), {"no_touch_timeout_seconds": 2}),
        "only blue": (TouchReward(), only_blue),
        "late": (TimeoutCondition(1), lambda state: state.episode_ticks > 120),
        "never": (TimeoutCondition(100), {}),
    }
    comparison = compare_with_rlgym(pairs, n_sim=8, steps=60)
    verdicts = ["agrees"] * 3 + ["differs"] * 2 + ["not exercised"]
    assert [each.verdict for each in comparison.values()] == verdicts, str(comparison)
    assert "car 1: 1 in RLGym, 0 here" in comparison["only blue"].worst
    assert comparison["late"].worst.startswith("step 14,")
    assert not comparison.agrees
