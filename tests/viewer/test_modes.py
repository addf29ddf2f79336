"""The nets, the puck and the tiles, in a hidden window."""

import numpy as np
import pytest

from carl_taichi import Arena
from carl_taichi.constants.dropshot import TILE_POSITIONS
from carl_taichi.viewer.cameras import Orbit
from carl_taichi.viewer.scene import Scene, View
from carl_taichi.viewer.screen import Screen
from carl_taichi.viewer.track import Track
from tests.replay.staged import SETTINGS, staged_frames


@pytest.fixture(scope="module")
def colours(vulkan):
    """The mean colour round each of some points, as seen from above them."""
    with Screen((480, 360), visible=False) as screen:

        def at(points, game_mode, arena, distance, **values):
            frames = staged_frames(1, ball_position=(0, 0, 120)) | values
            view = View("orbit", orbit=Orbit(0.0, 1.5, distance, np.mean(points, axis=0)))
            track = Track(frames, SETTINGS | {"game_mode": game_mode})
            picture = Scene(Arena(arena)).picture(track, 0.0, view, (480, 360))
            image = screen.capture(picture)
            pixels = [np.round(picture.lens.pixel(np.array(point, float))).astype(int) for point in points]
            return [image[y - 1 : y + 2, x - 1 : x + 2, :3].mean(axis=(0, 1)) for x, y in pixels]

        yield at


def test_a_damaged_tile_is_lit_and_an_open_one_is_black(colours):
    damage = np.zeros((1, 140), np.int8)
    damage[0, [100, 101]] = 1, 2
    whole, damaged, opened = colours(TILE_POSITIONS[99:102], "dropshot", "dropshot", 5000, tile_damage=damage)
    assert damaged[0] > whole[0] + 60 > opened[0] + 100


def test_the_puck_turns_with_its_recorded_rotation(colours):
    flat, on_rim = (
        colours([(-20, 75, 120)], "snowday", "soccar", 700, ball_radius=np.float32([114.25]), ball_rotation=turn)[0]
        for turn in np.float32([[(0, 0, 0, 1)], [(0.707, 0, 0, 0.707)]])
    )
    assert flat.max() < 80 < on_rim.max()


def test_a_rim_has_its_teams_colour(colours):
    (blue,), (orange,) = (colours([(0, y, 385)], "hoops", "hoops", 900) for y in (-2314, 2314))
    assert blue[2] > blue[0] + 80
    assert orange[0] > orange[2] + 80
