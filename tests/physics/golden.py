"""Golden rollouts: half a second of eventful 2v2 for each game mode, physics and contact model.

`python -m tests.physics.golden MODE MODEL` records one anew. Do that only for a change that is meant to alter the
physics, or for a new mode.
"""

import sys

import numpy as np
import torch

from carl_taichi import Simulation, Snapshot
from tests.support import SAMPLES, play

MODELS = {
    "rocketsim": {"physics": "rocketsim"},
    "persistent": {"physics": "rocketsim", "contacts": "persistent"},
    "game": {"physics": "game"},
}
CASES = [(mode, model) for mode in ("soccar", "heatseeker") for model in ("rocketsim", "persistent")]
CASES += [("soccar", "game"), ("hoops", "rocketsim"), ("snowday", "rocketsim"), ("dropshot", "game")]
BODIES = ("octane", "dominus", "plank", "merc")
STEPS, TICKS = 8, 8
CANDIDATES, KEPT_OF_EACH_KIND, NUDGES = 1024, 5, 200
NUMBERS = {  # with the error that counts as rounding
    "ball_position": 0.05,
    "ball_velocity": 0.3,
    "ball_angular_velocity": 0.005,
    "car_position": 0.05,
    "car_velocity": 0.3,
    "car_angular_velocity": 0.005,
    "car_rotation": 0.001,
    "car_boost": 0.001,
    "boost_pad_timer": 0.001,
}
FLAGS = (
    "car_on_ground car_demoed car_has_flipped car_has_world_contact car_ball_touches blue_score orange_score".split()
)
OF_MODE = {"snowday": {"ball_rotation": 0.002}, "dropshot": {"dropshot_charge": 0.5, "tile_damage": 0.5}}
ROUNDING = NUMBERS | OF_MODE["snowday"] | OF_MODE["dropshot"]


def paths(game_mode, model):
    return (SAMPLES / "golden" / f"{game_mode}-{model}-{part}.npz" for part in ("start", "rollout"))


def simulation(n_sim, game_mode, model, device="cpu"):
    options = {"arena": "soccar", "game_mode": game_mode, **MODELS[model]}
    return Simulation(n_sim, 2, 2, car_body=BODIES, device=device, **options)


def roll_out(sim, controls, before_tick=None):
    """Each name's values, as (matches, steps, ...)."""
    states = []
    for held in controls.unbind(1):
        for ticks in [1] * TICKS if before_tick else [TICKS]:
            if before_tick:
                before_tick()
            sim.step(held.to(sim.device).contiguous(), ticks)
        states.append(sim.get_state())
    names = (*NUMBERS, *FLAGS, *OF_MODE.get(sim.game_mode, ()))
    return {name: torch.stack([getattr(state, name) for state in states], 1).cpu() for name in names}


def errors(rollout, other):
    """Each match's worst error, in units of rounding."""
    by_name = [(rollout[name].double() - other[name].double()).abs() / ROUNDING.get(name, 0.5) for name in rollout]
    return torch.stack([error.flatten(1).amax(1) for error in by_name]).amax(0)


def kinds_of_play(rollout):
    def ever(condition):
        return condition.flatten(1).any(1)

    cars, height = rollout["car_position"], rollout["car_position"][..., 2]
    apart = torch.cdist(cars, cars) + 1e4 * torch.eye(len(BODIES))
    return {
        "touch": ever(rollout["car_ball_touches"]),
        "cars meet": ever(apart < 110),
        "demolition": ever(rollout["car_demoed"].int().diff(dim=1) != 0),
        "wall ride": ever(rollout["car_on_ground"] & (height > 200)),
        "crash": ever(rollout["car_has_world_contact"]),
        "dodge": ever(rollout["car_has_flipped"].int().diff(dim=1) > 0),
        "pickup": ever(rollout["car_boost"].diff(dim=1) > 0),
        "bounce": ever(rollout["ball_velocity"].diff(dim=1).norm(dim=-1) > 500),
        "goal": ever((rollout["blue_score"] + rollout["orange_score"]).diff(dim=1) > 0),
        **({"damage": ever(rollout["tile_damage"].diff(dim=1) > 0)} if "tile_damage" in rollout else {}),
    }


def forgets_nudges_of_the_heading(sim, start, controls, generator):
    """The game truncates a seeking ball's heading in every tick, so a rounding can move it by a whole step."""

    def nudged(size):
        def nudge():
            velocity = sim.get_state().ball_velocity
            error = size * velocity.norm(dim=1, keepdim=True) * torch.randn(velocity.shape, generator=generator)
            sim.set_state(ball_velocity=velocity + error)

        sim.restore(start)
        return {"ball_velocity": roll_out(sim, controls, nudge)["ball_velocity"]}

    plain = nudged(0.0)
    return torch.stack([errors(plain, nudged(5e-7)) for _ in range(NUDGES // 4)]).amax(0) < 0.4


def record(game_mode, model):
    """It keeps only matches that forget a nudge, since in the others rounding decides whether two bodies meet."""
    sim, generator = simulation(CANDIDATES, game_mode, model), torch.Generator().manual_seed(0)
    if game_mode == "dropshot":  # so that some balls drop
        sim.set_state(tile_damage=torch.randint(3, (CANDIDATES, 140), generator=generator) * (torch.arange(140) % 2))
    play(sim, 150)
    start, state = sim.snapshot(), sim.get_state()
    controls = torch.stack([*play(sim, STEPS // 2), *play(sim, STEPS // 2, "random")], 1).half().float()
    sim.restore(start)
    rollout, steady = roll_out(sim, controls), torch.ones(CANDIDATES, dtype=torch.bool)
    for _ in range(NUDGES):
        sim.restore(start)
        moved = {name: getattr(state, name) for name in ("car_position", "ball_position", "car_velocity")}
        moved = {name: value + 1e-3 * torch.randn(value.shape, generator=generator) for name, value in moved.items()}
        sim.set_state(**moved, car_on_ground=state.car_on_ground)
        steady &= errors(rollout, roll_out(sim, controls)) < 0.4
    if game_mode == "heatseeker":
        steady &= forgets_nudges_of_the_heading(sim, start, controls, generator)
    kinds = kinds_of_play(rollout) | ({"seek": state.heatseeker_target_side != 0} if game_mode == "heatseeker" else {})
    kinds = {name: (seen & steady).nonzero()[:KEPT_OF_EACH_KIND, 0] for name, seen in kinds.items()}
    print({name: len(rows) for name, rows in kinds.items()})
    kept = torch.cat(list(kinds.values())).unique()
    start_path, rollout_path = paths(game_mode, model)
    start[kept].save(start_path)
    np.savez_compressed(rollout_path, controls=controls[kept], **{name: each[kept] for name, each in rollout.items()})


def load(game_mode, model):
    start_path, rollout_path = paths(game_mode, model)
    rollout = {name: torch.from_numpy(array) for name, array in np.load(rollout_path).items()}
    return Snapshot.load(start_path), rollout.pop("controls"), rollout


if __name__ == "__main__":
    record(*sys.argv[1:])
