"""Ratings on the Elo scale from games' results, by the Bradley-Terry model."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

ELO_PER_LOGIT = 400 / math.log(10)  # 400 points more are odds of ten to one
Z_95 = 1.959964
PRIOR_STD_ELO = 10_000.0  # too wide to move a rating; it only places players whom no game connects
LONGEST_NEWTON_STEP = 1.0  # logits
MOST_ITERATIONS = 200
TOLERANCE = 1e-9

Array = NDArray[np.float64]


def win_probability(lead: Any) -> Any:
    """Of a player whose rating is `lead` above the other's."""
    return (1 + np.tanh(lead / (2 * ELO_PER_LOGIT))) / 2


def fit_ratings(wins: Any, anchor: int | None = None) -> tuple[Array, Array]:
    """The likeliest ratings, and their standard errors. `wins[i, j]` counts i's wins over j, and half their draws.

    Only differences mean anything, so both are measured from the players' mean, or from the player `anchor`.
    Each player is given one drawn game more, shared among its opponents, so that an unbeaten one stays finite.
    """
    wins = np.array(wins, np.float64)
    if wins.ndim != 2 or len(wins) != wins.shape[1] or not (np.isfinite(wins) & (wins >= 0)).all():
        raise ValueError(f"wins must be a square table of counts from 0 up, got {wins!r}")
    np.fill_diagonal(wins, 0)
    met = wins + wins.T > 0
    drawn = met / met.sum(axis=1, keepdims=True).clip(min=1)
    wins += (drawn + drawn.T) / 4
    games, precision = wins + wins.T, (ELO_PER_LOGIT / PRIOR_STD_ELO) ** 2

    logits, identity = np.zeros(len(wins)), np.eye(len(wins))
    for _ in range(MOST_ITERATIONS):
        expected = win_probability(ELO_PER_LOGIT * (logits[:, None] - logits))
        weights = games * expected * (1 - expected)
        information = np.diag(weights.sum(axis=1) + precision) - weights
        step = np.linalg.solve(information, (wins - games * expected).sum(axis=1) - precision * logits)
        length = np.abs(step).max(initial=0)
        logits += step / max(1, length / LONGEST_NEWTON_STEP)
        if length < TOLERANCE:
            break

    contrast = identity - (1 / len(wins) if anchor is None else identity[anchor])
    variances = np.diag(contrast @ np.linalg.solve(information, contrast.T))
    return ELO_PER_LOGIT * contrast @ logits, ELO_PER_LOGIT * np.sqrt(variances.clip(min=0))


def wilson_interval(successes: float, count: int) -> tuple[float, float]:
    """Of a share, at 95%."""
    centre = (successes + Z_95**2 / 2) / (count + Z_95**2)
    reach = Z_95 * math.sqrt(successes * (count - successes) / count + Z_95**2 / 4) / (count + Z_95**2)
    return max(0.0, centre - reach), min(1.0, centre + reach)
