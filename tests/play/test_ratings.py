import numpy as np
import pytest

from carl_taichi.play.ratings import fit_ratings, win_probability

STRENGTHS = np.array([-450.0, -200, -30, 0, 180, 500])


def made_up(strengths, games, draws):
    """By Elo's own formula."""
    chances = 1 / (1 + 10 ** ((strengths - strengths[:, None]) / 400))
    wins = np.triu(draws.binomial(games, chances), 1)
    return wins + np.triu(games - wins, 1).T


@pytest.mark.parametrize("anchor", [None, 3])
@pytest.mark.parametrize("games", [16, 400])
def test_known_strengths_come_back_within_the_error_bars(games, anchor):
    draws, misses = np.random.default_rng(0), []
    for _ in range(300):
        ratings, errors = fit_ratings(made_up(STRENGTHS, games, draws), anchor)
        misses.append(np.delete(ratings - STRENGTHS, 3) / np.delete(errors, 3))
    assert 0.93 < (np.abs(misses) < 1.96).mean() < 0.975
    assert np.std(misses) == pytest.approx(1, abs=0.1)
    assert np.abs(np.mean(misses, axis=0)).max() < 0.25


def test_ten_to_one_is_400_points():
    ratings, errors = fit_ratings([[0, 100_000], [10_000, 0]], anchor=1)
    assert ratings == pytest.approx([400, 0], abs=0.02)
    assert errors == pytest.approx([400 / np.log(10) * (1e-5 + 1e-4) ** 0.5, 0], rel=1e-3)
    assert win_probability(400) == pytest.approx(10 / 11)


def test_a_ladder_of_neighbours_adds_up():
    wins = np.diag([1000.0] * 29, 1) + np.diag([10_000.0] * 29, -1)
    assert fit_ratings(wins, anchor=0)[0] == pytest.approx(400 * np.arange(30), rel=2e-3, abs=1e-6)


def test_unbeaten_and_unplayed_players_stay_finite():
    ratings, errors = fit_ratings([[0, 64, 0], [0, 0, 0], [0, 0, 0]], anchor=1)
    assert ratings[0] == pytest.approx(400 * np.log10(64.5 / 0.5), abs=2)
    assert 200 < errors[0] < 300 < 10_000 < errors[2] < np.inf
    assert fit_ratings([[0]])[0].tolist() == [0]


@pytest.mark.parametrize("wins", [[1, 2], [[0, 1]], [[0, -1], [1, 0]], [[0, np.nan], [1, 0]]])
def test_a_bad_table_is_refused(wins):
    with pytest.raises(ValueError, match="square table"):
        fit_ratings(wins)
