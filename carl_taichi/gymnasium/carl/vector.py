"""CARL's Gymnasium environment, and the state, events and action codec that go with it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch

from carl_taichi.constants import ACTION_NVECS, MAX_CARS, NUM_BOOST_PADS, REGULATION_TICKS
from carl_taichi.env.carl_forms import BALL_BLOCK, PACKED_CAR_BLOCK, ball_values, car_values, packed
from carl_taichi.env.layout import CAR_FLAGS
from carl_taichi.env.observation import allowed_actions
from carl_taichi.env.runner import Runner
from carl_taichi.env.specs import AgentSpec, EpisodeSpec
from carl_taichi.env.terms.context import RewardFunction
from carl_taichi.episodes.result import StepResult
from carl_taichi.episodes.runner import Seeds
from carl_taichi.gymnasium.base import Info
from carl_taichi.gymnasium.vector import SoccarVectorEnv
from carl_taichi.simulation import Simulation
from carl_taichi.state.tensors import as_tensor
from carl_taichi.state.view import State
from carl_taichi.util.checks import switch, whole_number

BALL_SIZE, CAR_SIZE = sum(BALL_BLOCK.values()), sum(PACKED_CAR_BLOCK.values())


class CarlState(State):
    """A `State` that also has CARL's packed form: `raw` is (n_sim, 9 + 22 n_cars + 34)."""

    @classmethod
    def from_raw(cls, raw: Any, n_cars: int, boost_pad_positions: Any, team_sign: Any) -> Self:
        """It has only the names that `raw` holds."""
        raw = as_tensor("raw", raw)
        size = BALL_SIZE + CAR_SIZE * whole_number("n_cars", n_cars, 1, MAX_CARS) + NUM_BOOST_PADS
        if raw.ndim < 2 or raw.shape[-1] != size:
            raise ValueError(f"raw must have shape (n_sim, {size}) for {n_cars} cars, got {tuple(raw.shape)}")
        state = cls.__new__(cls)
        vars(state).update(raw=raw, n_cars=n_cars, boost_pad_positions=boost_pad_positions, team_sign=team_sign)
        for values, block in ((state.ball_values, BALL_BLOCK), (state.car_values, PACKED_CAR_BLOCK)):
            for name, piece in zip(block, values.split(list(block.values()), dim=-1), strict=True):
                is_flag = name.removeprefix("car_") in (*CAR_FLAGS, "ball_touches")
                setattr(state, name, piece[..., 0] != 0 if is_flag else piece.squeeze(-1))
        vars(state).update(
            boost_pad_active=state.boost_pad_values != 0, n_blue=int((as_tensor("team_sign", team_sign) > 0).sum())
        )
        return state

    def __getattr__(self, name: str) -> torch.Tensor:
        if "flat" not in vars(self):
            raise AttributeError(f"a state made by from_raw has no {name!r}")
        return super().__getattr__(name)

    @cached_property
    def raw(self) -> torch.Tensor:
        return packed(self)

    @cached_property
    def n_cars(self) -> int:
        return self.flat.n_cars

    @property
    def ball_values(self) -> torch.Tensor:
        return self.raw[..., :BALL_SIZE]

    @property
    def car_values(self) -> torch.Tensor:
        return self.raw[..., BALL_SIZE:-NUM_BOOST_PADS].unflatten(-1, (self.n_cars, CAR_SIZE))

    @property
    def boost_pad_values(self) -> torch.Tensor:
        return self.raw[..., -NUM_BOOST_PADS:]


@dataclass(frozen=True)
class CarlEvents:
    """For trying a reward on made-up events. A context's `events` has these four among its own."""

    score_delta: torch.Tensor
    done: torch.Tensor
    terminated: torch.Tensor
    truncated: torch.Tensor


class CARLActionCodec(torch.nn.Module):
    """The discrete actions, for a policy to keep as a submodule. It has no weights."""

    action_shape = (len(ACTION_NVECS),)

    def __init__(self, previous_controls: bool = False) -> None:
        super().__init__()
        self.previous_controls = switch("previous_controls", previous_controls)

    def mask(self, observation: torch.Tensor) -> torch.Tensor:
        """As `env.action_mask`, with any axes before the last."""
        return allowed_actions(observation)


class CARLTorchVectorEnv(SoccarVectorEnv):
    """`SoccarVectorEnv` with CARL's conventions.

    `reset` gives the observation alone, level scores at `max_ticks` go to overtime, and `info` has lists over
    the finished rows. Making those lists waits for the GPU in every step; `SoccarVectorEnv` does not.
    """

    def __init__(
        self,
        n_sim: int,
        n_blue: int = 1,
        n_orange: int = 1,
        seed: int = 0,
        frameskip: int = 8,
        max_ticks: int | None = REGULATION_TICKS,
        *,
        synchronize: bool = False,
        **options: Any,
    ) -> None:
        self.synchronize = switch("synchronize", synchronize)
        if options.get("overtime_timeout_ticks") is None and options.get("overtime_timeout_seconds") is None:
            options["overtime_timeout_ticks"] = REGULATION_TICKS
        super().__init__(n_sim, n_blue, n_orange, seed=seed, frameskip=frameskip, max_ticks=max_ticks, **options)
        self.n_envs, agent = self.num_envs, self.runner.agent
        self.action_codec = CARLActionCodec(agent.previous_controls) if agent.discrete_actions else None

    def _make_runner(self, agent: AgentSpec, episode: EpisodeSpec, **options: Any) -> Runner:
        return Runner(Simulation(**options), agent, episode, options["seed"], CarlState)

    def register_reward(self, function: RewardFunction) -> RewardFunction:
        """Adds a reward function. The first one replaces the default goal reward."""
        self.reward_funcs = [*self.reward_funcs, function]
        return function

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> Any:
        return super().reset(seed=seed, options=options)[0]

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        result = super().step(actions)
        if self.synchronize:
            self.simulation.synchronize()
        return result

    def set_ball(self, *values: Any, **named: Any) -> Any:
        """As `Env.set_ball`, and gives the new observation."""
        self.simulation.set_state(**ball_values(*values, **named))
        return self._output(self._shown(self.runner.observe()))

    def set_car(self, *values: Any, **named: Any) -> Any:
        """As `Env.set_car`, and gives the new observation."""
        self.simulation.set_state(**car_values(*values, **named))
        return self._output(self._shown(self.runner.observe()))

    def _info(self, result: StepResult) -> Info:
        means, done = zip(result.term_names, result.term_means(), strict=True), result.done
        info = result.reward_info | {f"reward/{name}": mean for name, mean in means}
        info |= {"reward": result.episode_return[done].tolist(), "length": result.episode_length[done].tolist()}
        if info["length"]:
            info.update(final_obs=self._shown(result.final_observation), _final_obs=done)
        return info | {name: counts for name, counts, raised in result.diagnostics if raised.any()}
