"""Takes frames from chosen worlds of a running articulated batch. It is used as `Capture` is."""

from typing import Any

import numpy as np
import torch

from carl_taichi.articulated.batch import Batch
from carl_taichi.replay.frames import Frames, rows
from carl_taichi.replay.poses import PoseRecording, pose_layout
from carl_taichi.state.tensors import as_tensor


class PoseCapture:
    """A step that ends in a reset has no frame of its own: the next frame is the new episode's first."""

    rows_per_match = 1

    def __init__(self, batch: Batch, indices: torch.Tensor) -> None:
        self._batch, self._indices, self.matches = batch, indices, indices.tolist()
        self.stage, self.layout = batch.model, pose_layout(batch.model)
        self.settings = {"task": batch.task.name, "frame_skip": batch.task.options.frame_skip}
        self._seconds = batch.task.options.frame_skip * batch.model.timestep
        self._moments: list[tuple[torch.Tensor, ...]] = []  # positions, reward, whether a step led there
        self._time = np.zeros(len(indices))
        self.begin_again()

    def __len__(self) -> int:
        return len(self._moments)

    def before_step(self) -> None:
        nothing = torch.zeros(len(self.matches), device=self._batch.device)
        self._moments.append((self._positions(), nothing, nothing.bool()))

    def stepped(self, reward: Any) -> None:
        played = (self._batch.latest.played & self._batch.is_under_way())[self._indices]
        earned = as_tensor("reward", reward).detach().to(self._batch.device, torch.float32)[self._indices]
        self._moments.append((self._positions(), earned * played, played))

    def begin_again(self) -> None:
        self._last = np.full((1, len(self.matches), self.stage.nq), np.nan, np.float32)

    def take(self) -> dict[int, Frames]:
        if not self._moments:
            none = {name: np.zeros((0, *shape), dtype) for name, (dtype, shape) in self.layout.items()}
            return dict.fromkeys(self.matches, none)
        qpos, reward, played = (torch.stack(each).cpu().numpy() for each in zip(*self._moments, strict=True))
        cut = ~played & (qpos != np.concatenate([self._last, qpos[:-1]])).any(axis=-1)
        frames = {
            "time": self._time + self._seconds * played.cumsum(axis=0),
            "cut": cut,
            "reward": reward,
            "qpos": qpos,
        }
        self._moments, self._last, self._time = [], qpos[-1:], frames["time"][-1]
        return {match: rows(frames, ((played | cut)[:, place], place)) for place, match in enumerate(self.matches)}

    def recording(self, matches: dict[int, Frames]) -> PoseRecording:
        return PoseRecording(self.settings, self.stage, matches)

    def _positions(self) -> torch.Tensor:
        return self._batch.read()[self._indices, : self.stage.nq].float()
