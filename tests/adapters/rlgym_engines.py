"""Plays RLGym's quick-start set-up on its engine and on ours. RocketSim loads meshes once in a process. Prints JSON."""

import copy
import dataclasses
import json
import random

import numpy as np
from rlgym.api import RLGym, StateMutator
from rlgym.rocket_league import common_values
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction
from rlgym.rocket_league.done_conditions import AnyCondition, GoalCondition, NoTouchTimeoutCondition, TimeoutCondition
from rlgym.rocket_league.obs_builders import DefaultObs
from rlgym.rocket_league.reward_functions import CombinedReward, GoalReward, TouchReward
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence

from carl_taichi.adapters.rlgym import TaichiEngine

IDLE, DRIVE, BOOST, JUMP, LEFT, FRONT_FLIP, DIAGONAL_FLIP = 8, 16, 18, 56, 12, 36, 32
SCRIPTS = {  # blue-0 strikes the kickoff into the empty net; the others jump, flip and drive over pads
    "blue-0": [BOOST] * 18 + [DRIVE] * 28 + [IDLE] * 74,
    "blue-1": [JUMP, IDLE, FRONT_FLIP] + [IDLE] * 17 + [LEFT] * 100,
    "orange-0": [LEFT] * 10 + [JUMP, JUMP, IDLE, JUMP] + [IDLE] * 106,
    "orange-1": [BOOST] * 12 + [JUMP, IDLE, DIAGONAL_FLIP] + [IDLE] * 105,
}


def quick_start(engine, *more_mutators):
    arena = np.asarray([common_values.SIDE_WALL_X, common_values.BACK_NET_Y, common_values.CEILING_Z])
    return RLGym(
        state_mutator=MutatorSequence(FixedTeamSizeMutator(2, 2), KickoffMutator(), *more_mutators),
        obs_builder=DefaultObs(
            zero_padding=None,
            pos_coef=1 / arena,
            ang_coef=1 / np.pi,
            lin_vel_coef=1 / common_values.CAR_MAX_SPEED,
            ang_vel_coef=1 / common_values.CAR_MAX_ANG_VEL,
            boost_coef=1 / 100,
        ),
        action_parser=RepeatAction(LookupTableAction(), repeats=8),
        reward_fn=CombinedReward((GoalReward(), 10), (TouchReward(), 0.1)),
        termination_cond=GoalCondition(),
        truncation_cond=AnyCondition(
            NoTouchTimeoutCondition(timeout_seconds=30), TimeoutCondition(timeout_seconds=300)
        ),
        transition_engine=engine,
    )


class Variation(StateMutator):
    """Other hitboxes and rules, a taken pad, a wreck, a car in the air, and the orange cars first."""

    def apply(self, state, shared_info):
        state.config.gravity, state.config.boost_consumption, state.tick_count = 0.8, 2, 1000
        state.boost_pad_timers[3] = 2.5
        state.cars = dict(reversed(state.cars.items()))
        state.cars["blue-0"].hitbox_type = common_values.DOMINUS
        state.cars["orange-0"].demo_respawn_timer = 9
        flyer = state.cars["blue-1"]
        flyer.on_ground, flyer.physics.position[2], flyer.physics.euler_angles = False, 700, np.array([0.3, 1, -0.4])


def episode(env):
    """With the first seed that puts blue-0 on the middle spot."""
    random.seed(next(seed for seed in range(99) if random.seed(seed) or (env.reset() and is_central(env.state))))
    steps = [(env.reset(), {}, {}, {}, copy.deepcopy(env.state))]
    for actions in zip(*SCRIPTS.values(), strict=True):
        steps.append(
            (*env.step({agent: np.array([each]) for agent, each in zip(SCRIPTS, actions, strict=True)}), env.state)
        )
        if steps[-1][2]["blue-0"]:
            break
    return steps


def is_central(state):
    return state.cars["blue-0"].physics.position[0] == 0


def compared(delay, *mutators):
    theirs, ours = (
        episode(quick_start(kind(rlbot_delay=delay), *mutators)) for kind in (RocketSimEngine, TaichiEngine)
    )
    errors = dict.fromkeys(("observation", "tick_count"), 0.0)
    for (seen, *_, expected), (observed, *_, state) in zip(theirs, ours, strict=False):
        errors["tick_count"] = max(errors["tick_count"], abs(state.tick_count - expected.tick_count))
        for agent, car in expected.cars.items():
            errors["observation"] = max(errors["observation"], float(np.abs(seen[agent] - observed[agent]).max()))
            for name in (field.name for field in dataclasses.fields(car) if "physics" not in field.name):
                wanted, got = getattr(car, name), getattr(state.cars[agent], name)
                error = (
                    wanted != got if name == "bump_victim_id" else np.abs(np.float64(wanted) - np.float64(got)).max()
                )
                errors[name] = max(errors.get(name, 0), float(error))
    return {
        "errors": errors,
        "same_agents": list(ours[-1][0]) == list(theirs[-1][0]),
        "same_rewards_and_ends": [step[1:4] for step in ours] == [step[1:4] for step in theirs],
        "steps": len(theirs) - 1,
        "blue_rewards": [step[1]["blue-0"] for step in theirs[1:] if step[1]["blue-0"]],
        "flips": sum(any(step[-1].cars[agent].has_flipped for step in theirs) for agent in SCRIPTS),
    }


if __name__ == "__main__":
    print(
        json.dumps({"quick start": compared(True), "no delay": compared(False), "varied": compared(True, Variation())})
    )
