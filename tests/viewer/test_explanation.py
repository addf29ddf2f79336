import numpy as np
import pytest

from carl_taichi.meshes.arena import soccar
from carl_taichi.viewer.explanation import Explanation
from carl_taichi.viewer.palette import BOOST, HITBOX, RED
from carl_taichi.viewer.player import Player
from carl_taichi.viewer.scene import Scene, View
from carl_taichi.viewer.screen import Input
from carl_taichi.viewer.track import Track
from tests.replay.staged import SETTINGS, staged_frames

SIZE = (1280, 720)


def track(**more):
    """Only orange is explained. It is paid a quarter of the way through, and fined at three quarters."""
    frames = staged_frames(401) | {
        name: np.zeros((401, 2, 3), np.float32) for name in ("reward_terms", "reward_weights")
    }
    frames["reward_weights"][:, 1] = 5, -2, 0
    frames["reward_terms"][100, :, 0] = frames["reward_terms"][300, :, 1] = frames["reward_terms"][..., 2] = 1
    return Track(frames | more, SETTINGS | {"reward_terms": ["goal", "bump", "unpaid"]})


def test_the_strips_are_the_chosen_cars_value_and_weighted_terms():
    explained = track(value=np.tile(np.float32([0, 7]), (401, 1)))
    strips = {each.name: each.values.sum() for each in Explanation(explained, 1, 1280).strips}
    assert strips == {"critic's value": 7 * 401, "goal": 5, "bump": -2}
    assert Explanation(explained, 0, 1280).height == Explanation(explained, 1, 640).height == 0


def test_each_reward_is_drawn_over_its_time_and_a_click_there_goes_to_it():
    player, scene = Player({0: track()}, View(car=1)), Scene(soccar())

    def corners(colour):
        points = player.picture(scene, SIZE).hud.triangles().reshape(-1, 7)
        return points[np.isclose(points[:, 3:6], colour).all(axis=1) & (points[:, 1] > 360), :2]

    for colour, time in ((HITBOX, 10), (RED, 30)):
        player.update(Input(("LMB",), frozenset({"LMB"}), tuple(corners(colour).mean(axis=0))), 0)
        assert player.time == pytest.approx(time, abs=0.2)
    player.update(Input(("v",)), 0)
    assert len(corners(RED)) == 0 < len(corners(BOOST))


def test_a_clip_opens_at_its_start_and_on_its_own_car():
    player = Player({clip: track(followed_car=np.full(401, clip, np.int8)) for clip in (0, 1)}, View())
    player.seek(20)
    player.update(Input(("m",)), 0)
    assert (player.view.car, player.time) == (1, 0)
