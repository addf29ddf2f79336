"""Plays in RLGym's own loop, which loads the game's meshes into RocketSim and so needs its own process. Prints JSON."""

import json

import numpy as np
import torch
from rlgym.api import RLGym
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction
from rlgym.rocket_league.done_conditions import GoalCondition, TimeoutCondition
from rlgym.rocket_league.obs_builders import DefaultObs
from rlgym.rocket_league.reward_functions import GoalReward
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence

from carl_taichi.adapters.rlgym import CARLActionParser, CARLObsBuilder
from carl_taichi.gymnasium import SoccarVectorEnv
from carl_taichi.train import load_policy


def rlgym(builder, parser):
    starts = MutatorSequence(FixedTeamSizeMutator(1, 1), KickoffMutator())
    return RLGym(starts, builder, parser, GoalReward(), RocketSimEngine(), GoalCondition(), TimeoutCondition(30))


def error_with_delay(delay):
    """The median, over short random games, of the largest difference in any observed value."""
    theirs, errors = rlgym(DefaultObs(), RepeatAction(LookupTableAction(), 8)), []
    ours = SoccarVectorEnv(
        1, observation="rlgym", actions="rlgym", action_delay=delay, physics="rocketsim", device="cpu"
    )
    for game in range(9):
        theirs.reset()
        ours.reset()
        cars = theirs.state.cars.values()
        ours.simulation.set_state(
            car_position=[[car.physics.position for car in cars]],
            car_forward=[[car.physics.forward for car in cars]],
            car_boost=[[car.boost_amount for car in cars]],
        )
        error = 0.0
        for actions in np.random.default_rng(game).integers(90, size=(20, 2, 1)):
            seen = theirs.step(dict(zip(theirs.agents, actions, strict=True)))[0]
            error = max(error, np.abs(ours.step(actions)[0].numpy() - list(seen.values())).max())
        errors.append(error)
    return float(np.median(errors))


def goals_of_the_bot(steps):
    """As orange, against a car that stands still."""
    env, policy = rlgym(CARLObsBuilder(), CARLActionParser()), load_policy("bot")
    seen, goals, generator = env.reset(), 0, torch.Generator()
    for _ in range(steps):
        actions = {"blue-0": np.zeros(7, int), "orange-0": policy.act(seen["orange-0"], generator)}
        seen, rewards, terminated, truncated = env.step(actions)
        if terminated["orange-0"] or truncated["orange-0"]:
            seen, goals = env.reset(), goals + rewards["orange-0"]
    return goals


if __name__ == "__main__":
    import random

    random.seed(0)  # RLGym's kickoffs
    torch.set_num_threads(1)
    errors = {delay: error_with_delay(delay) for delay in (0, 1)}
    print(json.dumps({"error_by_delay": errors, "goals": goals_of_the_bot(4500)}))
