"""Training packs: lists of shots to start episodes from, and to judge a player by."""

from carl_taichi.packs.pack import BallState, CarState, Shot, TrainingPack

__all__ = ["BallState", "CarState", "Shot", "TrainingPack"]
