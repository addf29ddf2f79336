"""`ReplayStart`: start states from the game's replays."""

from collections.abc import Mapping, Sequence
from typing import Any

from carl_taichi.env.terms.starts import FrameStart, Scene
from carl_taichi.replay.recording import Recording
from carl_taichi.replay.starts import StartFrames
from carl_taichi.util.files import AnyPath


class ReplayStart(FrameStart):
    """Frames of `.replay` files, recordings or folders of them, in which the environment's teams are all in play."""

    def __init__(
        self,
        files: AnyPath | Recording | Sequence[AnyPath | Recording],
        *,
        stride: int = 1,
        cache: bool | AnyPath = True,
        progress: bool = True,
    ) -> None:
        self._found = StartFrames(files, stride=stride, cache=cache, progress=progress)

    def frames_for(self, scene: Scene) -> Mapping[str, Any]:
        return self._found.table(scene.n_blue, scene.n_orange, scene.game_mode)
