"""`TrainEnv`: a task's environment as the algorithms see it."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from carl_taichi.policy.policy import Policy
from carl_taichi.policy.spec import PolicySpec
from carl_taichi.replay.capture import AnyCapture
from carl_taichi.replay.frames import Frames, joined, rows
from carl_taichi.replay.poses import PoseRecording
from carl_taichi.replay.recording import Recording
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.group import ProcessGroup
from carl_taichi.train.metrics import Metrics, RolloutSums, Transition

RECORDED_FRAMES = 450  # half a minute of a match


class TrainEnv:
    """A subclass makes a vector environment with same-step autoreset, hands it to `_adopt`, and writes `_step`.

    Each step is summed for the log, and the first match's is recorded.
    """

    def __init__(self, config: TrainConfig, *, device: str, num_threads: int | None, seed: int) -> None:
        raise NotImplementedError

    @staticmethod
    def defaults(config: TrainConfig, algorithm: str, device: str) -> TrainConfig:
        """`config` is the user's."""
        raise NotImplementedError

    def schedule(self, steps: int) -> None:
        """The algorithm calls it before each rollout."""

    def reset(self, seed: int) -> Tensor:
        return self.env.reset(seed=seed)[0]

    def step(self, actions: Tensor) -> Transition:
        self._capture.before_step()
        self.sums.add(transition := self._step(actions))
        self.steps_taken += 1
        return transition

    def end_rollout(self) -> None:
        """It waits for a GPU, raises any bad action or reward there, and keeps the newest frames."""
        self.env.check()
        self._pieces.append(self._capture.take()[0])
        while sum(len(piece["time"]) for piece in self._pieces) - len(self._pieces[0]["time"]) >= RECORDED_FRAMES:
            self._pieces.popleft()

    def take_metrics(self, means: Mapping[str, Tensor], group: ProcessGroup) -> Metrics:
        return self.sums.take(means, group)

    def recording(self, policy: Policy) -> Recording | PoseRecording:
        frames = rows(joined(self._pieces), slice(-RECORDED_FRAMES, None))
        frames["time"] -= frames["time"][0]
        frames["cut"][0] = True
        return self._capture.recording({0: self._explained(frames, policy)})

    def _explained(self, frames: Frames, policy: Policy) -> Frames:
        return frames

    def close(self) -> None:
        self.env.close()

    def _adopt(
        self, env: Any, config: TrainConfig, capture: AnyCapture, learns: Tensor | None = None, **spec: Any
    ) -> None:
        """`learns` marks the learner's rows, if they are not all. `spec` has the task's part of a `PolicySpec`."""
        self.env, self.device, self.num_envs, self.steps_taken = env, env.device, env.num_envs, 0
        self.rows = torch.arange(env.num_envs, device=env.device) if learns is None else learns.nonzero().flatten()
        self.opponent_rows = self.rows[:0]
        self.sums = RolloutSums(self.rows, env.num_envs, capture.rows_per_match, env.metadata["render_fps"])
        self._capture, self._pieces = capture, deque[Frames]()
        self.spec = PolicySpec(
            task=config.task,
            observation_shape=env.single_observation_space.shape,
            action_space=env.single_action_space,
            hidden_sizes=config.hidden_sizes,
            critic_sizes=tuple(config.critic_layers or ()),
            shared_trunk=bool(config.shared_trunk),
            network=config.network,
            **{"features": config.features} | spec,
        )

    def _step(self, actions: Tensor) -> Transition:
        raise NotImplementedError


def transition_of(env: Any, extras: dict[str, Tensor]) -> Transition:
    """The last step of an environment that has a runner."""
    result = env.runner.latest
    episode = {"return": result.episode_return, "length": result.episode_length}
    ends = result.terminated, result.truncated, result.done
    diagnostics = {name: counts for name, counts, _ in result.diagnostics}
    observations = result.observation, result.final_observation
    return Transition(*observations, result.reward, *ends, episode, diagnostics, result.terms, extras)
