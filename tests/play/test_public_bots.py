"""Nexto, Necto and Element, with random weights.

With CARL_TAICHI_RLBOTPACK naming the folder `RLBotPack` of RLBot/RLBotPack, they are also held to their authors' code.
"""

import importlib.util
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from carl_taichi import BOOST_PAD_POSITIONS, Simulation
from carl_taichi.cli import main
from carl_taichi.constants import PADS_BY_Y
from carl_taichi.play.agents import DoesNotFit
from carl_taichi.play.matches import Matches
from carl_taichi.play.players import player_named
from carl_taichi.play.public_bots import Element, Necto, Nexto, public_player
from carl_taichi.policy.public_networks import HEADS, WIDTH, _Block

PACK = os.environ.get("CARL_TAICHI_RLBOTPACK")
FILES = {Nexto: "Necto/Nexto/nexto-model.pt", Necto: "Necto/Necto/necto-model.pt", Element: "Element/model.p"}
HALF_TURN = np.array([-1, -1, 1])


def with_random_weights(kind):
    torch.manual_seed(0)
    return public_player(kind.__name__, kind, kind.network_type())


def agent_of(player, sim, cars=None):
    return player.make_agent(sim, sim.get_state().car_present if cars is None else cars, None)


def test_the_attention_is_torchs():
    block, theirs = _Block(8, has_norms=False), torch.nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
    theirs.load_state_dict(dict(zip(theirs.state_dict(), block.state_dict().values(), strict=False)))
    query, entities, absent = torch.randn(3, WIDTH), 3 * torch.randn(3, 5, WIDTH), torch.eye(3, 5) > 0
    attended = query + theirs(query[:, None], entities, entities, key_padding_mask=absent)[0][:, 0]
    torch.testing.assert_close(block(query, entities, absent), attended + block.feed_forward(attended))


def test_nexto_sees_the_ball_ahead_of_an_orange_car_along_y(device):
    sim = Simulation(1, device=device)
    sim.set_state(car_position=[[[0, -3000, 17], [1000, 500, 17]]], ball_position=[[1460, 730, 247]])
    sim.set_state(car_forward=[[[0, 1, 0], [1, 0, 0]]], car_up=[[[0, 0, 1]] * 2], car_boost=[[0, 40]])
    query, entities, absent = (
        each[1].cpu() for each in agent_of(with_random_weights(Nexto), sim).observe(sim.get_state())
    )
    assert query[:8].tolist() == pytest.approx([1, 1, 0, 0, 0, -1000 / 2300, -500 / 2300, 17 / 2300])
    assert (query[20].item(), entities.shape, absent.any()) == (pytest.approx(0.4), (37, 24), False)
    assert entities[2, :8].tolist() == pytest.approx([0, 0, 0, 1, 0, -0.1, 0.2, 0.1], abs=1e-6)
    assert entities[0, :3].tolist() == [0, 0, 1]


@pytest.mark.parametrize("kind", [Nexto, Necto])
def test_a_match_with_absent_cars_plays_as_one_of_its_own_size(kind, device):
    sims = Simulation(4, 1, 2, device=device), Simulation(4, 3, 3, team_sizes=[[1, 2]] * 4, device=device)
    for sim in sims:
        sim.set_state(ball_position=[[1, 0, 93]] * 4)  # no kickoff, where it samples
        list(Matches(sim, [with_random_weights(kind)]).play(1))
    small, large = (sim.get_state() for sim in sims)
    assert small.car_controls.abs().sum() > 0
    torch.testing.assert_close(small.car_position, large.car_position[:, [0, 3, 4]], atol=0.1, rtol=0)


def test_element_plays_1v1_seven_ticks_late_and_lets_go_of_yaw_in_a_jump(device):
    network = Element.network_type()
    network.axes.bias.data, network.buttons.bias.data = (
        99 * torch.eye(3)[[2, 0, 1, 2, 0]].flatten(),
        99 * torch.eye(2)[[1, 0, 1]].flatten(),
    )
    player, sim = public_player("Element", Element, network), Simulation(1, device=device)
    agent = agent_of(player, sim)
    sim.step(agent.act(sim.get_state()), 8, delay=player.action_delay)
    assert sim.get_state().car_controls[0, 0].tolist() == [1, -1, 0, 0, -1, 1, 0, 1]
    assert agent.observe(sim.get_state())[0][0, 9:17].tolist() == [1, -1, 0, 1, -1, 1, 0, 1]
    assert (player.frameskip, player.action_delay) == (8, 7)
    with pytest.raises(DoesNotFit, match="Element plays 1v1, and not 2v2"):
        agent_of(player, Simulation(1, 2, 2, device=device))


