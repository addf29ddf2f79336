"""Playing a rollout into buffers that are made once. Every shape is static, and nothing waits for a GPU."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor

from carl_taichi.train.features import FeatureWriter
from carl_taichi.train.league import League
from carl_taichi.train.policy import Policy
from carl_taichi.train.statistics import Tally


class Rollout:
    """Each buffer is (steps, rows, ...), for the `rows` of the environment that the learner plays."""

    def __init__(self, env: Any, policy: Policy, rows: Tensor, league: League | None, seed: int) -> None:
        self._env, self._policy, self._rows, self._league = env, policy, rows, league
        self._write_features = FeatureWriter(policy.settings.features, rows, env.num_envs)
        steps, space = policy.settings.rollout, policy.action_space
        discrete = not isinstance(space, spaces.Box)

        def buffer(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(shape, dtype=dtype, device=env.device)

        self._features = buffer(steps + 1, len(rows), policy.feature_size)  # and those that the last step led to
        self._final_features = buffer(steps, len(rows), policy.feature_size)
        self.features = self._features[:-1]
        self.actions = buffer(steps, len(rows), *space.shape, dtype=torch.int64 if discrete else torch.float32)
        self.log_probs, self.rewards, self.values, self.next_values = buffer(4, steps, len(rows))
        self.terminated, self.truncated = buffer(2, steps, len(rows), dtype=torch.bool)
        self._played = buffer(env.num_envs, *space.shape, dtype=torch.int32 if discrete else torch.float32)
        self.tally = Tally(env, rows)
        self.observation = env.reset(seed=seed)[0]

    @property
    def done(self) -> Tensor:
        return self.terminated | self.truncated

    @torch.no_grad()
    def collect(self, generator: torch.Generator, timed: Callable[[str], AbstractContextManager[None]]) -> None:
        self._policy.eval()
        for step in range(len(self.rewards)):
            with timed("policy"):
                self._act(step, generator)
            with timed("environment"):
                self.observation, rewards, terminated, truncated, info = self._env.step(self._played)
            with timed("policy"):
                torch.index_select(rewards.float(), 0, self._rows, out=self.rewards[step])
                torch.index_select(terminated, 0, self._rows, out=self.terminated[step])
                torch.index_select(truncated, 0, self._rows, out=self.truncated[step])
                self._write_features(self._final_features[step], info["final_obs"], truncated)
                self.tally.add(info)
        with timed("policy"):
            self._write_features(self._features[-1], self.observation)
            self._estimate_values()

    def advantages(self, gamma: float, gae_lambda: float) -> Tensor:
        """Generalised advantage estimation. Nothing flows back across the end of an episode."""
        advantages = self.rewards + gamma * self.next_values - self.values
        carried = gamma * gae_lambda * ~self.done
        for step in reversed(range(len(advantages) - 1)):
            advantages[step].addcmul_(carried[step], advantages[step + 1])
        return advantages

    def _act(self, step: int, generator: torch.Generator) -> None:
        policy = self._policy
        inputs = policy.normalized(self._write_features(self._features[step], self.observation))
        actions, self.log_probs[step] = policy.head.sample(policy.hidden(inputs), generator)
        self.actions[step] = actions
        self._played.index_copy_(0, self._rows, policy.head.clip_actions(actions).to(self._played.dtype))
        if (league := self._league) is not None:
            self._played.index_copy_(0, league.rows, league.act(self.observation, generator).to(self._played.dtype))

    def _estimate_values(self) -> None:
        """A step that terminated leads to a value of 0. One that was truncated would have gone on from its end."""
        values = self._values_of(self._features.flatten(0, 1)).view(-1, len(self._rows))
        going_on = self.truncated & ~self.terminated
        self.values.copy_(values[:-1])
        torch.mul(values[1:], ~self.done, out=self.next_values)
        if going_on.is_cpu:
            self.next_values[going_on] = self._policy.value(self._policy.normalized(self._final_features[going_on]))
        else:  # where picking rows out would wait
            finals = self._values_of(self._final_features.flatten(0, 1)).view_as(going_on)
            self.next_values.copy_(torch.where(going_on, finals, self.next_values))

    def _values_of(self, features: Tensor) -> Tensor:
        """A minibatch at a time, for the sake of the memory and the cache."""
        policy = self._policy
        return torch.cat(
            [policy.value(policy.normalized(each)) for each in features.chunk(policy.settings.minibatches)]
        )
