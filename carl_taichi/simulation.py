"""`Simulation`: the physics of a batch of matches."""

import contextlib
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from carl_taichi.constants.actions import CONTROLS
from carl_taichi.constants.bodies import CAR_BODIES
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.constants.mutators import Mutators
from carl_taichi.fields.contacts import pairs_of_cars
from carl_taichi.fields.store import MAX_BATCH_UNITS
from carl_taichi.game.batch import Batch
from carl_taichi.game.controls import ActionFormat
from carl_taichi.game.scene import Setup
from carl_taichi.meshes.migrations import earlier_arena
from carl_taichi.runtime import runtime
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.lanes import thread_count
from carl_taichi.runtime.rng import MAX_SEED
from carl_taichi.state.bridge import Bridge, Fields
from carl_taichi.state.edit import edit_state, moves_cars
from carl_taichi.state.guard import Guard
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.state.prediction import BallPrediction, predict_ball
from carl_taichi.state.rules import mutator_values, write_rules
from carl_taichi.state.snapshot import Snapshot
from carl_taichi.state.teams import absent_counts, keep_absent_cars_out
from carl_taichi.state.tensors import choose_device, kernel_input, match_indices
from carl_taichi.state.view import State
from carl_taichi.util.checks import switch, whole_number
from carl_taichi.util.log import log

MAX_TICKS_PER_STEP = 1_000_000
MAX_PREDICTED_POINTS = 1 << 27  # 5 GB


def init(*, precision: int = 32, device: str | torch.device = "auto") -> None:
    """Starts the runtime. Call it before the first simulation, and only to choose float64 with `precision=64`."""
    if whole_number("precision", precision, 32, 64) not in (32, 64):
        raise ValueError(f"precision must be 32 or 64, got {precision}")
    runtime.start(choose_device(device), precision)


