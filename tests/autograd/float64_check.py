"""Gradients against central differences in float64, which needs a process of its own. Prints JSON."""

import json
import sys

import numpy as np
import torch

import carl_taichi
from carl_taichi.autograd import rollout
from carl_taichi.bench.situations import MECHANICS
from carl_taichi.bench.staging import TICKS_PER_STEP
from carl_taichi.config.actions import FIRST_BUTTON
from carl_taichi.fields.contacts import Contact, Kind
from carl_taichi.fields.schema import column_of

COUNT = 24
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


def contact_kinds(sim, scenes):
    """Which kinds each match's first tick has, read from the tape."""
    from carl_taichi.autograd.backward import Tape
    from carl_taichi.fields.match import Match
    from carl_taichi.state.flat import FlatState

    sim.restore(scenes)
    flat, tape = sim.get_state().flat, Tape(sim.bridge, time_of_impact=False)
    tape.pull_back(flat[None], torch.zeros_like(flat.reals))
    work = FlatState(tape._journal.T[:COUNT], tape._values.T[:COUNT], sim.n_cars)
    listed = work.column(column_of(Contact, "kind"))
    return listed[
        torch.arange(listed.shape[1], device=sim.device) < work.column(column_of(Match, "contact_count"))
    ].tolist()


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
    # Exact rest is a kink: the ball wakes, and a damper changes its rate. So start a little off it.
    inputs = {
        name: value + 0.05 * noise(value, 1 / OUTPUTS[name]) * ("velocity" in name) for name, value in inputs.items()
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


def main():
    carl_taichi.init(precision=64, device=sys.argv[1])
    sim, rng = carl_taichi.Simulation(COUNT), np.random.default_rng(0)
    result, kinds = {"8": {}, "120": {}}, set()
    for name, mechanic in MECHANICS.items():
        if mechanic.game_mode == "soccar":
            stage = mechanic.staged(COUNT, seed=2)
            scenes, steps = liveliest_moments(sim, stage)
            staged = torch.from_numpy(stage.controls).double().to(sim.device)
            for ticks in (8, 120):
                ahead = (torch.tensor(steps) + torch.arange(ticks // TICKS_PER_STEP)[:, None]).clamp(
                    max=len(staged) - 1
                )
                result[str(ticks)][name] = relative_errors(sim, scenes, staged[ahead, torch.arange(COUNT)], rng)
            sim.restore(scenes)
            for _ in range(TICKS_PER_STEP):
                kinds.update(contact_kinds(sim, sim.snapshot()))
                sim.step(staged[steps, torch.arange(COUNT)].float())
    missing = [name for name, kind in vars(Kind).items() if name.isupper() and kind not in kinds]
    print(json.dumps(result | {"missing_kinds": missing}))


if __name__ == "__main__":
    main()
