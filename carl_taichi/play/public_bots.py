"""Nexto, Necto and Element as players, from the weights that their authors released for RLBot."""

import hashlib
import io
import pickle
import warnings
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from carl_taichi.constants import BOOST_MAX, CAR_MAX_ANG_SPEED, CAR_MAX_SPEED, PAD_BOOST, PHYS_DT
from carl_taichi.constants.actions import CONTROLS, FIRST_BUTTON
from carl_taichi.env.observe_rlgym1 import PREVIOUS_CONTROLS, AdvancedObs
from carl_taichi.env.observer import Observer
from carl_taichi.env.specs import AgentSpec
from carl_taichi.play.agents import DoesNotFit, Player
from carl_taichi.policy.public_networks import ENTITY_SIZE, ElementNetwork, NectoNetwork, NextoNetwork
from carl_taichi.simulation import Simulation
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.state.view import State

FRAMESKIP, ACTION_DELAY = 8, 7  # RLGym 1's, in which all three were trained
LARGEST_FILE_BYTES = 2 << 20
YAW, JUMP = CONTROLS.index("yaw"), CONTROLS.index("jump")
# The columns of an entity. Its five vectors are position, velocity, forward, up and spin.
IS_SELF, IS_MATE, IS_OPPONENT, IS_BALL, IS_PAD = range(5)
VECTORS, POSITION, MOTION, FORWARD_XY, SPIN = slice(5, 20), slice(5, 8), slice(5, 11), slice(11, 13), slice(17, 20)
BOOST, TIMER, ON_GROUND, HAS_FLIP = range(20, 24)
TIMER_UNIT_SECONDS, PAD_SECONDS = 10, (10, 4)  # Necto's; of a big pad and a small one


class PublicBot:
    """It takes its likeliest action, as in RLBot. At a kickoff it samples, or all its games would be the same few."""

    network_type: ClassVar[type[nn.Module]]

    def __init__(self, network: nn.Module, simulation: Simulation, cars: Tensor, generator: Any) -> None:
        if simulation.game_mode != "soccar":
            raise DoesNotFit(f"{type(self).__name__} plays soccar, and not {simulation.game_mode}")
        self._network, self._generator = network.to(simulation.device).eval(), generator
        self._matches, self._cars = cars.nonzero().unbind(1)
        self._prepare(simulation)

    def act(self, state: State) -> Tensor:
        logits = self._network(*self.observe(state))
        if self._generator is not None:  # the Gumbel-max trick
            at_kickoff = (state.ball_position[self._matches, :2] == 0).all(dim=1)
            logits = (
                logits
                - torch.empty_like(logits).exponential_(generator=self._generator).log() * at_kickoff[:, None, None]
            )
        controls = logits.new_zeros(state.car_controls.shape)
        controls[self._matches, self._cars] = self._controls(logits.argmax(-1))
        return controls

    def observe(self, state: State) -> tuple[Tensor, ...]:
        """The network's inputs, with a row for each of its cars."""
        raise NotImplementedError

    def _prepare(self, simulation: Simulation) -> None:
        raise NotImplementedError

    def _controls(self, choices: Tensor) -> Tensor:
        raise NotImplementedError


