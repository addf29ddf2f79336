"""Recovers the ball's restitution, friction and drag from bounces that RocketSim made with other values.

Needs matplotlib and rocketsim.
"""

import argparse

import matplotlib.pyplot as plt
import torch

import carl_taichi
from carl_taichi.autograd import rollout
from carl_taichi.reference import Reference

TRUTH = {"ball_world_restitution": 0.78, "ball_world_friction": 0.2, "ball_drag": 0.11}
THROWS, STEPS = 64, 12  # of 8 ticks: about one bounce each
FIRST_GUESS = {"ball_world_restitution": 0.6, "ball_world_friction": 0.35, "ball_drag": 0.03}  # the game's own
ITERATIONS = 150


def main(arguments: list[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="fit_parameters.png")
    options = parser.parse_args(arguments)
    torch.manual_seed(0)
    sim = carl_taichi.Simulation(THROWS, 0, 0)
    controls = torch.zeros(STEPS, THROWS, 0, 8, device=sim.device)
    # Fast and flat, so that the ball skids: one that grips says nothing of how much more friction there is.
    start = {
        "ball_position": torch.tensor([0.0, 0, 200]) + 50 * torch.rand(THROWS, 3),
        "ball_velocity": torch.tensor([1500.0, 1500, -400]) + 200 * torch.randn(THROWS, 3),
        "ball_angular_velocity": torch.randn(THROWS, 3),
    }

    rocketsim, seen = Reference.like(sim, THROWS), []
    rocketsim.mutate(**TRUTH)
    rocketsim.start(start)
    for step in controls:
        rocketsim.step(step, 8)
        seen.append(rocketsim.get_state().ball_position)
    observed = torch.stack(seen).to(sim.device)

    guess = {name: torch.tensor(value, requires_grad=True) for name, value in FIRST_GUESS.items()}
    optimiser = torch.optim.Adam(guess.values(), lr=0.02, betas=(0.7, 0.99))
    schedule, history = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.965), []
    for iteration in range(ITERATIONS):
        sim.reset()
        trajectory = rollout(sim, controls, state=start, mutators=guess)
        error = (trajectory.ball_position - observed).square().mean()
        optimiser.zero_grad()
        error.backward()
        optimiser.step()
        schedule.step()
        history.append({name: value.item() for name, value in guess.items()})
        if iteration % 25 == 24:
            values = ", ".join(f"{name} {value:.4f}" for name, value in history[-1].items())
            print(f"iteration {iteration + 1}: off by {error.sqrt():.3f} uu; {values}", flush=True)

    figure, panel = plt.subplots()
    for name, truth in TRUTH.items():
        (line,) = panel.plot([row[name] for row in history], label=name)
        panel.axhline(truth, color=line.get_color(), linestyle=":")
    panel.set(xlabel="iteration", title="Estimates, and RocketSim's values (dotted)")
    panel.legend()
    figure.savefig(options.out)
    print(f"saved {options.out}")
    return history[-1]


if __name__ == "__main__":
    main()