def test_a_file_with_an_unknown_hash_is_never_run(tmp_path, capsys):
    (file := tmp_path / "model.p").write_bytes(f"cbuiltins\nopen\n(V{(tmp_path / 'ran').as_posix()}\nVw\ntR.".encode())
    assert main(["eval", "bot", "--against", str(file)]) == 2
    assert "SHA-256 is not that of Nexto's" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def authors_module(path, monkeypatch):
    """Their builders import only types and two constants."""
    stub = SimpleNamespace(BLUE_TEAM=0, ORANGE_TEAM=1, GameState=None, PlayerData=None, PhysicsObject=None)
    stub.common_values = stub
    for package in ("rlgym_compat", "util"):
        for module in ("", ".common_values", ".game_state", ".physics_object", ".player_data"):
            monkeypatch.setitem(sys.modules, package + module, stub)
    spec = importlib.util.spec_from_file_location("theirs", Path(PACK, path))
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def as_rlgym_1(state):
    def body(name, turn, car=()):
        position, velocity, spin = (
            getattr(state, f"{name}_{each}")[0][car].numpy() * turn
            for each in ("position", "velocity", "angular_velocity")
        )
        axes = np.stack(
            [getattr(state, f"car_{each}")[0, car or 0].numpy() * turn for each in ("forward", "right", "up")], 1
        )
        directions = {"rotation_mtx": lambda: axes, "forward": lambda: axes[:, 0], "up": lambda: axes[:, 2]}
        return SimpleNamespace(position=position, linear_velocity=velocity, angular_velocity=spin, **directions)

    def player(car):
        flags = {
            "is_demoed": "demoed",
            "on_ground": "on_ground",
            "has_flip": "has_flip_or_jump",
            "ball_touched": "ball_touches",
        }
        values = {theirs: getattr(state, f"car_{ours}")[0, car].item() for theirs, ours in flags.items()}
        values |= {"car_data": body("car", 1, car), "inverted_car_data": body("car", HALF_TURN, car)}
        return SimpleNamespace(
            car_id=car, team_num=int(car >= state.n_blue), boost_amount=state.car_boost[0, car].item() / 100, **values
        )

    pads, players = state.boost_pad_active[0, list(PADS_BY_Y)].float().numpy(), [*map(player, range(state.flat.n_cars))]
    balls = {"ball": body("ball", 1), "inverted_ball": body("ball", HALF_TURN)}
    return SimpleNamespace(
        blue_score=0, orange_score=0, boost_pads=pads, inverted_boost_pads=pads[::-1], players=players, **balls
    )


@pytest.mark.skipif(PACK is None, reason="set CARL_TAICHI_RLBOTPACK")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("kind", "size"), [(Nexto, 1), (Nexto, 3), (Necto, 1), (Necto, 2), (Element, 1)])
def test_the_observations_and_actions_are_the_authors(kind, size, monkeypatch):
    folder, sim, n_cars = Path(FILES[kind]).parent, Simulation(1, size, size, device="cpu"), 2 * size
    if kind is Element:
        builders = [authors_module("Element/obs.py", monkeypatch).CustomObs(2)] * 2
        theirs = authors_module("Element/agent.py", monkeypatch).Agent(107, 5, 3)
    else:
        module = authors_module(folder / f"{kind.__name__.lower()}_obs.py", monkeypatch)
        module.BOOST_LOCATIONS = [BOOST_PAD_POSITIONS[pad] for pad in PADS_BY_Y]  # in the game, it asks for them
        builders = [getattr(module, f"{kind.__name__}ObsBuilder")() for _ in range(n_cars)]
        theirs = authors_module(folder / "agent.py", monkeypatch).Agent()
    player, previous = player_named(Path(PACK, FILES[kind])), np.zeros((n_cars, 8))
    watcher, driver, same = agent_of(player, sim), agent_of(player, sim), []
    bodies = [n_cars, *range(n_cars)] if kind is Necto else range(n_cars + 1)
    order = [*bodies, *(n_cars + 1 + pad for pad in PADS_BY_Y)]
    for builder in builders:
        builder.reset(as_rlgym_1(sim.get_state()))
    for _ in range(300):
        state = sim.get_state()
        game, seen, controls = (
            as_rlgym_1(state),
            (driver if kind is Element else watcher).observe(state),
            driver.act(state),
        )
        for car, builder in enumerate(builders):
            if kind is Necto:  # in RLBot these timers run for every car, and in its training only for a wreck
                seconds = state.car_respawn_timer[0].tolist()
                builder.demo_timers = {each: left + 8 / 120 for each, left in enumerate(seconds)}
            expected = builder.build_obs(game.players[car], game, previous[car])
            if kind is Element:
                np.testing.assert_allclose(seen[0][car], expected, atol=1e-5)
                previous[car] = action = theirs.act(expected)[0] - [1, 1, 1, 1, 1, 0, 0, 0]
                action[3] *= 1 - action[5]
            else:
                np.testing.assert_allclose(seen[0][car], expected[0][0, 0], atol=1e-5)
                np.testing.assert_allclose(seen[1][car, order], expected[1][0], atol=1e-4)
                action, previous[car] = theirs.act(expected, 1)[0], controls[0, car]
            same.append(action.tolist() == controls[0, car].tolist())
        sim.step(controls, 8, delay=7)
    assert np.mean(same) > 0.995
