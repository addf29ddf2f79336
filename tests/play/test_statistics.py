"""Each statistic, on a scripted situation whose value is known."""

import numpy as np
import pytest
import torch

from carl_taichi import Simulation
from carl_taichi.constants.actions import CONTROLS
from carl_taichi.play.agents import scripted
from carl_taichi.play.matches import Matches
from carl_taichi.play.statistics import STATISTICS, SeriesStatistics, counts_in, statistics_of
from carl_taichi.play.tally import COUNTS
from tests.replay.made_up import Replay, parse
from tests.replay.staged import staged, staged_frames
from tests.support import result_of

REST, AWAY = 93.15, [3000, 0, 17]
AHEAD, BACK = [0, 1, 0], [0, -1, 0]


@pytest.fixture
def play(device):
    """Plays one situation as it is, and turned about with the teams swapped. Gives both sides' statistics.

    `script` gives the first car's controls by the tick. Counts are given for the whole time, and not a minute.
    """

    def play(seconds, ball, cars, script=lambda tick: {}, ball_velocity=(0, 0, 0), **by_car):
        size = len(cars) // 2
        by_car = {"position": cars, "forward": [AHEAD] * size + [BACK] * size, "up": [[0, 0, 1]] * len(cars)} | by_car
        values = {"ball_position": ball, "ball_velocity": ball_velocity} | {f"car_{k}": v for k, v in by_car.items()}
        start = {}
        for name, value in values.items():
            turned = value = torch.tensor(value, dtype=torch.float32)
            if value.shape[-1] == 3:
                turned = value * torch.tensor([-1, -1, 1])
            start[name] = torch.stack([value, turned.roll(size, 0) if name.startswith("car") else turned])

        def driver(state, generator):
            controls = torch.zeros(2, len(cars), 8)
            for name, value in script(matches.tick).items():
                controls[[0, 1], [0, size], CONTROLS.index(name)] = value
            return controls

        with Simulation(2, size, size, device=device) as sim:
            sim.set_state(**start)
            matches, statistics = Matches(sim, [scripted("script", driver)]), SeriesStatistics()
            statistics.begin(matches, torch.tensor([0, 1]))
            for step in matches.play(seconds):
                statistics.see(step)
            sides = statistics.by_side()
        per_minute = [name for name in STATISTICS if name.endswith("_per_minute")]
        return [
            side | {name[:-11]: side[name] and round(side[name] * matches.tick / 7200, 3) for name in per_minute}
            for side in sides
        ]

    return play


def of(side, names):
    return [side[name] for name in names.split()]


def full_throttle(tick):
    return {"throttle": 1}


STRIKE = {"velocity": [[0, 1400, 0], [0, 0, 0]], "script": lambda tick: {"throttle": 1 if tick < 30 else -1}}


def test_a_shot_into_an_open_net_is_one_shot_and_one_goal(play):
    player, against = play(3, [0, 3000, REST], [[0, 2700, 17], AWAY], **STRIKE)
    assert of(player, "shots goals saves own_goals possession") == [1, 1, 0, 0, 1]
    assert of(against, "shots goals saves own_goals possession") == [0, 0, 0, 0, 0]
    assert player["kickoff_win_rate"] is None


@pytest.mark.parametrize(("ball", "seconds"), [([2000, 3000], 3), ([0, -2500], 2)], ids=["wide", "from afar"])
def test_a_ball_that_goes_wide_or_has_not_come_near_is_no_shot(play, ball, seconds):
    player, _ = play(seconds, [*ball, REST], [[ball[0], ball[1] - 300, 17], AWAY], **STRIKE)
    assert of(player, "shots goals possession") == [0, 0, 1]


def test_a_ball_over_the_bar_is_no_shot(play):
    player, _ = play(1, [0, 3500, 1200], [[0, 3300, 1150], AWAY], velocity=[[0, 2000, 300], [0, 0, 0]])
    assert of(player, "shots aerial_touches") == [0, 1]


def test_a_keeper_who_stops_a_shot_has_a_save_and_the_ball(play):
    cars, velocity = [[0, 2700, 17], [0, 3900, 110]], [[0, 1400, 0], [0, -1400, 200]]
    player, against = play(1.6, [0, 3000, REST], cars, STRIKE["script"], velocity=velocity)
    assert of(player, "shots goals saves") + of(against, "shots saves") == [1, 0, 0, 0, 1]
    assert player["possession"] + against["possession"] == pytest.approx(1)
    assert 0 < player["possession"] < 0.3


def test_driving_the_ball_into_ones_own_net_is_an_own_goal(play):
    cars, velocity = [[0, -3700, 17], AWAY], [[0, -1400, 0], [0, 0, 0]]
    player, against = play(2, [0, -4000, REST], cars, velocity=velocity, forward=[BACK, BACK])
    assert of(player, "own_goals saves") + of(against, "goals shots own_goals") == [1, 0, 1, 0, 0]


def test_a_failed_save_is_neither_a_save_nor_an_own_goal(play):
    cars = [[0, 3900, 17], [135, 5050, 370]]
    player, against = play(2, [0, 4200, REST], cars, **STRIKE | {"velocity": [[0, 900, 0], [0, 0, 0]]})
    assert against["possession"] > 0
    assert of(player, "shots goals") + of(against, "saves own_goals") == [1, 1, 0, 0]


def test_a_kickoff_goes_to_the_side_that_sends_the_ball_away(play):
    player, against = play(5, [0, 0, REST], [[40, -800, 17], AWAY], full_throttle)
    assert (player["kickoff_win_rate"], against["kickoff_win_rate"], player["aerial_touches"]) == (1, 0, 0)


