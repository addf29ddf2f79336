"""Optimises steering and throttle until a car shoots the ball into the goal.

Every start begins with a guess that touches the ball and misses. Needs matplotlib.
"""

import argparse

import matplotlib.pyplot as plt
import torch

import carl_taichi
from carl_taichi.autograd import rollout

DRIVING_STEPS, ROLLING_STEPS = 14, 60  # of 8 ticks: the run-up and the hit, then time for the ball to arrive
GOAL = (0.0, 5120.0)
ITERATIONS = 60

Start = dict[str, torch.Tensor]


def random_starts(count: int, device: torch.device) -> Start:
    def between(low: float, high: float) -> torch.Tensor:
        return low + (high - low) * torch.rand(count, device=device)

    x, y, zero = between(-1500, 1500), between(2200, 3400), torch.zeros(count, device=device)
    heading = torch.atan2(GOAL[1] - y, GOAL[0] - x) + between(-0.5, 0.5)
    forward = torch.stack([heading.cos(), heading.sin(), zero], dim=1)
    car = torch.stack([x + between(-70, 70), y, zero + 17], dim=1) - forward * between(600, 800)[:, None]
    return {
        "ball_position": torch.stack([x, y, zero + 93.15], dim=1),
        "ball_velocity": 0 * forward,
        "ball_angular_velocity": 0 * forward,
        "car_position": car[:, None],
        "car_velocity": (forward * between(1000, 1400)[:, None])[:, None],
        "car_angular_velocity": 0 * forward[:, None],
        "car_forward": forward[:, None],
        "car_up": torch.tensor([0.0, 0, 1], device=device).expand(count, 1, 3),
        "car_boost": zero[:, None],
    }


def as_controls(throttle_and_steer: torch.Tensor, idle_steps: int = 0) -> torch.Tensor:
    return torch.nn.functional.pad(throttle_and_steer, (0, 6, 0, 0, 0, 0, 0, idle_steps))


def play_out(sim: carl_taichi.Simulation, start: Start, plan: torch.Tensor) -> carl_taichi.State:
    sim.reset()
    return rollout(sim, as_controls(plan.detach(), ROLLING_STEPS), state=start)


def straight_ahead(sim: carl_taichi.Simulation) -> torch.Tensor:
    return torch.tensor([0.9, 0.0], device=sim.device).repeat(DRIVING_STEPS, sim.n_sim, 1, 1)


def starts_that_miss(count: int) -> Start:
    with carl_taichi.Simulation(8 * count + 64, 1, 0) as sim:
        start = random_starts(sim.n_sim, sim.device)
        guess = play_out(sim, start, straight_ahead(sim))
    misses = guess.car_ball_touches.any(dim=0)[:, 0] & (guess.blue_score[-1] == 0)
    return {name: value[misses][:count] for name, value in start.items()}


def aim_error(trajectory: carl_taichi.State) -> torch.Tensor:
    """The angle between the ball's course and the way to the goal. With no touch there is no course to turn."""
    way = torch.tensor(GOAL, device=trajectory.ball_position.device) - trajectory.ball_position[-1, :, :2]
    course = trajectory.ball_velocity[-1, :, :2] + 1e-3 * way.detach()
    return torch.atan2(way[:, 0] * course[:, 1] - way[:, 1] * course[:, 0], (way * course).sum(dim=1))


def main(arguments: list[str] | None = None) -> tuple[Start, torch.Tensor, torch.Tensor]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=256)
    parser.add_argument("--out", default="shot.png")
    options = parser.parse_args(arguments)
    torch.manual_seed(0)
    start = starts_that_miss(options.starts)
    sim = carl_taichi.Simulation(len(start["car_boost"]), 1, 0)

    plan = straight_ahead(sim).requires_grad_()
    optimiser = torch.optim.Adam([plan], lr=0.01, betas=(0.7, 0.99))
    best_plan, best_loss = plan.detach().clone(), torch.full((sim.n_sim,), torch.inf, device=sim.device)
    for iteration in range(ITERATIONS):
        sim.reset()
        trajectory = rollout(sim, as_controls(plan), state=start, time_of_impact=True)
        nearest = (trajectory.car_position[:, :, 0] - trajectory.ball_position).norm(dim=-1).amin(dim=0)
        missed = ~trajectory.car_ball_touches.any(dim=0)[:, 0]
        too_slow = (1 - trajectory.ball_velocity[-1].norm(dim=-1) / 1200).clamp(min=0)
        loss = torch.where(missed, 1 + nearest / 100, aim_error(trajectory) ** 2 + too_slow**2)

        better = loss.detach() < best_loss  # a contact makes the landscape rough, so keep each start's best
        best_plan[:, better], best_loss[better] = plan.detach()[:, better], loss.detach()[better]
        optimiser.zero_grad()
        loss.sum().backward()
        optimiser.step()
        plan.detach().clamp_(-1, 1)
        if iteration % 10 == 9:
            scored = play_out(sim, start, best_plan).blue_score[-1] > 0
            print(f"iteration {iteration + 1}: {scored.float().mean():.0%} of {sim.n_sim} starts score", flush=True)

    figure, panels = plt.subplots(1, 2, figsize=(11, 5), sharex=True, sharey=True)
    for panel, title, chosen in zip(
        panels, ("first guess", "optimised"), (straight_ahead(sim), best_plan), strict=True
    ):
        path = play_out(sim, start, chosen).ball_position[:45, :40].cpu()
        panel.plot(path[..., 0], path[..., 1], linewidth=0.8)
        panel.plot((-896, 896), (GOAL[1], GOAL[1]), "k", linewidth=4)
        panel.set(title=f"The ball's path: {title}", xlabel="x (uu)", ylabel="y (uu)", aspect=1)
    figure.savefig(options.out)
    print(f"saved {options.out}")
    return start, as_controls(best_plan, ROLLING_STEPS), scored


if __name__ == "__main__":
    main()
