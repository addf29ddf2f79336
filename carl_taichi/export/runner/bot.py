"""The program that RLBot starts. It decides as often, and acts as late, as the policy did in training."""

import math
from pathlib import Path
from typing import Any

from rlbot import flat
from rlbot.managers import Bot

from carl_taichi.export.runner.brain import Brain
from carl_taichi.export.runner.constants import CONTROLS, FIRST_BUTTON
from carl_taichi.export.runner.packets import Tracker

GAME_DELAY_TICKS = 1  # the tick after a packet is under way before the answer to it arrives
OUT_OF_PLAY = (flat.MatchPhase.Countdown, flat.MatchPhase.GoalScored, flat.MatchPhase.Replay, flat.MatchPhase.Ended)
SETTLED_UU = 0.1  # in a countdown, the car has not moved


class PolicyBot(Bot):  # type: ignore[misc]
    def __init__(self, folder: Path = Path(__file__).parent) -> None:
        self.brain = Brain(folder)
        super().__init__(self.brain.settings["agent_id"])
        self.initialize()

    def initialize(self) -> None:
        """Play begins afresh, as an episode does."""
        self.tracker = Tracker(self.field_info, self.brain.settings["action_delay"])
        self._held = self._chosen = flat.ControllerState()
        self._decided_at: int | None = None
        self._opening: tuple[Any, list[Any]] | None = None  # the car's place in the countdown, and its first controls

    def get_output(self, packet: Any) -> Any:
        frame, phase, settings = packet.match_info.frame_num, packet.match_info.match_phase, self.brain.settings
        in_play = phase not in OUT_OF_PLAY and packet.balls
        if self._decided_at is not None and (not in_play or frame < self._decided_at):
            self.initialize()
        if phase == flat.MatchPhase.Countdown and packet.balls:
            self._prepare_kickoff(packet)
        elif in_play:
            self.tracker.update(packet, paused=phase == flat.MatchPhase.Paused)
            if self._decided_at is None or frame - self._decided_at >= settings["frameskip"]:
                controls = self._opening[1] if self._opening else self._decide()
                self._held, self._chosen, self._decided_at = self._chosen, _controller(controls), frame
                self._opening = None
            if frame - self._decided_at >= settings["action_delay"] - GAME_DELAY_TICKS:
                self._held = self._chosen
        return self._held

    def _prepare_kickoff(self, packet: Any) -> None:
        """Cars move from the countdown's last packet on, so the first action must already be held. A jump must not."""
        location = packet.players[self.index].physics.location
        place = location.x, location.y, location.z
        if self._opening is None or math.dist(place, self._opening[0]) > SETTLED_UU:
            self.tracker.update(packet, paused=True)
            controls = self._decide()
            self.initialize()
            self._opening = place, controls
            self._held = self._chosen = _controller(controls, jump=False)

    def _decide(self) -> list[Any]:
        return self.brain.controls(*self.tracker.state(self.index, self.brain.settings["team_size"]))


def _controller(controls: list[Any], **changes: bool) -> Any:
    values = [*controls[:FIRST_BUTTON], *map(bool, controls[FIRST_BUTTON:])]
    return flat.ControllerState(**dict(zip(CONTROLS, values, strict=True)) | changes)


if __name__ == "__main__":
    PolicyBot().run(wants_match_communications=False, wants_ball_predictions=False)
