"""The arrays in which a kernel reports a step. Each has a column for each row of the environment."""

from collections.abc import Sequence

from gymnasium.vector import AutoresetMode

from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import Bytes, Floats, Ints, Static, assign, bind, cast, item, traced

AUTORESET_MODES = (AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED)
SAME_STEP, NEXT_STEP, _ = range(len(AUTORESET_MODES))


class Flag:
    """Rows of `flags`. A step that only resets is not PLAYED, nor is an absent car's."""

    TERMINATED, TRUNCATED, DONE, WAS_RESET, PLAYED, FIRST_DIAGNOSTIC = range(6)


class Count:
    """Rows of `counts`."""

    EPISODE_LENGTH, FIRST_DIAGNOSTIC = range(2)


class Score:
    """Rows of `scores`."""

    REWARD, EPISODE_RETURN, FIRST_TERM = range(3)


class Outputs(Static):
    def __init__(self, scores: Floats, counts: Ints, flags: Bytes) -> None:
        self._scores, self._counts, self._flags = scores, counts, flags

    @traced
    def report_term(self, row: int, term: int, value: float) -> None:
        assign(item(self._scores, Score.FIRST_TERM + term, row), cast(value, ti.f32))

    @traced
    def report_reward(self, row: int, reward: float, earlier_return: float) -> float:
        """Gives the episode's return so far."""
        reward, episode_return = bind(cast(reward, ti.f32)), bind(cast(earlier_return + reward, ti.f32))
        assign(item(self._scores, Score.REWARD, row), reward)
        assign(item(self._scores, Score.EPISODE_RETURN, row), episode_return)
        return episode_return

    @traced
    def report_end(self, row: int, end: "End", is_present: bool, diagnostics: Sequence[int]) -> None:
        counts = [bind(count) for count in (end.length, *diagnostics)]
        played = end.played & (cast(is_present, int) != 0)
        flags = [end.terminated, end.truncated, end.done, end.was_reset, played, *counts[Count.FIRST_DIAGNOSTIC :]]
        for place, count in enumerate(counts):
            assign(item(self._counts, place, row), count)
        for place, flag in enumerate(flags):
            assign(item(self._flags, place, row), cast(flag != 0, ti.u8))


class End(Static):
    """How a step leaves an episode. One that was not played stands for the reset that next-step autoreset makes."""

    def __init__(self, autoreset: int, played: bool, terminated: bool, truncated: bool, length: int) -> None:
        self.played, self.terminated, self.truncated = (
            bind(cast(flag, int) != 0) for flag in (played, terminated, truncated)
        )
        self.length, self.done = bind(cast(length, int)), bind(self.terminated | self.truncated)
        self.resets_now = bind(self.done & (autoreset == SAME_STEP))
        self.was_reset = bind(self.resets_now | (self.played == 0))
