"""Gradients against central differences in float64, which needs a process of its own. Prints JSON."""

import itertools
import json
import sys
from collections import defaultdict

import numpy as np
import torch

import carl_taichi
from carl_taichi.autograd import DifferentiableEnv, rollout
from carl_taichi.autograd.backward import Job, backward_of
from carl_taichi.autograd.tape import INTEGERS_START
from carl_taichi.bench.situations import MECHANICS
from carl_taichi.bench.staging import TICKS_PER_STEP
from carl_taichi.constants.actions import FIRST_BUTTON
from carl_taichi.fields.bodies import Surface, Wheel
from carl_taichi.fields.contacts import Contact, Kind
from carl_taichi.fields.match import Match
from carl_taichi.fields.schema import column_of
from carl_taichi.state.flat import FlatState
from carl_taichi.train.tasks.skills import Dribble

COUNT = 24
KINDS = ("BALL_PLANE", "BALL_TRIANGLE", "BALL_ARENA", "CAR_PLANE", "CAR_TRIANGLE", "CAR_BALL", "CAR_CAR")
SURFACES = ("ARENA", "BALL", "CAR")
DIRECTIONS = 3  # random ones through all the inputs at once; the error is over the vector of their slopes
# The best counts: a long step may cross a kink, and a short one drowns in rounding.
STEP_SIZES = (1e-4, 3e-6, 7e-7, 1e-7)
MUTATORS = {
    "gravity_z": -650,
    "ball_drag": 0.03,
    "ball_world_restitution": 0.6,
    "ball_world_friction": 0.35,
    "boost_accel_ground": 990,
    "boost_accel_air": 1060,
    "ball_hit_extra_force_scale": 1,
    "ball_mass": 30,
    "ball_radius": 91,
    "car_mass": 180,
    "car_world_friction": 0.3,
    "jump_accel": 1450,
}
OUTPUTS = {
    "ball_position": 1,
    "ball_velocity": 1,
    "ball_angular_velocity": 50,
    "car_position": 1,
    "car_velocity": 1,
    "car_angular_velocity": 50,
    "car_forward": 50,
    "car_up": 50,
    "car_boost": 1,
}


def contact_families(sim):
    """For each kind of contact and each surface under a wheel, which matches' next tick has one, by the tape."""
    flat, backward, rows = sim.get_state().flat, backward_of(sim.bridge), []
    tape = backward.tapes[0]
    for first in range(0, COUNT, tape.size):  # every part of the batch is made the same, so any will do
        alike = flat[first + torch.arange(COUNT, device=sim.device) % tape.size]
        backward.pull_back(alike, torch.zeros_like(flat.reals), Job(1, to_mutators=True, time_of_impact=False))
        rows.append(tape.journal_by_match[:, INTEGERS_START:].clone())
    work = FlatState(torch.cat(rows), flat.reals, sim.n_cars)
    kinds, surfaces = work.column(column_of(Contact, "kind")), work.column(column_of(Wheel, "surface"))
    listed = torch.arange(kinds.shape[1], device=sim.device) < work.column(column_of(Match, "contact_count"))
    found = {name: ((kinds == getattr(Kind, name)) & listed).any(dim=1) for name in KINDS}
    return found | {f"WHEEL_{name}": (surfaces == getattr(Surface, name)).any(dim=1) for name in SURFACES}


def liveliest_moments(sim, stage):
    """Each match as it is a few ticks before its sharpest change of velocity, and the step that it is then at."""
    sim.reset(seed=0)
    sim.set_state(**stage.start)
    snapshots, velocities = [], []
    for held in torch.from_numpy(stage.controls).to(sim.device):
        snapshots.append(sim.snapshot())
        state = sim.get_state()
        velocities.append(torch.cat([state.ball_velocity, state.car_velocity.flatten(1)], dim=1))
        sim.step(held, TICKS_PER_STEP)
    steps = torch.stack(velocities).diff(dim=0).norm(dim=-1).argmax(dim=0).tolist()
    for match, step in enumerate(steps):
        sim.restore(snapshots[step][match], [match])
    return sim.snapshot(), steps


