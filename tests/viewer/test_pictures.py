"""What is drawn, in a hidden window."""

import numpy as np
import pytest
import torch

from carl_taichi import Arena
from carl_taichi.constants.bodies import CAR_BODIES
from carl_taichi.gymnasium import RecordMatches, SoccarVectorEnv
from carl_taichi.meshes.arena import soccar
from carl_taichi.replay import load_recording
from carl_taichi.viewer.cameras import Orbit
from carl_taichi.viewer.contacts import Probe
from carl_taichi.viewer.options import CAMERAS
from carl_taichi.viewer.scene import Scene, View
from carl_taichi.viewer.screen import Screen
from carl_taichi.viewer.track import Track
from tests.replay.staged import SAMPLE, SETTINGS, staged_frames
from tests.viewer.desktop import kinds, share

SIZE = (960, 540)


@pytest.fixture(scope="module")
def screen(vulkan):
    with Screen(SIZE, visible=False) as hidden:
        yield hidden


@pytest.fixture
def draw(screen, scene):
    def drawn(frames, view, time=0.0, scene=scene, settings=SETTINGS):
        picture = scene.picture(Track(frames, settings), time, view, SIZE)
        return screen.capture(picture), picture.lens

    return drawn


def looking_at(point, distance=900.0, yaw=0.0, pitch=0.5, **options):
    return View("orbit", orbit=Orbit(yaw, pitch, distance, np.array(point, float)), **options)


def test_a_car_that_steers_right_turns_right_on_screen(draw, tmp_path):
    env = RecordMatches(SoccarVectorEnv(1, actions="controls"), tmp_path / "turn.npz")
    cars = [[(-2500, -1500, 17), (0, 4000, 17)]]
    env.unwrapped.simulation.set_state(car_position=cars, car_forward=[[(1, 0, 0)] * 2], car_up=[[(0, 0, 1)] * 2])
    for _ in range(14):
        env.step(torch.tensor([[1.0, 1, 0, 0, 0, 0, 0, 0], [0.0] * 8]))
    env.close()
    frames = load_recording(tmp_path / "turn.npz").matches[0]
    from_behind = looking_at(cars[0][0], pitch=1.3, distance=1500)
    start, end = (np.nonzero(kinds(draw(frames, from_behind, time)[0][90:])["blue"])[1].mean() for time in (0, 9))
    assert start == pytest.approx(SIZE[0] / 2, abs=4)
    assert end > start + 60


def test_no_wall_hides_the_ball(draw):
    for yaw, ball in ((0, (-3900, 0, 600)), (np.pi / 2, (2000, -4900, 200)), (0, (0, 5600, 150))):
        image, lens = draw(staged_frames(1, ball_position=ball), looking_at(ball, 2500, yaw, 0.1))
        assert share(image, "white", lens.pixel(np.array(ball)), 15) > 0.5


def test_each_goal_has_its_teams_colour(draw):
    for side, kind, other in ((-1, "blue", "orange"), (1, "orange", "blue")):
        masks = kinds(draw(staged_frames(1), looking_at((0, side * 5120, 300), 2000, side * np.pi / 2))[0][100:])
        assert masks[kind].mean() > 0.05 > 0.001 > masks[other].mean()


def test_the_balls_spin_can_be_seen(draw):
    def change(spin):
        frames = staged_frames(2, ball_angular_velocity=spin)
        before, after = (draw(frames, looking_at((0, 0, 93)), time)[0].astype(int) for time in (0, 0.1))
        return (abs(after - before).max(axis=-1) > 80).sum()

    assert change((0, 0, 0)) == 0
    assert change((0, 0, 5)) > 2000


def test_the_ball_is_drawn_at_its_own_size(draw):
    def area(radius):
        frames = staged_frames(1, ball_position=(-2600, 600, 1000), ball_radius=radius)
        return kinds(draw(frames, looking_at((-2600, 600, 1000), 2000, np.pi, 0))[0][150:400, 350:610])["white"].sum()

    assert area(200) / area(100) == pytest.approx(4, rel=0.15)


