"""`Env`: CARL's native interface, organised by match, with DLPack in and out."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch

from carl_taichi.config.actions import CONTROL_COUNT
from carl_taichi.config.constants import ACTION_NVECS, MAX_TEAM_SIZE, NUM_BOOST_PADS, REGULATION_TICKS
from carl_taichi.core.checks import one_of, whole_number
from carl_taichi.env.buffers import Buffers
from carl_taichi.env.episodes import NO_LIMIT, End, Job, Mark, Moment, Option, conclusion
from carl_taichi.env.options import EndCondition, EndConditions, observation_options
from carl_taichi.env.starts import BALL_BLOCK, CAR_BLOCK, ResetProvider, internal_state_values, start_values
from carl_taichi.fields.match import Match
from carl_taichi.game.controls import ActionFormat
from carl_taichi.simulation import MAX_TICKS_PER_STEP, Simulation
from carl_taichi.state.names import hidden
from carl_taichi.state.tensors import as_tensor, check_finite, check_shape, kernel_input
from carl_taichi.state.view import State

MOST_MATCHES_IN_SERIES = 8
AUTORESET_JOBS = {"same_step": Job.SAME_STEP, "next_step": Job.NEXT_STEP, "disabled": Job.NEVER_RESTART}


class _Limit:
    """A limit in ticks that is checked when it is set. None switches it off."""

    def __init__(self, lowest: int) -> None:
        self.lowest = lowest

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, env: "Env", owner: type | None = None) -> int | None:
        return None if env is None else env._limits[self.name]

    def __set__(self, env: "Env", ticks: int | None) -> None:
        env._limits[self.name] = None if ticks is None else whole_number(self.name, ticks, self.lowest, NO_LIMIT - 1)


class Env:
    """Episodes of `n_sim` matches. Further options go to `Simulation`.

    Results are torch tensors, and so DLPack producers. They are views of buffers that the next call overwrites.
    """

    max_ticks = _Limit(lowest=1)
    overtime_timeout_ticks = _Limit(lowest=0)
    no_touch_timeout_ticks = _Limit(lowest=1)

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
        action_delay: int = 0,
        observation: str = "carl",
        zero_padding: int | None = 3,
        max_ticks: int | None = REGULATION_TICKS,
        overtime_timeout_ticks: int | None = REGULATION_TICKS,
        no_touch_timeout_ticks: int | None = None,
        autoreset: str = "same_step",
        termination_funcs: Sequence[EndCondition] | None = None,
        truncation_funcs: Sequence[EndCondition] | None = None,
        reset_state_provider: ResetProvider | None = None,
        **options: Any,
    ) -> None:
        self._limits: dict[str, int | None] = {}
        self.max_ticks, self.overtime_timeout_ticks = max_ticks, overtime_timeout_ticks
        self.no_touch_timeout_ticks = no_touch_timeout_ticks
        self._frameskip = whole_number("frameskip", frameskip, 1, MAX_TICKS_PER_STEP)
        self._action_delay = whole_number("action_delay", action_delay, 0, frameskip)
        self._job = AUTORESET_JOBS[one_of("autoreset", autoreset, AUTORESET_JOBS)]
        teams = whole_number("n_blue", n_blue, 0, MAX_TEAM_SIZE), whole_number("n_orange", n_orange, 0, MAX_TEAM_SIZE)
        self._options, self.obs_dim = observation_options(
            observation, teams, zero_padding, normalize, invert_orange, previous_controls
        )
        self._options |= Option.STATE
        self._end_conditions = EndConditions(termination_funcs, truncation_funcs)
        if not (reset_state_provider is None or callable(reset_state_provider)):
            raise TypeError(
                f"reset_state_provider must be a function or None, got {type(reset_state_provider).__name__}"
            )
        self.reset_state_provider = reset_state_provider
        if n_blue == 0 == n_orange:
            raise ValueError("n_blue + n_orange must be at least 1, got 0. Only a Simulation runs without cars")

        self.simulation = Simulation(n_sim, n_blue, n_orange, seed=seed, **options)
        self.n_sim, self.n_cars, self.device = self.simulation.n_sim, self.simulation.n_cars, self.simulation.device
        self.act_dim, self.action_nvec = len(ACTION_NVECS) * self.n_cars, ACTION_NVECS * self.n_cars
        self.stream = 0  # CUDA's default stream, on which the kernels run
        self.bridge = self.simulation.bridge
        self._conclusion = conclusion(self.device.type != "cpu" or self.n_sim > MOST_MATCHES_IN_SERIES)
        self._buffers = Buffers(self.bridge, self.obs_dim)
        self._marks, self._car_rewards = self._buffers.marks, self._buffers.car_rewards
        self._latest_observations = self._by_car(self._buffers.observations.latest)
        self._conclude(Job.RESET)  # of no match: it only fills the buffers

    def _by_car(self, observations: torch.Tensor) -> torch.Tensor:
        return observations.view(self.n_sim, self.n_cars, self.obs_dim)

    @property
    def frameskip(self) -> int:
        return self._frameskip

    @frameskip.setter
    def frameskip(self, ticks: int) -> None:
        self._frameskip = whole_number("frameskip", ticks, max(1, self._action_delay), MAX_TICKS_PER_STEP)

    def step(self, actions: Any) -> torch.Tensor:
        """Takes CARL's discrete actions, int32 (n_sim, n_cars, 7), and gives the next observations."""
        return self._step("actions", actions, ActionFormat.DISCRETE)

    def step_continuous(self, actions: Any) -> torch.Tensor:
        """The same for continuous actions, in float32."""
        return self._step("actions", actions, ActionFormat.CONTINUOUS)

    def step_controls(self, controls: Any) -> torch.Tensor:
        """The same for the eight controls of `Simulation.step`."""
        return self._step("controls", controls, ActionFormat.CONTROLS)

    def _step(self, name: str, actions: Any, action_format: ActionFormat) -> torch.Tensor:
        self.bridge.batch.check()
        dtype = torch.int32 if action_format == ActionFormat.DISCRETE else torch.float32
        width = CONTROL_COUNT if action_format == ActionFormat.CONTROLS else len(ACTION_NVECS)
        tensor = kernel_input(name, actions, dtype, self.device, (self.n_sim, self.n_cars, width))
        return self._step_checked(name, tensor, action_format)

    def _step_checked(self, name: str, tensor: torch.Tensor, action_format: ActionFormat) -> torch.Tensor:
        if self.simulation.check_inputs:
            check_finite(name, tensor)
        self._advance(tensor, action_format)
        try:
            if self._end_conditions:
                self._buffers.end_requests |= self._end_conditions.requests(self.simulation.fields.to_torch())
        finally:  # so that an error in a condition does not lose the step's goals
            self._conclude(self._job)
        self._provide_starts(self._marks[Mark.RESTARTED])
        return self._latest_observations

    def _advance(self, actions: torch.Tensor, action_format: ActionFormat) -> None:
        self.bridge.step(actions, action_format, self._frameskip, self._action_delay)

    def reset(self, *, seed: int | None = None) -> None:
        self.reset_selected(torch.ones(self.n_sim, dtype=torch.bool, device=self.device), seed=seed)

    def reset_selected(self, mask: Any, *, seed: int | None = None) -> None:
        """Restarts the matches where `mask`, of shape (n_sim,), is true."""
        chosen = self._mask(mask)
        if seed is not None:
            self.bridge.reseed(self.bridge.all_matches[chosen], seed)
        self._marks[Mark.RESET_REQUESTED].copy_(chosen)
        self._conclude(Job.RESET)
        self._provide_starts(self._marks[Mark.RESET_REQUESTED])

    def truncate(self, mask: Any) -> None:
        """Ends the matches where `mask` is true: the next step reports them as truncated."""
        self._buffers.end_requests |= self._mask(mask).byte() * End.TRUNCATE

    def _mask(self, mask: Any) -> torch.Tensor:
        self.bridge.batch.check()
        tensor = as_tensor("mask", mask)
        if tensor.dtype != torch.bool:
            raise TypeError(f"mask must be boolean, got {tensor.dtype}")
        check_shape("mask", tensor, (self.n_sim,))
        return tensor.to(self.device)

    def _conclude(self, job: int) -> None:
        limits = (self.max_ticks or NO_LIMIT, self.overtime_timeout_ticks or 0, self.no_touch_timeout_ticks or NO_LIMIT)
        if job == Job.LOOK:
            self._buffers.complete_transition()
        self.bridge.launch(
            self._conclusion, self.bridge.batch.lanes, job, self._options, *limits, *self._buffers.arguments
        )
        if job != Job.LOOK:
            self._buffers.were_packed(with_restarts=job == Job.SAME_STEP)
        self._packed_at = self.bridge.changes

    def _refresh(self) -> None:
        """Packs the latest state again if anything, `self.simulation` included, has changed it."""
        self.bridge.batch.check()
        if self._packed_at != self.bridge.changes:
            self._conclude(Job.LOOK)

    def _provide_starts(self, restarted: torch.Tensor) -> None:
        if self.reset_state_provider is None or not restarted.any():
            return
        if (start := self.reset_state_provider(restarted.clone())) is not None:
            try:
                indices, values = start_values(start, restarted)
                self.simulation.set_state(indices, **values)
            except (TypeError, ValueError) as error:
                raise type(error)(f"reset_state_provider: {error}") from None
        self._refresh()

    def set_ball(self, position: Any, velocity: Any, angular_velocity: Any, simulation_indices: Any = None) -> None:
        self._set(simulation_indices, dict(zip(BALL_BLOCK, (position, velocity, angular_velocity), strict=True)))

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
        values = {
            "car_position": position,
            "car_rotation": rotation,
            "car_velocity": velocity,
            "car_angular_velocity": angular_velocity,
            "car_demoed": demoed,
            **({} if boost is None else {"car_boost": boost}),
            **({} if internal_state is None else internal_state_values("internal_state", internal_state)),
        }
        self._set(simulation_indices, values)

    def set_match_state(
        self, blue_score: Any, orange_score: Any, episode_ticks: Any, simulation_indices: Any = None
    ) -> None:
        values = {"blue_score": blue_score, "orange_score": orange_score, "episode_ticks": episode_ticks}
        self._set(simulation_indices, values)

    def reset_boost_pads(self, simulation_indices: Any = None) -> None:
        chosen = self.simulation._chosen(simulation_indices)
        self._set(chosen, {"boost_pad_timer": torch.zeros(len(chosen), NUM_BOOST_PADS)})

    def _set(self, simulation_indices: Any, values: Mapping[str, Any]) -> None:
        self.simulation.set_state(simulation_indices, **values)
        self._refresh()

    def _stop_packing_state(self) -> None:
        """Until `_state` is next called. The transition's is then right from the following step on."""
        self._options &= ~Option.STATE

    def _state(self, moment: int, *, copy: bool = False) -> State:
        if not self._options & Option.STATE:
            self._options |= Option.STATE
            self._conclude(Job.LOOK)
        self._refresh()
        return self.bridge.named(self._buffers.flat(moment, copy=copy))

    def _carl_state(self, moment: int) -> torch.Tensor:
        state = self._state(moment)
        cars = [getattr(state, name).reshape(self.n_sim, self.n_cars, -1) for name in (*CAR_BLOCK, "car_ball_touches")]
        ball = [getattr(state, name) for name in BALL_BLOCK]
        return torch.cat([*ball, torch.cat(cars, dim=-1).flatten(1), state.boost_pad_active], dim=1).float()

    def _score_difference(self, moment: int) -> torch.Tensor:
        state = self._state(moment)
        return state.blue_score - state.orange_score

    def _overtime(self, moment: int) -> torch.Tensor:
        return hidden(Match, "overtime").read(self._state(moment).flat)

    def get_obs(self) -> torch.Tensor:
        """(n_sim, n_cars, obs_dim), after any restart. Each `get_transition_*` is the same from before it."""
        self._refresh()
        return self._latest_observations

    def get_transition_obs(self) -> torch.Tensor:
        self.bridge.batch.check()
        return self._by_car(self._buffers.observations.at(Moment.TRANSITION))

    def get_state(self) -> torch.Tensor:
        """CARL's packed state, (n_sim, 9 + 22 n_cars + 34). `env.simulation.get_state()` has it by name."""
        return self._carl_state(Moment.LATEST)

    def get_transition_state(self) -> torch.Tensor:
        return self._carl_state(Moment.TRANSITION)

    def get_score_difference(self) -> torch.Tensor:
        """Blue's goals minus orange's."""
        return self._score_difference(Moment.LATEST)

    def get_transition_score_difference(self) -> torch.Tensor:
        return self._score_difference(Moment.TRANSITION)

    def get_episode_ticks(self) -> torch.Tensor:
        return self._state(Moment.LATEST).episode_ticks

    def get_transition_episode_ticks(self) -> torch.Tensor:
        return self._state(Moment.TRANSITION).episode_ticks

    def get_overtime(self) -> torch.Tensor:
        return self._overtime(Moment.LATEST)

    def get_transition_overtime(self) -> torch.Tensor:
        return self._overtime(Moment.TRANSITION)

    def get_rewards(self) -> torch.Tensor:
        """For each match, 1 if blue scored in the last step, and -1 if orange did."""
        self.bridge.batch.check()
        return self._buffers.rewards

    def get_dones(self) -> torch.Tensor:
        return self._mark(Mark.DONE)

    def get_terminated(self) -> torch.Tensor:
        return self._mark(Mark.TERMINATED)

    def get_truncated(self) -> torch.Tensor:
        return self._mark(Mark.TRUNCATED)

    def _mark(self, mark: int) -> torch.Tensor:
        self.bridge.batch.check()
        return self._marks[mark]

    def close(self) -> None:
        self.simulation.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
