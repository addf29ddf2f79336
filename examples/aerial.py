"""Optimises a boosting car's pitch, yaw and roll until it meets a moving ball in the air. Needs matplotlib."""

import argparse

import matplotlib.pyplot as plt
import torch

import carl_taichi
from carl_taichi.autograd import rollout

STEPS = 22  # of 8 ticks
ITERATIONS = 80


def main(arguments: list[str] | None = None) -> tuple[float, float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=64)
    parser.add_argument("--out", default="aerial.png")
    options = parser.parse_args(arguments)
    torch.manual_seed(0)
    sim = carl_taichi.Simulation(options.starts, 1, 0)

    def around(centre: list[float], spread: list[float]) -> torch.Tensor:
        return torch.tensor(centre) + torch.tensor(spread) * (2 * torch.rand(sim.n_sim, 3) - 1)

    start = {
        "ball_position": around([0, 1300, 900], [300, 100, 100]),
        "ball_velocity": around([0, 0, 450], [200, 100, 100]),
        "car_position": around([0, 0, 250], [0, 0, 0])[:, None],
        "car_velocity": around([0, 700, 550], [0, 100, 50])[:, None],
        "car_forward": around([0, 1, 0.6], [0, 0, 0])[:, None],
        "car_boost": torch.full((sim.n_sim, 1), 100),
    }

    def fly(stick: torch.Tensor) -> carl_taichi.State:
        controls = torch.zeros(STEPS, sim.n_sim, 1, 8, device=sim.device)
        controls[..., 2:5], controls[..., 6] = stick, 1  # pitch, yaw and roll; boost
        sim.reset()
        return rollout(sim, controls, state=start)

    stick = torch.zeros(STEPS, sim.n_sim, 1, 3, device=sim.device, requires_grad=True)
    optimiser, rates = torch.optim.Adam([stick], lr=0.03, betas=(0.7, 0.99)), []
    for iteration in range(ITERATIONS + 1):
        trajectory = fly(stick)
        touched = trajectory.car_ball_touches.any(dim=0)[:, 0]
        rates.append(touched.float().mean().item())
        if iteration % 10 == 0:
            print(f"iteration {iteration}: {rates[-1]:.0%} of {sim.n_sim} cars meet the ball", flush=True)
        # A touch that never happens has no gradient, so the loss is the distance at the closest approach.
        nearest = (trajectory.car_position[:, :, 0] - trajectory.ball_position).norm(dim=-1).amin(dim=0)
        before = stick.detach().clone()
        optimiser.zero_grad()
        nearest.sum().backward()
        optimiser.step()
        stick.detach().copy_(torch.where(touched[:, None, None], before, stick.detach().clamp(-1, 1)))

    figure = plt.figure(figsize=(7, 6))
    panel = figure.add_subplot(projection="3d", xlabel="x (uu)", ylabel="y (uu)", zlabel="z (uu)")
    match = int((touched & ~fly(0 * stick).car_ball_touches.any(dim=0)[:, 0]).int().argmax())
    panel.plot(*fly(0 * stick).car_position[:, match, 0].detach().cpu().T, ":", label="car, first guess")
    panel.plot(*trajectory.car_position[:, match, 0].detach().cpu().T, label="car, optimised")
    panel.plot(*trajectory.ball_position[:, match].detach().cpu().T, label="ball")
    panel.legend()
    figure.savefig(options.out)
    print(f"saved {options.out}")
    return rates[0], rates[-1]


if __name__ == "__main__":
    main()