def test_pads_dim_flames_burn_and_wrecks_vanish(draw):
    def patch(point, time=0.0, **values):
        image, lens = draw(staged_frames(2, 2.0, **values), looking_at(point, yaw=np.pi / 2), time)
        x, y = map(round, lens.pixel(np.array(point)))
        return image[y - 8 : y + 8, x - 8 : x + 8]

    pad, behind_car, car = (-1788, -2300, 0), (-85, -2000, 26), (0, -2000, 30)
    assert patch(pad)[..., 0].min() > 200 > 100 > patch(pad, boost_pad_active=False)[..., 0].max()
    assert patch(behind_car, car_is_boosting=True)[..., 0].mean() > 150 > 60 > patch(behind_car)[..., 0].mean()
    wreck = {"car_demoed": True, "event_demolished": [(True, False), (False, False)]}
    assert kinds(patch(car))["blue"].any()
    assert patch(car, 0.1, **wreck)[..., 0].mean() > 150
    assert kinds(patch(car, 1.5, **wreck))["grass"].all()


@pytest.mark.slow
def test_the_probe_finds_the_physics_wheel_rays_and_contacts():
    body = CAR_BODIES["octane"]
    nose = body.box_centre[0] + body.half_size[0]
    frames = staged_frames(1, car_position=[(0, -2000, 17), (0, 0, 900)], ball_position=(nose + 91, 0, 920))
    track = Track(frames, SETTINGS)
    in_air, hitting, contacts = Probe(track, soccar()).find(track.at(0))
    assert len(in_air) == len(hitting) == 4
    np.testing.assert_allclose(hitting[:, 1, 2], 0, atol=0.01)
    assert sorted(hitting[:, 1, 0]) == pytest.approx([body.rear.x] * 2 + [body.front.x] * 2)
    np.testing.assert_allclose(contacts[:, 0], [(nose, 0, 920)], atol=0.01)


def test_the_debug_overlay_draws_hitboxes_rays_and_contacts(draw):
    frames = staged_frames(1, ball_position=(0, -2200, 91))
    plain, debug = (draw(frames, looking_at((0, -2100, 50), overlay=on))[0].astype(int) for on in (False, True))
    for colour in ((77, 255, 140), (255, 255, 64), (255, 51, 217)):
        assert (abs(plain - colour).max(axis=-1) < 3).sum() == 0 < (abs(debug - colour).max(axis=-1) < 3).sum()


@pytest.mark.parametrize("camera", ["broadcast", "ball"])
def test_cameras_keep_their_subjects_in_view(camera):
    recording = load_recording(SAMPLE)
    track, seen = Track(recording.matches[50], recording.settings), []
    for time in np.arange(0, track.end, 0.1):
        now = track.at(time)
        pixels = map(View(camera).lens(track, now, SIZE).pixel, (now["car_position"][0], now["ball_position"]))
        seen.append([pixel is not None and 0 < pixel[0] < SIZE[0] and 0 < pixel[1] < SIZE[1] for pixel in pixels])
    car, ball = np.mean(seen, axis=0)
    assert (ball == 1 and car > 0.9) if camera == "broadcast" else (car == 1 and ball > 0.95)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("camera", CAMERAS)
def test_a_faulty_match_with_odd_names_can_still_be_watched(draw, camera):
    faults = dict.fromkeys(("ball_position", "car_rotation", "car_boost", "reward", "car_controls"), np.nan)
    frames = staged_frames(2, car_velocity=np.inf, car_is_boosting=True, **faults)
    settings = SETTINGS | {"player_names": ["%s%n 车 é" * 50, ""], "max_ticks": None}
    image, _ = draw(frames, View(camera), 0.05, settings=settings)
    assert share(image, "blue", (404, 24), 2) == share(image, "orange", (556, 24), 2) == 1  # the scoreboard


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_an_arena_of_ones_own_is_drawn_whichever_way_it_winds(draw, order):
    ramp = Arena([([(1500, -800, 0), (2500, 0, 600), (1500, 800, 0)], [order])])
    image, lens = draw(staged_frames(1), looking_at((1800, 0, 0), 3000), scene=Scene(ramp))
    assert share(image, "grass", lens.pixel(np.array([1900, 100, 240]))) == 0
    assert share(image, "grass", lens.pixel(np.array([1300, 500, 0]))) == 1
