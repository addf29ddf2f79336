import queue

import numpy as np
import pytest

from carl_taichi.play.drive import controls_from
from carl_taichi.replay.frames import rows
from carl_taichi.viewer.live import CLIP_SECONDS, KEPT_SECONDS, LivePlayer
from carl_taichi.viewer.player import ORBIT_KEYS, PLAYBACK_KEYS, Player
from carl_taichi.viewer.remote import Update
from carl_taichi.viewer.scene import View
from carl_taichi.viewer.screen import Input
from carl_taichi.viewer.shapes import rotation_matrices
from carl_taichi.viewer.track import GOAL_HOLD_SECONDS, Track
from tests.replay.staged import ROOT, SETTINGS, staged_frames


def test_a_flight_is_followed_exactly_between_frames():
    def flight(time):
        return np.stack([1000 * time, 0 * time, 500 + 300 * time - 325 * time**2], axis=-1)

    times = 0.1 * np.arange(5)
    velocities = np.stack([1000 + 0 * times, 0 * times, 300 - 650 * times], axis=-1)
    track = Track(staged_frames(5, ball_position=flight(times), ball_velocity=velocities), SETTINGS)
    for time in np.linspace(0, 0.4, 17):
        np.testing.assert_allclose(track.at(time)["ball_position"], flight(time), atol=1e-3)


def test_a_car_turns_the_short_way_round():
    quarter_turn = -np.array([0, 0, 1, 1]) / 2**0.5
    track = Track(staged_frames(2, car_rotation=[[(0, 0, 0, 1)], [quarter_turn]]), SETTINGS)
    np.testing.assert_allclose(track.at(0.05)["car_axes"][0, 0], (0.5**0.5, 0.5**0.5, 0), atol=1e-6)


def test_the_balls_spin_is_integrated_in_world_axes():
    about_z, about_x = (0, 0, np.pi / 2), (np.pi / 2, 0, 0)
    frames = staged_frames(22, ball_angular_velocity=[about_z] * 11 + [about_x] * 11)
    frames["time"][11:] -= 0.1
    track = Track(frames, SETTINGS)
    np.testing.assert_allclose(rotation_matrices(track.at(2.0)["ball_rotation"])[0], (0, 0, 1), atol=1e-5)


def test_a_goal_is_held_then_cut_and_the_score_carries_over():
    ball = [(0, 5000, 93), (0, 5300, 93), (0, 0, 93), (0, 0, 93)]
    frames = staged_frames(4, ball_position=ball, goal=(0, 1, 0, 0), blue_score=(0, 1, 0, 0), cut=(1, 0, 1, 0))
    track = Track(frames, SETTINGS)
    held, was_reset = (track.at(0.1 + GOAL_HOLD_SECONDS + offset) for offset in (-0.01, 0.01))
    assert (held["ball_position"][1], was_reset["ball_position"][1]) == (5300, 0)
    assert was_reset["score"].tolist() == [1, 0]
    frames["orange_score"][2:] = 4  # as a start state may give
    assert Track(frames, SETTINGS).at(9)["score"].tolist() == [0, 4]


def test_a_wreck_does_not_slide_to_where_it_comes_back():
    frames = staged_frames(2, car_demoed=[(1, 0), (0, 0)], car_position=[[(0, 0, 17)], [(2304, -4608, 36)]])
    assert Track(frames, SETTINGS).at(0.09)["car_position"][0].tolist() == [0, 0, 17]


def test_the_jitter_of_a_games_replay_is_steadied():
    true_x = 1500 * np.arange(60) / 30
    frames = staged_frames(60, 1 / 30, ball_velocity=(1500, 0, 0))
    frames["ball_position"][:, 0] = true_x + np.random.default_rng(0).uniform(-20, 20, 60)
    raw, steadied = (Track(frames, SETTINGS | more).frames["ball_position"][:, 0] for more in ({}, {"source": "game"}))
    assert np.diff(steadied).std() < np.diff(raw).std() / 4
    assert abs(steadied - true_x).max() < 20


@pytest.fixture
def player():
    frames = staged_frames(301)
    frames["goal"][[100, 250]] = 1
    frames["event_touch"][[40, 70], 1] = True
    return Player({match: Track(frames, SETTINGS) for match in (3, 8)}, View())


def press(player, *keys, held=(), seconds=0.0):
    player.update(Input(keys, frozenset(held)), seconds)
    return pytest.approx(player.time)


def test_speed_pause_and_frame_steps(player):
    assert press(player, seconds=0.25) == 0.25
    assert press(player, "Up", seconds=0.25) == 0.75
    assert press(player, "Down", "Down", seconds=0.2) == 0.85
    assert press(player, " ", seconds=1) == 0.85
    assert press(player, "Right", "Right", seconds=1) == 1.0
    assert press(player, "Left") == 0.9
    assert press(player, "l") == 5.9
    assert press(player, "j", "j") == 0


def test_jumps_land_just_before_each_goal_and_touch(player):
    assert [press(player, key) for key in "ttggg"] == [3.5, 6.5, 7, 22, 22]
    assert press(player, "g", held=["Shift"]) == 7


def test_space_at_the_end_plays_again(player):
    assert press(player, seconds=99) == 30
    assert press(player, " ", seconds=0.1) == 0.1


def test_switching_match_car_and_camera(player):
    press(player, "m", "Tab", "Tab")
    assert (player.match, player.view.camera, player.view.car) == (8, "chase", 1)
    press(player, "m", "c", "o")
    assert (player.match, player.view.camera, player.view.overlay) == (3, "ball", True)


def test_dragging_turns_the_orbit_and_w_zooms_in(player, scene):
    player.view.camera, orbit = "orbit", player.view.orbit
    player.picture(scene, (1280, 720))
    yaw, distance = orbit.yaw, orbit.distance
    player.update(Input(("LMB",), frozenset(["LMB"]), (500, 300)), 0)
    assert orbit.yaw == yaw
    player.update(Input((), frozenset(["LMB", "w"]), (600, 300)), 0.1)
    assert orbit.yaw > yaw
    assert orbit.distance < distance


def test_the_driving_keys_give_the_games_controls():
    assert controls_from(Input(held=frozenset(["w", "d", "Shift"]))) == [1, 1, -1, 1, 0, 0, 1, 0]
    assert controls_from(Input(held=frozenset(["Down", "q", " ", "x"]))) == [-1, 0, 1, 0, -1, 1, 0, 1]


def test_the_readme_of_the_viewer_lists_every_key():
    listed = (ROOT / "viewer" / "README.md").read_text().lower()
    keys = [key for keys, _ in PLAYBACK_KEYS + ORBIT_KEYS for key in keys.replace(", ", "/").split("/")]
    assert [key for key in keys if f"`{key}`" not in listed] == []


def test_live_play_shows_unbroken_clips_then_skips_to_the_present():
    frames, inbox = staged_frames(20_000, 1.0), queue.Queue()
    player = LivePlayer(inbox, Update({0: rows(frames, slice(10))}, False, False), SETTINGS, View())
    shown = []
    for first in range(10, 4000, 10):  # ten seconds are played in each that is watched
        inbox.put(Update({0: rows(frames, slice(first, first + 10))}, False, False))
        player.update(Input(), 1.0)
        shown.append(float(player.track.at(player.time)["time"]))
    jumps = np.flatnonzero(np.diff(shown) > 1)
    assert np.diff(jumps).min() >= CLIP_SECONDS
    assert shown[-1] > 3500
    assert player.track.end - player.track.start < KEPT_SECONDS + 2