def test_a_dodge_is_a_flip_and_a_double_jump_is_not(play):
    def script(tick):
        return {"jump": tick in (8, 32, 304, 328), "pitch": -1 * (tick == 328)}

    player, against = play(4, [0, 3000, REST], [[0, -2000, 17], AWAY], script)
    assert (player["flips"], against["flips"]) == (1, 0)


def test_landing_the_wheels_on_the_ball_is_a_flip_reset(play):
    falling = {"velocity": [[0, 0, -200], [0, 0, 0]], "has_jumped": [1, 0], "has_flipped": [1, 0]}
    player, against = play(0.6, [0, 500, 1200], [[0, 500, 1340], AWAY], **falling)
    assert (player["flip_resets"], against["flip_resets"]) == (1, 0)


def test_a_demolition_counts_for_the_attacker_and_a_respawn_collects_no_boost(play):
    cars, fast = [[500, -1500, 17], [500, -700, 17]], [[0, 2300, 0], [0, 0, 0]]
    player, against = play(4, [3000, 0, REST], cars, lambda tick: {"boost": tick < 60}, velocity=fast, boost=[100, 0])
    assert of(player, "demolitions") + of(against, "demolitions boost_collected") == [1, 0, 0]


def test_boost_is_held_collected_and_empty(play):
    cars = [[-3584, 0, 17], [2500, 0, 17]]  # the first is on a big pad, and takes it in its first step
    player, against = play(2, [0, 3000, REST], cars, boost=[40, 0])
    assert of(player, "mean_boost empty_boost_share") + of(against, "mean_boost empty_boost_share") == pytest.approx(
        [100, 0, 0, 1]
    )
    rolling = {"velocity": [[0, 1000, 0], [0, 0, 0]], "boost": [40, 0]}
    player, against = play(1, [0, 3000, REST], [[-3584, -600, 17], cars[1]], **rolling)
    assert (player["boost_collected"], against["boost_collected"]) == (60, 0)


def test_speed_and_the_thirds_are_each_sides_own(play):
    cars = [[2500, -2856.7, 17], [-2500, -3000, 17]]  # the first is half a second from the middle third
    player, against = play(1, [0, 3000, REST], cars, full_throttle, velocity=[[0, 2300, 0], [0, 0, 0]])
    assert (player["mean_speed"], against["mean_speed"]) == pytest.approx((2300, 0), abs=10)
    thirds = "defensive_third_share middle_third_share attacking_third_share"
    assert of(player, thirds) + of(against, thirds) == pytest.approx([7 / 15, 8 / 15, 0, 0, 0, 1])
    assert player["double_commits"] is None


@pytest.mark.parametrize(("behind", "speed", "commits"), [(350, 1000, 1), (1500, 1000, 0), (350, -500, 0)])
def test_a_mate_who_closes_in_on_a_touch_makes_a_double_commit(play, behind, speed, commits):
    cars = [[0, 750, 17], [250, 1000 - behind, 17], AWAY, [-3000, 0, 17]]
    player, against = play(1, [0, 1000, REST], cars, velocity=[[0, 1000, 0], [0, speed, 0], [0, 0, 0], [0, 0, 0]])
    assert (player["double_commits"], against["double_commits"], player["possession"]) == (commits, 0, 1)


def test_the_error_is_that_of_the_mean_over_the_games():
    sums = torch.zeros(len(COUNTS), 4, dtype=torch.float64)
    sums[COUNTS.index("seconds")], sums[COUNTS.index("shots")] = 30, torch.tensor([0, 1, 2, 5])
    result = statistics_of(sums, STATISTICS)
    assert of(result, "shots_per_minute shots_per_minute_error") == pytest.approx(
        [4, np.std([0, 2, 4, 10], ddof=1) / 2]
    )
    assert of(result, "possession possession_error") == [None, None]


def test_a_broken_state_adds_nothing(device):
    with Simulation(2, device=device) as sim:
        matches, statistics = Matches(sim, [scripted("still", lambda *_: torch.zeros(2, 2, 8))]), SeriesStatistics()
        statistics.begin(matches, torch.tensor([0, 1]))
        (step := matches.step()).state.flat.reals[0] = torch.nan
        statistics.see(step)
    assert statistics.by_side()[0]["mean_boost"] == pytest.approx(100 / 3)


def test_a_recording_is_counted_without_what_follows_a_goal():
    frames = staged_frames(60)
    frames["ball_position"][:30, 1] = 3000
    frames["ball_velocity"][5:10, 1] = frames["ball_velocity"][25:, 1] = 2000  # saved, and then scored
    frames["event_touch"][[5, 10, 25], [0, 1, 0]] = frames["event_demolition"][[3, 35], 1] = True
    frames["goal"][29] = frames["cut"][40] = 1
    assert counts_in(staged(frames)) == {"goals": [1, 0], "shots": [2, 0], "saves": [0, 1], "demolitions": [0, 1]}


def test_stats_shows_a_replays_counts_beside_its_headers(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pytest.importorskip("subtr_actor"), "parse_replay", parse)
    players = [{"Team": 1, "Shots": 3, "Saves": 1}, {"Team": 1, "Shots": 2, "Saves": 0}, {"Team": 0, "Saves": 4}]
    (file,) = result_of(capsys, "stats", Replay(PlayerStats=players).duel().save(tmp_path / "a.replay"))["files"]
    assert (file["goals"], file["header"]) == ([0, 0], {"goals": [0, 0], "shots": [0, 5], "saves": [4, 1]})
