"""What watching costs: the viewer's frame rate, and the throughput that recording takes from a batch."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from carl_taichi.gymnasium import RecordMatches, SoccarVectorEnv
from carl_taichi.play.scripted import chase
from carl_taichi.replay import Recording, load_recording
from carl_taichi.viewer.options import CAMERAS
from carl_taichi.viewer.player import Player
from carl_taichi.viewer.scene import Scene, View
from carl_taichi.viewer.screen import Screen
from carl_taichi.viewer.track import Track

RECORDED_MATCHES = 4
MATCH_STEPS = 450  # half a minute
FRAMES_A_ROUND = 60
NO_FRAME_LIMIT = 1000


def _step(env: Any, generator: torch.Generator) -> float:
    """The seconds of one step, without the driver's."""
    simulation = env.unwrapped.simulation
    controls = chase(simulation.get_state(), generator)
    simulation.synchronize()
    began = time.perf_counter()
    env.step(controls)
    simulation.synchronize()
    return time.perf_counter() - began


def measure_recording(options: dict[str, Any], steps: int, progress: Callable[[float], None]) -> dict[str, Any]:
    """Two batches play the same matches in turns, so that a busy machine slows both. Writing the file is counted."""
    plain, inner = (SoccarVectorEnv(**options, actions="controls", copy_outputs=False) for _ in range(2))
    generators = [torch.Generator(plain.device).manual_seed(0) for _ in range(2)]
    for env, generator in zip((plain, inner), generators, strict=True):
        _step(env, generator)  # compiles
    matches, seconds = range(min(RECORDED_MATCHES, plain.n_sim)), [0.0, 0.0]
    with tempfile.TemporaryDirectory() as folder:
        envs = (plain, RecordMatches(inner, path := Path(folder, "bench.npz"), matches, steps=steps))
        for step in range(steps):
            for turn in (step % 2, 1 - step % 2):
                seconds[turn] += _step(envs[turn], generators[turn])
            progress((step + 1) / steps)
        for turn, each in enumerate(envs):
            began = time.perf_counter()
            each.close()
            seconds[turn] += time.perf_counter() - began
        size = path.stat().st_size
    return {
        "matches": plain.n_sim,
        "recorded_matches": len(matches),
        "steps": steps,
        "steps_per_second": plain.n_sim * steps / seconds[0],
        "steps_per_second_recording": plain.n_sim * steps / seconds[1],
        "cost": 1 - seconds[0] / seconds[1],
        "file_bytes": size,
    }


def _three_a_side(options: dict[str, Any]) -> Recording:
    options = options | {"n_sim": 1, "n_blue": 3, "n_orange": 3}
    env = SoccarVectorEnv(**options, actions="controls")
    generator = torch.Generator(env.device).manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        recorder = RecordMatches(env, path := Path(folder, "match.npz"))
        for _ in range(MATCH_STEPS):
            _step(recorder, generator)
        recorder.close()
        recording = load_recording(path)
    assert isinstance(recording, Recording)
    return recording


def measure_frames(
    options: dict[str, Any], size: tuple[int, int], visible: bool, rounds: int, progress: Callable[[float], None]
) -> dict[str, float]:
    """Frames a second from each camera, with every panel, over a whole 3v3. A hidden window's are read back."""
    recording = _three_a_side(options)
    track, scene = Track(recording.matches[0], recording.settings), Scene(recording.arena)
    rates: dict[str, list[float]] = {camera: [] for camera in CAMERAS}
    with Screen(size, visible=visible, frame_limit=NO_FRAME_LIMIT) as screen:
        present = screen.show if visible else screen.capture
        for done in range(rounds):
            for camera in CAMERAS:
                player = Player({0: track}, View(camera))
                present(player.picture(scene, size))
                began = time.perf_counter()
                for moment in np.linspace(track.start, track.end, FRAMES_A_ROUND):
                    player.seek(moment)
                    present(player.picture(scene, size))
                rates[camera].append(FRAMES_A_ROUND / (time.perf_counter() - began))
            progress((done + 1) / rounds)
    return {camera: statistics.median(each) for camera, each in rates.items()}
