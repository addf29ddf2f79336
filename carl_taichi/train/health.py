"""The two reasons for which a run stops by itself."""

import math
from collections.abc import Mapping

import torch

MOST_FAULTS = 0.02  # as a share of the episodes
FEWEST_FAULTS = 20  # so that chance stops no small run
JUDGED_EPISODES = 10_000  # it then counts afresh, so that a long run's sound past hides nothing


class TrainingError(ValueError):
    """The run cannot usefully go on."""


def check_finite(metrics: Mapping[str, float], policy: torch.nn.Module) -> None:
    weights = torch.cat([each.flatten().float() for each in policy.state_dict().values()])
    if not (all(map(math.isfinite, metrics.values())) and weights.isfinite().all()):
        raise TrainingError("training has diverged, and its last checkpoint stands: try a lower learning rate")


class FaultWatch:
    """Episodes that are still under way count too, since a fault ends its own early."""

    def __init__(self, matches: int) -> None:
        self._matches, self._ended, self._faults = matches, 0.0, 0.0

    def check(self, metrics: Mapping[str, float]) -> None:
        self._ended += metrics["episode/count"]
        self._faults += metrics["physics/faults"]
        if self._faults >= max(FEWEST_FAULTS, MOST_FAULTS * (episodes := self._ended + self._matches)):
            raise TrainingError(
                f"{self._faults:,.0f} of {episodes:,.0f} episodes ended in a fault: a body left the arena, or its "
                "state was no longer finite. The run is saved. Check that the starts lie inside the arena, that the "
                "arena is closed (carl-taichi arena check), and that no mutator or model is extreme"
            )
        if self._ended >= JUDGED_EPISODES:
            self._ended = self._faults = 0.0