def relative_errors(sim, scenes, controls, rng):
    def noise(like, scale=1.0):
        return torch.as_tensor(rng.normal(0, scale, like.shape), device=sim.device)

    sim.restore(scenes)
    start = sim.get_state()
    names = [name for name in OUTPUTS if name != "car_boost"]
    inputs = {name: getattr(start, name) for name in names}
    # Exact rest is a kink: the ball wakes, and a damper changes its rate. So start a little off it,
    # and further for a short rollout, whose tighter bound a parked car's eight dampers would often break.
    off_rest = 0.5 if len(controls) * TICKS_PER_STEP <= 8 else 0.05
    inputs = {
        name: value + off_rest * noise(value, 1 / OUTPUTS[name]) * ("velocity" in name)
        for name, value in inputs.items()
    }
    for name, value in MUTATORS.items():
        inputs[name] = torch.full((COUNT,), value, dtype=torch.float64, device=sim.device)
    inputs["controls"] = controls.transpose(0, 1).clone()
    axes = inputs["controls"][..., :FIRST_BUTTON]
    axes.copy_(0.9 * axes + 0.02 * noise(axes).clamp(-2, 2))
    scales = {name: 1 / OUTPUTS[name] for name in names} | {name: 0.01 * abs(value) for name, value in MUTATORS.items()}
    scales["controls"] = 0.1 * (torch.arange(8, device=sim.device) < FIRST_BUTTON)
    weights = {name: noise(getattr(start, name), scale) for name, scale in OUTPUTS.items()}

    def loss(values):
        sim.restore(scenes)
        end = rollout(
            sim,
            values["controls"].transpose(0, 1),
            TICKS_PER_STEP,
            state={name: values[name] for name in names},
            mutators={name: values[name] for name in MUTATORS},
        )
        return sum((getattr(end, name)[-1] * weight).flatten(1).sum(1) for name, weight in weights.items())

    leaves = {name: value.clone().requires_grad_() for name, value in inputs.items()}
    loss(leaves).sum().backward()
    slopes, misses = [], []
    for _ in range(DIRECTIONS):
        ways = {name: noise(value) * scales[name] for name, value in inputs.items()}
        slopes.append(sum((leaves[name].grad * way).reshape(COUNT, -1).sum(1) for name, way in ways.items()))
        differences = [
            loss({name: value + size * ways[name] for name, value in inputs.items()}) / (2 * size)
            - loss({name: value - size * ways[name] for name, value in inputs.items()}) / (2 * size)
            for size in STEP_SIZES
        ]
        misses.append((torch.stack(differences) - slopes[-1]).abs().min(dim=0).values)
    return (torch.stack(misses).norm(dim=0) / torch.stack(slopes).norm(dim=0)).nan_to_num(1.0).tolist()


def policy_errors(device, rng):
    """Through a linear policy in the loop, over a window in which every match resets."""
    skill = Dribble()
    skill.controls, skill.max_steps = ("throttle", "steer"), 4
    env = DifferentiableEnv(carl_taichi.Simulation(COUNT, 1, 0, device=device), skill)
    scale = env.reset(seed=0)[0].abs().amax(0) + 10
    weights, way = torch.as_tensor(rng.normal(0, 0.1, (2, COUNT, len(scale), 2)), device=env.device)

    def total(weights):
        observation, rewards = env.reset(seed=0)[0], 0
        for _ in range(6):
            observation, reward, *_, info = env.step(((observation / scale)[..., None] * weights).sum(1).tanh())
            rewards = rewards + reward + (info["final_obs"] / scale).sum(1)
        return rewards

    slopes = (torch.autograd.grad(total(weights.requires_grad_()).sum(), weights)[0] * way).sum((1, 2))
    with torch.no_grad():
        differences = [(total(weights + size * way) - total(weights - size * way)) / (2 * size) for size in STEP_SIZES]
    return ((torch.stack(differences) - slopes).abs().amin(0) / slopes.abs()).tolist()


def main():
    """Each scene's error, by length of rollout, and then by its mechanic and again by each contact that it has."""
    carl_taichi.init(precision=64, device=sys.argv[1])
    # The game's meshes overlap exactly in the goal, where any step changes which contacts the ball keeps.
    sim, rng = carl_taichi.Simulation(COUNT, arena="soccar", num_threads=1), np.random.default_rng(0)
    mechanics, contacts = {8: {}, 120: {}}, {8: defaultdict(list), 120: defaultdict(list)}
    for name, mechanic in MECHANICS.items():
        if mechanic.game_mode == "soccar":
            stage = mechanic.staged(COUNT, seed=2)
            scenes, steps = liveliest_moments(sim, stage)
            staged = torch.from_numpy(stage.controls).double().to(sim.device)
            sim.restore(scenes)
            by_tick = []
            for _ in range(TICKS_PER_STEP):
                by_tick.append(contact_families(sim))
                sim.step(staged[steps, torch.arange(COUNT)].float())
            for ticks in mechanics:
                ahead = (torch.tensor(steps) + torch.arange(ticks // TICKS_PER_STEP)[:, None]).clamp(
                    max=len(staged) - 1
                )
                errors = mechanics[ticks][name] = relative_errors(sim, scenes, staged[ahead, torch.arange(COUNT)], rng)
                for family in by_tick[0]:
                    has_it = torch.stack([found[family] for found in by_tick]).any(dim=0).tolist()
                    contacts[ticks][family] += itertools.compress(errors, has_it)
    print(json.dumps({"mechanics": mechanics, "contacts": contacts, "policy": policy_errors(sys.argv[1], rng)}))


if __name__ == "__main__":
    main()
