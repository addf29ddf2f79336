"""The two things that the viewer shows: a match in an arena, and a world of an articulated model."""

from collections.abc import Mapping
from typing import Any

from carl_taichi.articulated.model import Model
from carl_taichi.meshes.arena import Arena
from carl_taichi.replay.frames import Frames
from carl_taichi.viewer.pose_scene import PoseScene
from carl_taichi.viewer.pose_track import PoseTrack
from carl_taichi.viewer.scene import AnyScene, Scene
from carl_taichi.viewer.track import Timeline, Track


def scene_of(stage: Arena | Model) -> AnyScene:
    return PoseScene(stage) if isinstance(stage, Model) else Scene(stage)


def track_of(frames: Frames, settings: Mapping[str, Any]) -> Timeline:
    return PoseTrack(frames) if "qpos" in frames else Track(frames, settings)
