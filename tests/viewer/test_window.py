"""The real window, on a virtual display, driven by real key presses."""

import math

import numpy as np
import pytest

from carl_taichi.viewer.cameras import ORBIT_VIEW, Orbit
from tests.replay.staged import staged, staged_frames
from tests.viewer.desktop import SIZE, share

# The ball, the blue car and the orange car, all over plain grass
PLACES = np.array(
    [
        [(-2600, 600, 93), (-2700, -1500, 17), (-2500, 1700, 17)],
        [(-1500, -1700, 500), (-3000, 1100, 17), (-2900, -2900, 17)],
        [(-2900, -700, 93), (-1400, 1800, 17), (-1300, -2800, 17)],
    ]
)


def orbit_pixel(point):
    """A pinhole camera, worked out here and not by the viewer. Facing +x, the game has +y on the right."""
    orbit = Orbit()
    x, y, z = point - orbit.centre
    ahead, right = x * math.cos(orbit.yaw) + y * math.sin(orbit.yaw), y * math.cos(orbit.yaw) - x * math.sin(orbit.yaw)
    depth = orbit.distance + ahead * math.cos(orbit.pitch) - z * math.sin(orbit.pitch)
    up = ahead * math.sin(orbit.pitch) + z * math.cos(orbit.pitch)
    scale = SIZE[1] / 2 / math.tan(ORBIT_VIEW / 2) / depth
    return SIZE[0] / 2 + scale * right, SIZE[1] / 2 - scale * up


def shows(frame):
    """The three bodies are at that frame's places, and there is only grass at the other frames'."""

    def condition(image):
        here = zip(("white", "blue", "orange"), PLACES[frame] + np.array([0, 0, 12]), strict=True)
        elsewhere = np.delete(PLACES, frame, axis=0).reshape(-1, 3)
        return all(share(image, kind, orbit_pixel(place)) > 0.1 for kind, place in here) and all(
            share(image, "grass", orbit_pixel(place)) > 0.8 for place in elsewhere
        )

    return condition


@pytest.mark.slow
def test_keys_and_the_timeline_move_the_bodies_to_where_the_recording_has_them(desktop, tmp_path):
    def match(places):
        return staged_frames(3, 0.5, ball_position=places[:, 0], car_position=places[:, 1:])

    staged(match(PLACES), match(PLACES[::-1])).save(tmp_path / "match.npz")
    viewer = desktop.start("view", tmp_path / "match.npz", "--paused")
    assert not shows(0)(desktop.screenshot())
    for keys, frame in (("c", 0), ("Right", 1), ("Right", 2), ("m", 0), ("m", 2), ("Left", 1), ("r", 0), ("space", 2)):
        desktop.send("key", keys)
        desktop.wait_until(shows(frame), f"frame {frame} after {keys}")
    desktop.send("key", "Left", "mousemove", 370, SIZE[1] - 15, "mousedown", 1)
    desktop.wait_until(shows(0), "the start, after a click on the timeline")
    desktop.send("mousemove", SIZE[0] - 100, SIZE[1] - 15)
    desktop.wait_until(shows(2), "the end, after a drag along the timeline")
    desktop.send("mouseup", 1)

    for kind in ("blue", "orange"):
        desktop.send("key", "Tab")
        desktop.wait_until(lambda image, kind=kind: share(image, kind, (640, 500), 60) > 0.15, f"the {kind} car close")
    desktop.send("key", "Escape")
    assert viewer.wait(60) == 0
    assert list(desktop.folder.iterdir()) == []


@pytest.mark.slow
def test_a_person_can_drive(desktop):
    def boost_gauge(image):
        return (image[37, 25:210, 0] > 200).sum()

    viewer = desktop.start("view", "--play", "--against", "idle", "--camera", "chase")
    desktop.wait_until(lambda image: 55 < boost_gauge(image) < 70, "a third of a tank")
    desktop.send("keydown", "Shift_L")
    desktop.wait_until(lambda image: boost_gauge(image) < 30, "the boost being spent")
    desktop.send("keyup", "Shift_L")
    desktop.send("key", "r")
    desktop.wait_until(lambda image: 55 < boost_gauge(image) < 70, "a new kickoff")
    desktop.send("key", "Escape")
    assert viewer.wait(60) == 0
