"""`Env`: CARL's native interface, organised by match, with DLPack in and out."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import torch

from carl_taichi.constants import ACTION_NVECS, NUM_BOOST_PADS, REGULATION_TICKS
from carl_taichi.constants.actions import CONTROL_COUNT
from carl_taichi.env.actions import DISCRETE_SPACE
from carl_taichi.env.carl_forms import ball_values, car_values, packed
from carl_taichi.env.runner import FinalState, Runner
from carl_taichi.env.specs import parse_options
from carl_taichi.episodes.runner import Seeds
from carl_taichi.fields.match import Match
from carl_taichi.game.controls import ActionFormat
from carl_taichi.gymnasium.base import autoreset_mode_named
from carl_taichi.gymnasium.options import RunnerView
from carl_taichi.simulation import Simulation
from carl_taichi.state.names import hidden
from carl_taichi.state.tensors import as_tensor, boolean_mask, kernel_input
from carl_taichi.state.view import State
from carl_taichi.util.checks import one_of
from carl_taichi.util.extras import require


class Env(RunnerView):
    """Episodes of `n_sim` matches. Further options are those of `SoccarVectorEnv`'s match and episodes.

    Results are torch tensors, and so DLPack producers. They are views of buffers that the next call overwrites.
    With `array_backend="jax"` they are JAX arrays over memory of their own, since JAX takes them for constants.
    """

    def __init__(
        self,
        n_sim: int,
        n_blue: int = 1,
        n_orange: int = 1,
        seed: int = 0,
        frameskip: int = 1,
        invert_orange: bool = True,
        normalize: bool = False,
        previous_controls: bool = False,
        *,
        autoreset: str = "same_step",
        array_backend: str = "torch",
        **options: Any,
    ) -> None:
        for name in options:
            if name.startswith(("reward_", "autoreset_")) or name.endswith(("actions", "action_space")):
                raise TypeError(f"{name} is an option of the Gymnasium environments, and not of Env")
        is_jax = one_of("array_backend", array_backend, ("torch", "jax")) == "jax"
        self._give = require("jax.dlpack", "array_backend='jax'", extra="jax").from_dlpack if is_jax else _itself
        if "overtime_timeout_seconds" not in options:
            options.setdefault("overtime_timeout_ticks", REGULATION_TICKS)
        options |= {"frameskip": frameskip, "invert_orange": invert_orange, "normalize": normalize}
        options |= {"previous_controls": previous_controls}
        agent, episode, rest = parse_options(options | {"autoreset_mode": autoreset_mode_named(autoreset, "autoreset")})
        self.runner = Runner(Simulation(n_sim, n_blue, n_orange, seed=seed, **rest), agent, episode, seed)
        self.runner.copies_results, self.device, self.obs_dim = (
            is_jax,
            self.runner.device,
            self.runner.observation_shape[-1],
        )
        self._attach(self.runner)
        self._fix(["autoreset", "array_backend"])
        self._final = FinalState(self.runner, self.simulation.bridge.all_matches)
        self.act_dim, self.action_nvec = len(ACTION_NVECS) * self.n_cars, ACTION_NVECS * self.n_cars
        self.stream = 0  # CUDA's default stream, on which the kernels run
        self._observation = self.runner.latest.observation

    def step(self, actions: Any) -> Any:
        """Takes CARL's discrete actions, int32 (n_sim, n_cars, 7), and gives the next observations."""
        return self._step("actions", actions, ActionFormat.DISCRETE)

    def step_continuous(self, actions: Any) -> Any:
        """The same for continuous actions, in float32."""
        return self._step("actions", actions, ActionFormat.CONTINUOUS)

    def step_controls(self, controls: Any) -> Any:
        """The same for the eight controls of `Simulation.step`."""
        return self._step("controls", controls, ActionFormat.CONTROLS)

    def _step(self, name: str, actions: Any, action_format: ActionFormat) -> Any:
        is_discrete = action_format == ActionFormat.DISCRETE
        width = CONTROL_COUNT if action_format == ActionFormat.CONTROLS else len(ACTION_NVECS)
        shape = (self.n_sim, self.n_cars, width)
        tensor = kernel_input(name, actions, torch.int32 if is_discrete else torch.float32, self.device, shape)
        self.simulation.guard.actions(name, tensor, DISCRETE_SPACE if is_discrete else None)
        self._observation = self.runner.step_checked(tensor, action_format, tensor).observation
        return self._by_car(self._observation)

    def reset(self, *, seed: Seeds = None) -> None:
        self.reset_selected(torch.ones(self.n_sim, dtype=torch.bool, device=self.device), seed=seed)

    def reset_selected(self, mask: Any, *, seed: Seeds = None) -> None:
        """Resets the matches where `mask`, of shape (n_sim,), is true."""
        mask = boolean_mask("mask", mask, self.device, (self.n_sim,))
        self._observation = self.runner.reset(mask, seed).observation
        now, final = self.runner.state().flat, self._final.flat
        for new, old in ((now.ints, final.ints), (now.reals, final.reals)):
            torch.where(mask[:, None], new, old, out=old)

    def truncate(self, mask: Any) -> None:
        """Ends the matches where `mask` is true: the next step reports them as truncated."""
        self.runner.truncate(boolean_mask("mask", mask, self.device, (self.n_sim,)))

    def set_ball(self, position: Any, velocity: Any, angular_velocity: Any, simulation_indices: Any = None) -> None:
        self._set(ball_values(position, velocity, angular_velocity, simulation_indices))

    def set_car(
        self,
        position: Any,
        rotation: Any,
        velocity: Any,
        angular_velocity: Any,
        demoed: Any,
        boost: Any = None,
        internal_state: Any = None,
        simulation_indices: Any = None,
    ) -> None:
        motion = position, rotation, velocity, angular_velocity
        self._set(car_values(*motion, demoed, boost, internal_state, simulation_indices))

    def set_match_state(
        self, blue_score: Any, orange_score: Any, episode_ticks: Any, simulation_indices: Any = None
    ) -> None:
        values = {"blue_score": blue_score, "orange_score": orange_score, "episode_ticks": episode_ticks}
        self._set({"simulation_indices": simulation_indices, **values})

    def reset_boost_pads(self, simulation_indices: Any = None) -> None:
        count = (
            self.n_sim if simulation_indices is None else as_tensor("simulation_indices", simulation_indices).numel()
        )
        self._set({"simulation_indices": simulation_indices, "boost_pad_timer": torch.zeros(count, NUM_BOOST_PADS)})

    def _set(self, values: Mapping[str, Any]) -> None:
        self.simulation.set_state(**values)
        self._observation = self.runner.observe()

    def _by_car(self, observations: torch.Tensor) -> Any:
        return self._give(observations.unflatten(0, (self.n_sim, self.n_cars)))

    def get_obs(self) -> Any:
        """(n_sim, n_cars, obs_dim), after any reset. Each `get_transition_*` is the same from before it."""
        self.simulation.bridge.batch.check()
        if self.runner.is_stale:
            self._observation = self.runner.observe()
        return self._by_car(self._observation)

    def get_transition_obs(self) -> Any:
        self.simulation.bridge.batch.check()
        return self._by_car(self.runner.latest.final_observation)

    @staticmethod
    def _getters(read: Callable[[State], torch.Tensor], doc: str = "") -> tuple[Callable[[Any], Any], ...]:
        def latest(self: "Env") -> Any:
            return self._give(read(self.runner.state()))

        def transition(self: "Env") -> Any:
            self.simulation.bridge.batch.check()
            return self._give(read(self.simulation.bridge.named(self._final.flat.clone())))

        latest.__doc__ = transition.__doc__ = doc
        return latest, transition

    get_state, get_transition_state = _getters(packed, "CARL's packed state, (n_sim, 9 + 22 n_cars + 34).")
    get_score_difference, get_transition_score_difference = _getters(
        lambda state: state.blue_score - state.orange_score, "Blue's goals minus orange's."
    )
    get_episode_ticks, get_transition_episode_ticks = _getters(lambda state: state.episode_ticks)
    get_overtime, get_transition_overtime = _getters(lambda state: hidden(Match, "overtime").read(state.flat))

    def get_rewards(self) -> Any:
        """For each match, 1 if blue scored in the last step, and -1 if orange did."""
        return self._give(self._final_column("goal").float())

    def get_dones(self) -> Any:
        return self._give(self._final_column("terminated") | self._final_column("truncated"))

    def get_terminated(self) -> Any:
        return self._give(self._final_column("terminated"))

    def get_truncated(self) -> Any:
        return self._give(self._final_column("truncated"))

    def _final_column(self, name: str) -> torch.Tensor:
        self.simulation.bridge.batch.check()
        return hidden(Match, name).read(self._final.flat)

    def close(self) -> None:
        self.runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _itself(tensor: torch.Tensor) -> torch.Tensor:
    return tensor
