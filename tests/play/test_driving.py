from carl_taichi import Simulation
from carl_taichi.play.drive import DrivingPlayer
from carl_taichi.play.players import player_named
from carl_taichi.viewer.explanation import Explanation
from carl_taichi.viewer.scene import View
from carl_taichi.viewer.screen import Input


def test_a_person_drives_against_a_policy_and_calls_a_kickoff(device):
    sim = Simulation(1, device=device)
    player = DrivingPlayer(sim, player_named("bot"), View("ball", 0, False))
    player.update(Input(held=frozenset("s")), 0.5)
    state = sim.get_state()
    own, other = (state.car_velocity * state.car_forward).sum(-1)[0]
    assert own < -300 < 300 < other
    assert 0.5 <= player.track.end < 0.55
    player.update(Input(pressed=("r",)), 0)
    assert sim.get_state().episode_ticks.tolist() == [0]


def test_the_bot_is_explained_while_a_person_drives():
    player = DrivingPlayer(Simulation(1, device="cpu"), player_named("bot"), View("ball", 0, False))
    player.update(Input(), 0.5)
    names = [each.name for each in Explanation(player.track, player.view.explained_car, 1280).strips]
    assert (player.view.car, player.view.explained_car, names[:2]) == (0, 1, ["critic's value", "goal"])
