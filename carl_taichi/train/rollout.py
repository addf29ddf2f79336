"""Playing a rollout into buffers that are made once. Every shape is static, and nothing waits for a GPU."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from carl_taichi.policy.policy import Policy
from carl_taichi.train.actions import ActionWriter
from carl_taichi.train.config import TrainConfig
from carl_taichi.train.league import League
from carl_taichi.train.tasks.base import TrainEnv
from carl_taichi.train.teacher import Teacher


class Rollout:
    """Each buffer is (steps, rows, ...), for the rows of the environment that the learner plays."""

    def __init__(self, env: TrainEnv, policy: Policy, config: TrainConfig, league: League | None) -> None:
        self._env, self._policy, self._league, self._minibatches = env, policy, league, config.minibatches
        self.rows = rows = env.rows
        self._write_features = policy.feature_writer(rows, env.num_envs)
        steps, space = config.rollout, policy.action_space
        self._write_actions = ActionWriter(rows, space)
        action_type = self._write_actions.actions.dtype

        def buffer(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(shape, dtype=dtype, device=env.device)

        self._features = buffer(steps + 1, len(rows), policy.feature_size)  # and those that the last step led to
        self._final_features = buffer(steps, len(rows), policy.feature_size)
        self.features = self._features[:-1]
        self.actions = buffer(steps, len(rows), *space.shape, dtype=action_type)
        self.taught = torch.zeros_like(self.actions)  # the teacher's actions, if there is one
        self.log_probs, self.rewards, self.values, self.next_values = buffer(4, steps, len(rows))
        self.terminated, self.truncated = buffer(2, steps, len(rows), dtype=torch.bool)
        self._played = buffer(env.num_envs, *space.shape, dtype=action_type)
        self._faults = buffer(steps + 1, len(rows), dtype=torch.int32)  # so far, before and after each step

    @property
    def done(self) -> Tensor:
        return self.terminated | self.truncated

    @torch.no_grad()
    def collect(
        self,
        observation: Tensor,
        generator: torch.Generator,
        timed: Callable[[str], AbstractContextManager[None]],
        teacher: Teacher | None = None,
    ) -> Tensor:
        """Gives the observation that it has reached."""
        self._normalize = self._policy.eval().normalizer(self._policy.feature_size)
        self._faults[0] = self._faults[-1]
        for step in range(len(self.rewards)):
            with timed("policy"):
                self._act(step, observation, generator)
                if teacher is not None:
                    self.taught[step] = teacher.actions(self.rows)
            with timed("environment"):
                transition = self._env.step(self._played)
                if teacher is not None:
                    teacher.reset(transition.done)
            with timed("policy"):
                torch.index_select(transition.reward.float(), 0, self.rows, out=self.rewards[step])
                torch.index_select(transition.terminated, 0, self.rows, out=self.terminated[step])
                torch.index_select(transition.truncated, 0, self.rows, out=self.truncated[step])
                torch.index_select(transition.diagnostics["faults"], 0, self.rows, out=self._faults[step + 1])
                self._write_features(self._final_features[step], transition.final_observation, transition.truncated)
                observation = transition.observation
        with timed("policy"):
            self._write_features(self._features[-1], observation)
            self._estimate_values()
        return observation

    def advantages(self, gamma: float, gae_lambda: float) -> Tensor:
        """Generalised advantage estimation. Nothing flows back across the end of an episode."""
        advantages = self.rewards + gamma * self.next_values - self.values
        carried = gamma * gae_lambda * ~self.done
        for step in reversed(range(len(advantages) - 1)):
            advantages[step].addcmul_(carried[step], advantages[step + 1])
        return advantages

    def _act(self, step: int, observation: Tensor, generator: torch.Generator) -> None:
        policy = self._policy
        hidden = policy.hidden(inputs := self._normalize(self._write_features(self._features[step], observation)))
        self._write_actions(policy, inputs, hidden, generator, self._played)
        self.actions[step], self.log_probs[step] = self._write_actions.actions, self._write_actions.log_probs
        if policy.spec.shared_trunk:
            self.values[step] = policy.normalized_value(inputs, hidden)
        if self._league is not None:
            self._league.act(observation, generator, self._played)

    def _estimate_values(self) -> None:
        """A step that terminated leads to a value of 0. One that was truncated would have gone on from its end.

        A fault has no end to look at, so it is worth what the last sound state was.
        """
        if (policy := self._policy).spec.shared_trunk:  # each step has left its own, normalised
            played = policy.return_stats.mean + policy.return_stats.std * self.values
            values = torch.cat([played, policy.value(self._normalize(self._features[-1]))[None]])
        else:
            values = self._values_of(self._features.flatten(0, 1)).view(-1, len(self.rows))
        going_on = self.truncated & ~self.terminated
        self.values.copy_(values[:-1])
        torch.mul(values[1:], ~self.done, out=self.next_values)
        if going_on.is_cpu:
            self.next_values[going_on] = policy.value(self._normalize(self._final_features[going_on]))
        else:  # where picking rows out would wait
            finals = self._values_of(self._final_features.flatten(0, 1)).view_as(going_on)
            self.next_values.copy_(torch.where(going_on, finals, self.next_values))
        faulted = going_on & (self._faults[1:] > self._faults[:-1])
        torch.where(faulted, self.values, self.next_values, out=self.next_values)

    def _values_of(self, features: Tensor) -> Tensor:
        """A minibatch at a time, for the sake of the memory and the cache."""
        return torch.cat([self._policy.value(self._normalize(each)) for each in features.chunk(self._minibatches)])
