"""Samples a rollout's actions. One kernel does for discrete ones what takes torch a dozen passes over the logits."""

from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor

from carl_taichi.policy.heads import MultiCategorical
from carl_taichi.policy.policy import Policy
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.tracing import Floats, Ints
from carl_taichi.state.tensors import on_default_stream

ROWS_A_TASK = 128
LEAST_EXPONENT = -60.0  # below it a choice is never drawn, and a CPU's exp takes a slow path


class ActionWriter:
    """Writes the actions of some of an environment's rows. It keeps the last, unclipped, and their `log_probs`."""

    def __init__(self, rows: Tensor, space: spaces.Space[Any]) -> None:
        self._rows, self._int_rows = rows, rows.int()
        dtype = torch.float32 if isinstance(space, spaces.Box) else torch.int32
        self.actions = rows.new_zeros(len(rows), *space.shape or (), dtype=dtype)
        self.log_probs = rows.new_zeros(len(rows), dtype=torch.float32)

    def __call__(
        self, policy: Policy, inputs: Tensor, hidden: Tensor, generator: torch.Generator, played: Tensor
    ) -> None:
        """`played` has a row for each of the environment's."""
        if isinstance(head := policy.head, MultiCategorical):
            logits = head.logits(hidden, policy.situation(inputs)).float()
            uniform = torch.rand(logits.shape[1:], generator=generator, dtype=torch.float32, device=logits.device)
            by_slot = (each.view(len(each), -1) for each in (played, self.actions))
            with on_default_stream(logits.device):
                _sample(logits, uniform, self._int_rows, *by_slot, self.log_probs)
        else:
            distribution = policy.distribution(inputs, hidden)
            self.actions = distribution.sample(generator)
            self.log_probs = distribution.log_prob(self.actions)
            played.index_copy_(0, self._rows, head.clip_actions(self.actions).to(played.dtype))


@kernel
def _sample(logits: Floats, uniform: Floats, rows: Ints, played: Ints, actions: Ints, log_probs: Floats) -> None:
    """Inverse transform sampling in each slot. `logits` is (choices, slots, rows), and is overwritten."""
    ti.loop_config(block_dim=ROWS_A_TASK)
    for place in range(rows.shape[0]):
        log_prob = ti.f32(0.0)
        for slot in range(logits.shape[1]):
            largest = logits[0, slot, place]
            for choice in range(1, logits.shape[0]):
                largest = ti.max(largest, logits[choice, slot, place])
            total = ti.f32(0.0)
            for choice in range(logits.shape[0]):
                exponent, odds = logits[choice, slot, place] - largest, ti.f32(0.0)
                if exponent > LEAST_EXPONENT:
                    odds = ti.exp(exponent)
                logits[choice, slot, place] = odds
                total += odds
            drawn, below, bound = 0, ti.f32(0.0), uniform[slot, place] * total
            for choice in range(logits.shape[0]):
                odds = logits[choice, slot, place]
                drawn = choice if (odds > 0) & (below <= bound) else drawn
                below += odds
            log_prob += ti.log(logits[drawn, slot, place] / total)
            actions[place, slot], played[rows[place], slot] = drawn, drawn
        log_probs[place] = log_prob
