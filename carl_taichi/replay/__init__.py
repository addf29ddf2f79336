"""Recordings of matches: reading and writing them, and importing the game's own replays."""

from carl_taichi.replay.load import load_recording
from carl_taichi.replay.poses import PoseRecording
from carl_taichi.replay.recording import Recording

__all__ = ["PoseRecording", "Recording", "load_recording"]
