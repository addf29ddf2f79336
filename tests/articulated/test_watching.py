import platform

import numpy as np
import pytest
import torch
from PIL import Image

from carl_taichi.articulated.mjcf import model_from
from carl_taichi.cli import main
from carl_taichi.gymnasium import RecordMatches, ReplayStart
from carl_taichi.replay import load_recording
from carl_taichi.viewer.player import Player
from carl_taichi.viewer.pose_solids import solid
from carl_taichi.viewer.scene import View
from carl_taichi.viewer.screen import Input
from carl_taichi.viewer.subjects import scene_of, track_of
from tests.support import SAMPLES, run_python
from tests.viewer.conftest import desktop, vulkan  # noqa: F401

SAMPLE = SAMPLES / "poses-v1.npz"


def is_cheetah(image):
    red, _, blue = np.moveaxis(image.astype(int), -1, 0)
    return (red > blue + 30) & (blue > 45)


@pytest.mark.parametrize(("mode", "steps"), [("same_step", 7), ("next_step", 9)])
def test_a_recording_holds_the_poses_and_cuts_at_restarts(make, tmp_path, device, mode, steps):
    env = make(3, device=device, max_episode_steps=3, autoreset_mode=mode)
    recorder, poses, rewards = RecordMatches(env, tmp_path / "run.npz", [2]), [env.get_state()[0][2].tolist()], []
    for _ in range(steps):
        rewards.append(recorder.step(torch.full((3, 6), 0.3, device=device))[1][2].item())
        poses.append(env.get_state()[0][2].tolist())
    recorder.close()
    recording = load_recording(tmp_path / "run.npz")
    frames = recording.matches[2]
    assert (recording.model.name, frames["qpos"].tolist()) == ("cheetah", poses)
    assert np.flatnonzero(frames["cut"]).tolist() == [0, steps // 2, steps - 1]
    np.testing.assert_allclose(np.diff(frames["time"]), 0.05 * ~frames["cut"][1:])
    np.testing.assert_array_equal(frames["reward"][1:], rewards * ~frames["cut"][1:])


def test_a_recording_of_a_free_body_is_drawn(make, tmp_path):
    env = make(1, task="ant")
    recorder = RecordMatches(env, tmp_path / "run.npz")
    for _ in range(3):
        recorder.step(torch.ones(1, 8))
    qpos = env.get_state()[0][0]
    recorder.close()
    recording = load_recording(tmp_path / "run.npz")
    assert recording.matches[0]["qpos"][-1].tolist() == qpos.tolist()
    player = Player({0: track_of(recording.matches[0], recording.settings)}, View())
    player.update(Input(), 0.07)
    assert len(player.picture(scene_of(recording.model), (640, 360)).bodies) > 1000


@pytest.mark.parametrize("kind", ["sphere", "capsule", "cylinder", "box", "ellipsoid"])
def test_a_drawn_solid_has_its_geoms_volume(kind):
    """By the divergence theorem, which also needs the normals to point outwards."""
    body = f'<body><freejoint/><geom type="{kind}" size=".1 .2 .4" density="1"/></body>'
    model = model_from(f"<mujoco><worldbody>{body}</worldbody></mujoco>")
    triangles = solid(model.geoms[0])
    a, b, c = np.moveaxis(triangles[..., :3], 1, 0)
    areas = np.cross(b - a, c - a) / 2
    outward = areas * np.sign((areas * triangles[..., 7:].sum(axis=1)).sum(axis=1, keepdims=True))
    assert (a * outward).sum() / 3 == pytest.approx(model.bodies[1].inertia.mass, rel=0.07)


def test_a_version_1_recording_still_opens_and_plays():
    recording = load_recording(SAMPLE)
    frames = recording.matches[0]
    player = Player({0: track_of(frames, recording.settings)}, View())
    player.update(Input(pressed=("g", "t", "Tab", "o", "f", "c", "c", "c")), 0.125)
    assert player.view.camera == "orbit"
    np.testing.assert_allclose(player.track.at(player.time)["qpos"], frames["qpos"][2:4].mean(axis=0), atol=1e-6)
    assert len(player.picture(scene_of(recording.model), (640, 360)).bodies) > 500
    with pytest.raises(ValueError, match="MJCF model"):
        ReplayStart(SAMPLE)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"qpos": np.zeros((1, 9), np.float32)}, "qpos must have shape"),
        ({"mjcf": np.frombuffer(b"<mujoco>", np.uint8)}, "malformed XML"),
        ({"header": np.frombuffer(b'{"format": "carl_taichi pose recording", "version": 2}', np.uint8)}, "Upgrade"),
    ],
)
def test_a_damaged_recording_is_refused(tmp_path, change, reason):
    np.savez(tmp_path / "bad.npz", **dict(np.load(SAMPLE)) | change)
    with pytest.raises(ValueError, match=reason):
        load_recording(tmp_path / "bad.npz")


@pytest.mark.usefixtures("vulkan")
def test_view_exports_the_cheetah_facing_right(tmp_path, capsys):
    assert main(["view", str(SAMPLE), "--export", str(tmp_path / "a.png"), "--size", "640x360"]) == 0
    rows, columns = np.nonzero(is_cheetah(np.asarray(Image.open(tmp_path / "a.png"))[..., :3])[90:])
    assert np.ptp(columns) > 150
    assert abs(columns.mean() - 320) < 30
    assert columns[rows.argmin()] > 380  # its head is its highest point
    assert main(["view", str(SAMPLE), "--camera", "ball"]) == 2
    assert "are for matches" in capsys.readouterr().err


@pytest.mark.usefixtures("vulkan")
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's M_PERTURB")
def test_bodies_are_drawn_when_new_memory_is_full_of_nan(tmp_path):
    code = """
import ctypes, sys
from carl_taichi.cli import main
M_PERTURB = -6
ctypes.CDLL(None).mallopt(M_PERTURB, 256)  # malloc fills each block with the complement of the lowest byte
sys.exit(main(["view", sys.argv[1], "--export", sys.argv[2], "--size", "640x360"]))
"""
    assert run_python(code, SAMPLE, tmp_path / "a.png").returncode == 0
    assert is_cheetah(np.asarray(Image.open(tmp_path / "a.png"))[90:, :, :3]).sum() > 1000


@pytest.mark.usefixtures("vulkan")
def test_rgb_array_draws_the_chosen_worlds(make):
    env = make(2, render_mode="rgb_array", render_matches=[1], render_size=(640, 360))
    unchosen, before = env.render()
    assert (unchosen.any(), before.shape) == (False, (360, 640, 3))
    env.step(torch.ones(2, 6))
    assert 100 < (is_cheetah(env.render()[1]) != is_cheetah(before)).sum() < 2 * is_cheetah(before).sum()


def test_the_live_window_shows_the_cheetah(make, request, monkeypatch):
    display = request.getfixturevalue("desktop")
    monkeypatch.setenv("DISPLAY", display.name)
    env = make(2, render_mode="human")
    for _ in range(10):
        env.step(torch.ones(2, 6))
    env.render()
    display.wait_until(lambda image: is_cheetah(image[150:600]).sum() > 5000, "the cheetah")
    assert env._renderer._viewer.running
