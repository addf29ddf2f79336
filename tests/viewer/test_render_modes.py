import os
import signal

import numpy as np
import pytest
import torch

from carl_taichi.gymnasium import CARLTorchVectorEnv, SoccarVectorEnv, rendering
from carl_taichi.viewer.remote import MOST_WAITING_MESSAGES
from tests.viewer.desktop import kinds, share, wait_for

THROTTLE = torch.tensor([1.0, 0, 0, 0, 0, 0, 0, 0])


def drive(env, steps):
    for _ in range(steps):
        env.step(THROTTLE.expand(env.num_envs, 8))


def process_of(env):
    return env._renderer._viewer._process


def test_rgb_array_gives_each_row_its_own_cars_view(vulkan, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    options = {"render_matches": [1], "render_camera": "chase", "render_size": (320, 180)}
    env = SoccarVectorEnv(3, actions="controls", render_mode="rgb_array", **options)
    drive(env, 300)  # more than wait unsent
    env.reset()
    pictures = env.render()
    assert [(each.shape, each.dtype) for each in pictures] == [((180, 320, 3), np.uint8)] * 6
    assert [bool(each.any()) for each in pictures] == [False, False, True, True, False, False]
    assert min(share(pictures[2], "blue", (160, 125), 15), share(pictures[3], "orange", (160, 125), 15)) > 0.15
    np.testing.assert_array_equal(env.render()[2], pictures[2])
    drive(env, 10)
    assert (env.render()[2] != pictures[2]).any()
    assert env.metadata["render_fps"] == 15

    process_of(env).kill()
    with pytest.raises(RuntimeError, match="process has ended"):
        env.render()
    env.close()


def test_rgb_array_without_vulkan_says_so(monkeypatch):
    for name in ("VK_ICD_FILENAMES", "VK_DRIVER_FILES"):
        monkeypatch.setenv(name, os.devnull)
    env = SoccarVectorEnv(1, render_mode="rgb_array")
    with pytest.raises(RuntimeError, match="no Vulkan driver"):
        env.render()
    env.close()


@pytest.mark.slow
def test_training_goes_on_while_the_window_hangs_and_after_it_is_killed(desktop, monkeypatch):
    monkeypatch.setenv("DISPLAY", desktop.name)
    monkeypatch.setattr(rendering, "SEND_INTERVAL_SECONDS", 0)
    env = SoccarVectorEnv(4, actions="controls", render_mode="human")
    drive(env, 30)
    desktop.wait_for_window(window := process_of(env))

    window.send_signal(signal.SIGSTOP)
    drive(env, 2 * MOST_WAITING_MESSAGES)  # far more than the pipe holds
    assert env._renderer._viewer._outbox.qsize() == MOST_WAITING_MESSAGES
    window.kill()
    window.wait()
    drive(env, 5)
    assert env.simulation.get_state().episode_ticks.max() == 8 * (35 + 2 * MOST_WAITING_MESSAGES)
    assert process_of(env) is window  # and no other was opened
    env.close()


@pytest.mark.slow
@pytest.mark.parametrize("closer", ["user", "environment"])
def test_the_window_closes_cleanly(desktop, monkeypatch, capfd, closer):
    monkeypatch.setenv("DISPLAY", desktop.name)
    env = SoccarVectorEnv(1, actions="controls", render_mode="human")
    assert env.render() is None
    desktop.wait_for_window(window := process_of(env))
    if closer == "user":
        desktop.send("key", "Escape")
        assert window.wait(60) == 0
        drive(env, 5)
    env.close()
    assert window.poll() is not None
    desktop.wait_until(lambda image: not kinds(image)["grass"].any(), "the window gone")
    assert capfd.readouterr().err == ""


def test_with_no_display_one_line_is_printed_and_training_goes_on(monkeypatch, capfd):
    monkeypatch.delenv("DISPLAY", raising=False)
    env = SoccarVectorEnv(1, actions="controls", render_mode="human")
    drive(env, 1)
    wait_for(lambda: process_of(env).poll() is not None, "the viewer give up")
    drive(env, 5)
    env.close()
    (line,) = [line for line in capfd.readouterr().err.splitlines() if "compiling" not in line]
    assert "nothing is shown: there is no display" in line


def test_with_no_mode_render_does_nothing():
    env = CARLTorchVectorEnv(1)
    assert env.render() is None
    assert env._renderer is None


@pytest.mark.parametrize(
    "option", [{"render_mode": "ansi"}, {"render_matches": [2]}, {"render_camera": "top"}, {"render_size": (1, 1)}]
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        SoccarVectorEnv(2, **option)