class _AttendingBot(PublicBot):
    """Its entities are the cars, the ball and the pads, in that order. Attention makes nothing of their order."""

    def _prepare(self, simulation: Simulation) -> None:
        layout, self._ball = simulation.arena.layout, simulation.n_cars
        self._is_big = torch.arange(len(layout.pads), device=simulation.device) < len(layout.big_pads)
        fixed = torch.zeros(self._ball + 1 + len(layout.pads), ENTITY_SIZE, device=simulation.device)
        fixed[self._ball, IS_BALL], pads = 1, fixed[self._ball + 1 :]
        pads[:, IS_PAD], pads[:, BOOST] = 1, torch.where(self._is_big, *PAD_BOOST) / BOOST_MAX
        pads[:, POSITION] = fixed.new_tensor(layout.pads).view(-1, 3) / CAR_MAX_SPEED
        self._fixed, self._rows = fixed, torch.arange(len(self._matches), device=simulation.device)

    def _entities(self, state: State, car_timers: Tensor, pad_timers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The query, the entities and which of them are absent. An orange car sees the arena turned half a circle."""

        def of(name: str) -> Tensor:
            return getattr(state, name)[self._matches].float()

        entities, side = self._fixed.repeat(len(self._rows), 1, 1), state.team_sign[self._cars, None]
        cars, ball = entities[:, : self._ball], entities[:, self._ball]
        cars[..., IS_SELF] = nn.functional.one_hot(self._cars, self._ball)
        cars[..., IS_MATE], cars[..., IS_OPPONENT] = state.team_sign == side, state.team_sign != side
        for body, rows in (("car", cars), ("ball", ball)):
            rows[..., MOTION] = torch.cat([of(f"{body}_position"), of(f"{body}_velocity")], dim=-1) / CAR_MAX_SPEED
            rows[..., SPIN] = of(f"{body}_angular_velocity") / CAR_MAX_ANG_SPEED
        cars[..., MOTION.stop : SPIN.start] = torch.cat([of("car_forward"), of("car_up")], dim=-1)
        cars[..., BOOST], cars[..., TIMER] = of("car_boost") / BOOST_MAX, car_timers
        cars[..., ON_GROUND], cars[..., HAS_FLIP] = of("car_on_ground"), of("car_has_flip_or_jump")
        entities[:, self._ball + 1 :, TIMER] = pad_timers
        entities[..., VECTORS].unflatten(-1, (-1, 3))[..., :2] *= side[..., None, None]
        query = torch.cat([entities[self._rows, self._cars], of("car_controls")[self._rows, self._cars]], dim=1)
        return query, entities, nn.functional.pad(~state.car_present[self._matches], (0, 1 + len(self._is_big)))

    def _active_pads(self, state: State) -> Tensor:
        return state.boost_pad_active[self._matches, : len(self._is_big)]


class Nexto(_AttendingBot):
    network_type = NextoNetwork

    def observe(self, state: State) -> tuple[Tensor, ...]:
        """Positions are from the car, and every vector is turned about z until its heading is +y."""
        query, entities, absent = self._entities(state, state.car_demoed[self._matches], self._active_pads(state))
        entities[..., POSITION] -= query[:, None, POSITION]
        heading = torch.atan2(*query[:, FORWARD_XY].unbind(1))[:, None, None]
        vectors = entities[..., VECTORS].unflatten(-1, (-1, 3))
        x, y, cos, sin = vectors[..., 0], vectors[..., 1], heading.cos(), heading.sin()
        vectors[..., :2] = torch.stack([cos * x - sin * y, sin * x + cos * y], dim=-1)
        return query, entities, absent

    def _controls(self, choices: Tensor) -> Tensor:
        return self._network.get_buffer("table")[choices[:, 0]]


class Necto(_AttendingBot):
    """Its timers are as in its training: a car's runs while it is demolished, and a pad's while it is *active*."""

    network_type = NectoNetwork

    def _prepare(self, simulation: Simulation) -> None:
        super()._prepare(simulation)
        self._pad_timers = self._fixed.new_zeros((len(self._rows), len(self._is_big)), dtype=torch.float64)
        self._full_timers = self._pad_timers.new_tensor(PAD_SECONDS)[(~self._is_big).long()] / TIMER_UNIT_SECONDS

    def observe(self, state: State) -> tuple[Tensor, ...]:
        elapsed = FRAMESKIP * PHYS_DT
        car_timers = state.car_respawn_timer[self._matches] / TIMER_UNIT_SECONDS
        timers = torch.where(self._pad_timers == 0, self._full_timers, self._pad_timers) * self._active_pads(state)
        self._pad_timers = (timers - elapsed / TIMER_UNIT_SECONDS).clamp(min=0)
        query, entities, absent = self._entities(state, car_timers, timers)
        entities[..., MOTION] -= query[:, None, MOTION]
        return query, entities, absent

    def _controls(self, choices: Tensor) -> Tensor:
        """As on a keyboard: one pair of keys is throttle and pitch, and the handbrake turns yaw into roll."""
        (forward, side), (jump, boost, handbrake) = choices.T[:2] - 1, choices.T[2:]
        axes = forward, side, forward, side * (1 - handbrake), side * handbrake
        return torch.stack([*axes, jump, boost, handbrake], dim=1).float()


class Element(PublicBot):
    """It lets go of yaw while it jumps, but remembers the yaw that it chose."""

    network_type = ElementNetwork

    def _prepare(self, simulation: Simulation) -> None:
        if (simulation.n_blue, simulation.n_orange) != (1, 1):
            raise DoesNotFit(f"Element plays 1v1, and not {simulation.n_blue}v{simulation.n_orange}")
        self._observer = Observer(AgentSpec(observation=AdvancedObs()), simulation)
        self._chosen_yaw = torch.zeros(len(self._matches), device=simulation.device)

    def observe(self, state: State) -> tuple[Tensor, ...]:
        observation = self._observer()[self._matches, self._cars]
        previous = observation[:, PREVIOUS_CONTROLS]
        previous[:, YAW] = torch.where(previous[:, JUMP] > 0, self._chosen_yaw, previous[:, YAW])
        return (observation,)

    def _controls(self, choices: Tensor) -> Tensor:
        controls = choices.float()
        controls[:, :FIRST_BUTTON] -= 1
        self._chosen_yaw = controls[:, YAW].clone()
        controls[:, YAW] *= 1 - controls[:, JUMP]
        return controls


BY_SHA256: dict[str, type[PublicBot]] = {
    "bf5343b5eeacac6bf7cdb75dac4a5c14ba0f94d820eae75f00a211b6119d69fa": Nexto,
    "137f94924afb0402af7ae9f12b7f2d7e47adff962afad4dbed7bf864c34c542b": Necto,
    "b3b4a68fce47f3096b4088ce31cd359161539131a3afde8f206cb067254431f2": Element,
}


def released_weights_in(path: Path) -> tuple[type[PublicBot], bytes] | None:
    if not path.is_file() or path.stat().st_size > LARGEST_FILE_BYTES:
        return None
    kind = BY_SHA256.get(hashlib.sha256(data := path.read_bytes()).hexdigest())
    return None if kind is None else (kind, data)


def public_bot_in(path: Path) -> Player | None:
    """The files are TorchScript and a pickle, which run code. So only the very bytes that were released are opened."""
    if (released := released_weights_in(path)) is None:
        return None
    kind, data = released
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        weights = pickle.loads(data) if kind is Element else torch.jit.load(io.BytesIO(data), "cpu").state_dict()
        network = kind.network_type()
    network.load_state_dict(dict(zip(network.state_dict(), weights.values(), strict=True)))
    return public_player(str(path), kind, network)


def public_player(name: str, kind: type[PublicBot], network: nn.Module) -> Player:
    def make_agent(simulation: Simulation, cars: Tensor, generator: torch.Generator | None) -> PublicBot:
        return kind(network, simulation, cars, generator)

    return Player(name, make_agent, FRAMESKIP, ACTION_DELAY, MatchSpec(), is_guest=True, can_be_greedy=True)
