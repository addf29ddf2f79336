"""Checks ports of RLGym's classes against the originals, on the same play."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from rlgym import api

from carl_taichi.adapters.rlgym.bridge import RLGymBridge
from carl_taichi.constants import PHYS_TICKS_PER_SECOND
from carl_taichi.env.runner import FinalState
from carl_taichi.env.terms.context import RewardContext
from carl_taichi.gymnasium import KickoffStart, MixedStart, RandomStart, SoccarVectorEnv, WeightedReward
from carl_taichi.play.scripted import chase, random
from carl_taichi.state.tensors import any_device
from carl_taichi.util.checks import finite_number, whole_number

EPISODE_SECONDS = 20  # for rewards and observations, so that resets are compared too
RANDOM_SHARE = 0.15  # of the steps, in which a car tries other controls than the chase's


@dataclass
class Agreement:
    """How one port fared. A sample is one car in one step."""

    samples: int = 0
    active: int = 0  # samples in which the original was not zero
    mismatches: int = 0
    largest_error: float = 0.0
    worst: str = ""  # where that was, and the two values

    @property
    def verdict(self) -> str:
        return "differs" if self.mismatches else "agrees" if self.active else "not exercised"

    def add(self, step: int, original: torch.Tensor, port: torch.Tensor, present: torch.Tensor, within: float) -> None:
        """The first two are (n_sim, n_cars, ...)."""
        original, port = (each.cpu().double().reshape(*present.shape, -1) for each in (original, port))
        if original.shape != port.shape:
            raise ValueError(f"the port must give the original's {original.shape[2]} values, got {port.shape[2]}")
        error = (original - port).abs().nan_to_num(torch.inf, torch.inf).where(present[..., None], 0)
        self.samples += int(present.sum())
        self.active += int((original.any(dim=2) & present).sum())
        self.mismatches += int((error > within * original.abs().nan_to_num(0, 0).clamp(min=1)).any(dim=2).sum())
        if error.max() > self.largest_error:
            match, car, index = place = tuple(map(int, torch.unravel_index(error.argmax(), error.shape)))
            where = f"step {step}, match {match}, car {car}" + f", index {index}" * (error.shape[2] > 1)
            self.largest_error = float(error.max())
            self.worst = f"{where}: {original[place]:.6g} in RLGym, {port[place]:.6g} here"


class Comparison(dict[str, Agreement]):
    @property
    def agrees(self) -> bool:
        """Whether every port matched an original that the play really exercised."""
        return all(each.verdict == "agrees" for each in self.values())

    def __str__(self) -> str:
        width = max(map(len, self), default=0)
        return "\n".join(
            f"{name:{width}}  {each.verdict}: {each.mismatches:,} mismatches in {each.samples:,} samples, "
            f"{each.active:,} of them not zero; largest error {each.largest_error:.2g}"
            + (f", at {each.worst}" if each.mismatches else "")
            for name, each in self.items()
        )


def compare_with_rlgym(
    pairs: Mapping[str, tuple[Any, Any]],
    *,
    n_sim: int = 16,
    steps: int = 600,
    tolerance: float = 1e-4,
    shared_info_provider: Any = None,
    **options: Any,
) -> Comparison:
    """Plays each pair of an `ObsBuilder`, `RewardFunction` or `DoneCondition` and its port through the same matches.

    A port is what an environment takes in that role, a built-in reward's name, or a dict of the environment's options.
    `tolerance` is absolute for values up to 1, and relative above. Further options are `SoccarVectorEnv`'s.
    """
    steps, tolerance = whole_number("steps", steps, 1, 10**7), finite_number("tolerance", tolerance)
    if not isinstance(pairs, Mapping) or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs.values()):
        raise TypeError("pairs must map each name to a tuple of RLGym's object and its port")
    starts = MixedStart({KickoffStart(): 1, RandomStart(): 3})
    options = {"reset_state_provider": starts, **options, "actions": "controls"}
    options["device"] = options.get("device") or any_device()
    roles = {name: _role_of(name, original) for name, (original, _) in pairs.items()}
    comparison = Comparison()
    for name, (original, port) in pairs.items():
        role, comparison[name] = roles[name], Agreement()
        bridge = RLGymBridge(**{role: original}, shared_info_provider=shared_info_provider)
        env = SoccarVectorEnv(n_sim, **_options_for(role, port, options))
        try:
            for step, theirs, ours, present in _samples(env, bridge, role, steps):
                comparison[name].add(step, theirs, ours, present, tolerance)
        finally:
            env.close()
    return comparison


def _role_of(name: str, original: Any) -> str:
    bases = {"obs_builder": api.ObsBuilder, "reward_fn": api.RewardFunction, "termination_cond": api.DoneCondition}
    for role, base in bases.items():
        if isinstance(original, base):
            return role
    raise TypeError(f"{name!r} must begin with an ObsBuilder, a RewardFunction or a DoneCondition, got {original!r}")


def _options_for(role: str, port: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(port, Mapping):
        if role == "reward_fn":
            port = {"reward_funcs": [WeightedReward({port: 1}) if isinstance(port, str) else port]}
        else:
            port = {"observation": port} if role == "obs_builder" else {"termination_funcs": [port]}
    limit = None if role == "termination_cond" else EPISODE_SECONDS * PHYS_TICKS_PER_SECOND
    return {"max_ticks": limit, **options, **port, "autoreset_mode": "SameStep", "array_backend": "torch"}


def _samples(
    env: SoccarVectorEnv, bridge: RLGymBridge, role: str, steps: int
) -> Iterator[tuple[int, torch.Tensor, torch.Tensor, torch.Tensor]]:
    """The step, the original's values, the port's, and the cars that play. The port runs as it would in training."""
    simulation, runner = env.simulation, env.runner
    generator = torch.Generator(simulation.device).manual_seed(0)
    last = FinalState(runner, simulation.bridge.all_matches)
    observation, _ = env.reset()
    was_reset = torch.ones(simulation.n_sim, dtype=torch.bool)
    for step in range(steps):
        bridge.on_start(simulation, was_reset)
        state = simulation.get_state()
        present, shape = state.car_present.cpu(), state.car_present.shape
        if role == "obs_builder":
            yield step, bridge.observation(state), observation.as_subclass(torch.Tensor), present
        strays = torch.rand((*shape, 1), generator=generator, device=generator.device) < RANDOM_SHARE
        controls = torch.where(strays, random(state, generator), chase(state, generator))
        observation, reward, terminated, truncated, _ = env.step(controls)
        final, ended = simulation.bridge.named(last.flat.clone()), (terminated | truncated).view(shape).cpu()
        context = RewardContext(state, final, observation, observation, controls)
        if role == "reward_fn":
            yield step, bridge.reward(context), reward, present
        elif role == "termination_cond":  # here a goal always ends the match, and one car's end is everyone's
            done = bridge.termination(final).any(dim=1) | (context.events.score_delta != 0).cpu()
            yield step, done[:, None].expand(shape), ended, present
        was_reset = ended.any(dim=1)