class Simulation:
    """`n_sim` matches, each of `n_blue` against `n_orange` cars, standing at kickoff. Cars are numbered blue first.

    `team_sizes`, (n_sim, 2), gives each match fewer: that many of each team's first cars play.
    """

    def __init__(
        self,
        n_sim: int,
        n_blue: int = 1,
        n_orange: int = 1,
        *,
        team_sizes: Any = None,
        device: str | torch.device = "auto",
        num_threads: int | None = None,
        seed: int = 0,
        arena: Any = None,
        car_body: str | Sequence[str] = "octane",
        mutators: Mutators | None = None,
        game_mode: str = "soccar",
        contacts: str = "rocketsim",
        physics: str = "game",
        check_inputs: bool = False,
    ) -> None:
        match = self.match = MatchSpec(
            n_blue=n_blue,
            n_orange=n_orange,
            team_sizes=team_sizes,
            game_mode=game_mode,
            arena=arena,
            car_body=car_body,
            mutators=mutators,
            contacts=contacts,
            physics=physics,
        )
        self.n_blue, self.n_orange, self.n_cars = match.n_blue, match.n_orange, match.n_cars
        self.game_mode, self.arena, self.contacts = match.game_mode, match.arena, match.contacts
        self.car_bodies, self.physics = match.car_bodies, match.physics
        self.n_sim = whole_number("n_sim", n_sim, 1, MAX_BATCH_UNITS // pairs_of_cars(self.n_cars))
        if match.team_sizes is not None and len(match.team_sizes) != self.n_sim:
            raise ValueError(f"team_sizes must have shape ({self.n_sim}, 2), got ({len(match.team_sizes)}, 2)")
        threads = thread_count(num_threads)
        whole_number("seed", seed, 0, MAX_SEED)
        chosen_device = choose_device(device)
        self.guard = Guard(at_once=switch("check_inputs", check_inputs) or chosen_device == "cpu")

        bodies = [CAR_BODIES[name] for name in self.car_bodies]
        setup = Setup(
            self.arena, GAME_MODES[game_mode], self.n_blue, bodies, contacts == "persistent", physics == "game"
        )
        rules = self._rules(mutators, self.n_sim)
        self.bridge = Bridge(Batch(runtime.start(chosen_device), self.n_sim, setup, _largest_ball(rules), threads))
        self.device = self.bridge.device
        self.check_inputs = check_inputs
        self.fields = Fields(self.bridge)
        self._reported_drops = 0
        self.bridge.begin(seed, rules)
        if team_sizes is not None:
            flat = self.bridge.read(self.bridge.all_matches)
            absent_counts(flat).copy_(torch.tensor([self.n_blue, self.n_orange]) - torch.tensor(match.team_sizes))
            self.bridge.write(self.bridge.all_matches, flat)
            self.reset(seed=seed)

    def reset(self, simulation_indices: Any = None, *, seed: int | None = None) -> None:
        """Puts matches at a shuffled kickoff, with no trace of their past. A seed sets their random numbers anew."""
        chosen = self._chosen(simulation_indices)
        if seed is not None:
            self.bridge.reseed(chosen, seed)
        self.bridge.kick_off(chosen)

    def set_state(self, simulation_indices: Any = None, **values: Any) -> None:
        """Sets any of the state's names, from tensors, arrays or lists with one row for each chosen match."""
        chosen = self._chosen(simulation_indices)
        flat = self.bridge.read(chosen)
        with torch.no_grad():
            edit_state(flat, values, self.arena.layout)
        keep_absent_cars_out(flat, self.n_blue)
        self.bridge.write(chosen, flat)
        if moves_cars(values):
            self.bridge.find_ground()

    def set_mutators(self, mutators: Mutators, simulation_indices: Any = None) -> None:
        """Replaces the chosen matches' mutators. A value given by match has one entry for each chosen match."""
        chosen = self._chosen(simulation_indices)
        rules, flat = self._rules(mutators, len(chosen)), self.bridge.read(chosen)
        write_rules(flat, rules)
        self.bridge.batch.make_room_for_ball(_largest_ball(rules))
        self.bridge.write(chosen, flat)

    def get_state(self) -> State:
        state = self.fields.to_torch()
        if self.device.type == "cpu":  # on a GPU, looking would mean waiting
            self._report_dropped_contacts(state)
        return state

    def step(self, controls: Any = None, ticks: int = 1, *, delay: int = 0) -> None:
        """Holds `controls` for `ticks` ticks, but for the first `delay` of them, which keep the controls in force.

        They are float32 of shape (n_sim, n_cars, 8): throttle, steer, pitch, yaw, roll, jump, boost, handbrake.
        A batch with no cars needs none.
        """
        self.bridge.batch.check()
        ticks = whole_number("ticks", ticks, 1, MAX_TICKS_PER_STEP)
        shape = (self.n_sim, self.n_cars, len(CONTROLS))
        if controls is None and self.n_cars == 0:
            controls = torch.empty(shape, dtype=torch.float32, device=self.device)
        tensor = kernel_input("controls", controls, torch.float32, self.device, shape)
        delay = whole_number("delay", delay, 0, ticks)
        self.guard.finite("controls", tensor)
        self.bridge.step(tensor, ActionFormat.CONTROLS, ticks, delay)

    def check(self) -> None:
        """Waits for a GPU, and raises if any step so far had a bad input. On a CPU that step has raised already."""
        self.bridge.batch.check()
        self.guard.check()

    def snapshot(self, simulation_indices: Any = None) -> Snapshot:
        """Everything about the chosen matches, team sizes, mutators and random numbers included."""
        chosen = self._chosen(simulation_indices)
        episode = {name: each[chosen] for name, each in self.bridge.episode.items()}
        return Snapshot(self.bridge.read(chosen), self._description(), episode)

    def restore(self, snapshot: Snapshot, simulation_indices: Any = None) -> None:
        """Puts a snapshot's matches in the chosen ones, in order. A snapshot of one match is copied to them all."""
        chosen = self._chosen(simulation_indices)
        if not isinstance(snapshot, Snapshot):
            raise TypeError(f"snapshot must be a Snapshot, got {type(snapshot).__name__}")
        snapshot.put_into(self.bridge, self._description(), chosen)
        if not snapshot.names_its_arena and self.arena.name in ("hoops", "dropshot") and len(chosen) == self.n_sim:
            log.warning("carl_taichi: the snapshot is of an earlier release, so its matches keep that one's arena")
            self.arena = earlier_arena(self.game_mode)
            self.match = replace(self.match, arena=self.arena)
            self.bridge.batch.change_setup(replace(self.bridge.batch.setup, arena=self.arena))

    def predict_ball(self, steps: int, ticks: int = 1) -> BallPrediction:
        """Where each ball will be after each of `steps` steps if no car touches it. The matches do not change."""
        self.bridge.batch.check()
        ticks = whole_number("ticks", ticks, 1, MAX_TICKS_PER_STEP)
        most = min(MAX_TICKS_PER_STEP // ticks, MAX_PREDICTED_POINTS // self.n_sim)
        return predict_ball(self.bridge, whole_number("steps", steps, 1, most), ticks)

    def synchronize(self) -> None:
        """Waits for the device. Only timing needs this: torch sees every result in order without it."""
        self.bridge.batch.check()
        with runtime.on_device():
            ti.sync()

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # closed already, or the runtime is gone
            self._report_dropped_contacts(self.fields.to_torch())
        self.bridge.batch.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError(
            "a Simulation lives in this process's Taichi fields, and cannot be pickled or copied; use snapshot()"
        )

    def _rules(self, mutators: Mutators | None, n_matches: int) -> dict[str, Any]:
        return mutator_values(mutators, GAME_MODES[self.game_mode], self.arena.layout.goal_line, n_matches)

    def _description(self) -> dict[str, Any]:
        """What a snapshot must share with the simulation that it is restored to."""
        return {
            "n_blue": self.n_blue,
            "n_orange": self.n_orange,
            "car_body": list(self.car_bodies),
            "game_mode": self.game_mode,
            "contacts": self.contacts,
            "physics": self.physics,
            "arena": self.arena.name,
            "arena_digest": self.arena.digest,
        }

    def _report_dropped_contacts(self, state: State) -> None:
        dropped = int(state.dropped_contacts.sum())
        if dropped > self._reported_drops:
            self._reported_drops = dropped
            warnings.warn(
                f"{dropped} contacts were dropped because a match's contact list was full; "
                "state.dropped_contacts says in which matches",
                RuntimeWarning,
                stacklevel=3,
            )

    def _chosen(self, simulation_indices: Any) -> torch.Tensor:
        self.bridge.batch.check()
        if simulation_indices is None:
            return self.bridge.all_matches
        return match_indices(simulation_indices, self.n_sim, self.device)


def _largest_ball(rules: dict[str, Any]) -> float:
    return float(np.max(rules["ball_radius"]))
