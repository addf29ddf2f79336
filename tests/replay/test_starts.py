import os
import shutil

import numpy as np
import pytest
import subtr_actor

from carl_taichi.replay.starts import StartFrames
from tests.replay.made_up import Replay, parse


@pytest.fixture(autouse=True)
def parsed(monkeypatch, tmp_path):
    """What the parser was given."""
    contents = []
    monkeypatch.setattr(subtr_actor, "parse_replay", lambda content: contents.append(content) or parse(content))
    monkeypatch.setenv("CARL_TAICHI_CACHE", str(tmp_path / "cache"))
    return contents


def frame_numbers(table):
    return (table["ball_position"][:, 0] / 20).round().astype(int).tolist()


def test_each_size_of_teams_gets_the_frames_in_which_it_fits(tmp_path):
    replay = Replay(190).duel()
    replay.car(replay.player("Leaves", 1), (500, 0), 0, 60)
    substitute = replay.player("Replaces", 1, first=120)
    wreck = replay.car(substitute, (700, 0), 120, 160)
    replay.send(wreck, 140, "TAGame.Car_TA:ReplicatedDemolish", {"attacker": replay.cars[0], "victim": wreck})
    replay.car(substitute, (900, 0), 170)
    frames = StartFrames(replay.save(tmp_path / "a.replay"))
    assert frame_numbers(frames.table(1, 1)) == [*range(60, 120)]
    table = frames.table(1, 2)
    assert sorted(frame_numbers(table)) == [*range(60), *range(120, 140), *range(170, 190)]
    third_car = dict(zip(frame_numbers(table), table["car_position"][:, 2, 0].tolist(), strict=True))
    assert [third_car[frame] for frame in (59, 120, 170)] == [500, 700, 900]
    assert (table["car_forward"][0, 0].tolist(), table["car_up"][0, 0].tolist()) == ([1, 0, 0], [0, 0, 1])
    with pytest.raises(ValueError, match="needs frames of 2v2, and its files hold only 1v1 and 1v2"):
        frames.table(2, 2)


def test_frames_out_of_play_are_left_out(tmp_path):
    """After a goal, in a countdown, while the ball is not sent, and while a car is outside the arena."""
    replay = Replay(100, None, Team0Score=1).duel()
    replay.new_ball(0, 30)
    replay.send(replay.teams[0], 20, "Engine.TeamInfo:Score", 1)
    replay.place(replay.spawn("Archetypes.Ball.Ball_Default", 30, 40), 30, (0, 0, 93))
    replay.new_ball(40, 60)
    replay.new_ball(70, 100)
    replay.place(replay.cars[0], 90, (5000, 0, 17))
    table = StartFrames(replay.save(tmp_path / "a.replay")).table(1, 1)
    assert frame_numbers(table) == [*range(20), *range(40, 60), *range(70, 90)]


def test_another_mode_is_never_passed_off_as_soccar(tmp_path):
    with pytest.warns(UserWarning, match="rumble"):
        frames = StartFrames(Replay(9, rules="Items").duel().save(tmp_path / "a.replay"))
    with pytest.raises(ValueError, match="hold only 1v1 rumble"):
        frames.table(1, 1)
    soccar = StartFrames(Replay(9).duel().save(tmp_path / "b.replay"))
    assert frame_numbers(soccar.table(1, 1, "heatseeker")) == [*range(9)]
    with pytest.raises(ValueError, match="needs frames of 1v1 hoops"):
        soccar.table(1, 1, "hoops")


def test_a_folder_skips_and_names_its_bad_files_and_says_each_caveat_once(tmp_path):
    folder = tmp_path / "Démos [2024]"
    (folder / "older").mkdir(parents=True)
    for name, count in (("A.REPLAY", 4), ("older/b.replay", 6)):
        replay = Replay(count)
        replay.car(replay.player("A", 0, body=9002), (0, 900))
        replay.save(folder / name)
    (folder / "broken.replay").write_bytes((folder / "A.REPLAY").read_bytes()[:200])
    for name in ("._A.replay", "notes.txt"):
        (folder / name).write_text("no replay")
    with pytest.warns(UserWarning, match="broken|9002") as said:
        frames = StartFrames(folder, stride=2)
    assert [str(each.message).replace(f"{folder}/", "") for each in said] == [
        "skipped a file: cannot open broken.replay: the replay is cut short",
        "A.REPLAY, older/b.replay: car body 9002 is unknown, so the octane hitbox was assumed",
    ]
    assert (frame_numbers(frames.table(1, 0)), list(frames.skipped)) == ([0, 2, 0, 2, 4], [folder / "broken.replay"])
    with pytest.raises(ValueError, match=r"broken\.replay.*cut short"):
        StartFrames(folder / "broken.replay")


def test_the_cache_drops_what_was_used_longest_ago_and_nothing_of_the_users(tmp_path, parsed, monkeypatch):
    (folder := tmp_path / "mine").mkdir()
    (folder / "notes.npz").write_bytes(bytes(1 << 20))
    files = [Replay(frames).duel().save(tmp_path / f"{frames}.replay") for frames in (3, 4, 5)]
    StartFrames(files[:2], cache=folder)
    for entry in folder.iterdir():
        os.utime(entry, (0, 0))
    size = sum(entry.stat().st_size for entry in folder.iterdir()) - (1 << 20)
    monkeypatch.setattr("carl_taichi.replay.start_cache.MAX_CACHE_BYTES", 1.2 * size)
    for _ in range(2):
        StartFrames([files[0], files[2]], cache=folder)
    assert (len(parsed), len(list(folder.iterdir())), (folder / "notes.npz").exists()) == (3, 3, True)


def test_the_cache_follows_a_file_s_content_and_survives_damage(tmp_path, parsed):
    first = StartFrames(Replay(4).duel().save(tmp_path / "a.replay")).table(1, 1)
    again = StartFrames(shutil.copy(tmp_path / "a.replay", tmp_path / "moved.replay")).table(1, 1)
    assert len(parsed) == 1
    assert first.keys() == again.keys()
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert frame_numbers(StartFrames(Replay(3).duel().save(tmp_path / "a.replay")).table(1, 1)) == [0, 1, 2]
    for entry in (tmp_path / "cache" / "replays").iterdir():
        entry.write_bytes(entry.read_bytes()[:300])
    for cache in (True, False, tmp_path / "moved.replay" / "not a folder"):
        assert frame_numbers(StartFrames(tmp_path / "a.replay", cache=cache).table(1, 1)) == [0, 1, 2]
    assert len(parsed) == 5


def test_the_progress_bar_counts_the_files(tmp_path, monkeypatch):
    counted = []

    def bar(files, *_, disable, **__):
        counted.extend([] if disable else [len(files)])
        return files

    monkeypatch.setattr("carl_taichi.replay.starts.tqdm", bar)
    for name in "abc":
        Replay(2).duel().save(tmp_path / f"{name}.replay")
    StartFrames(tmp_path), StartFrames(tmp_path, progress=False)
    assert counted == [3]
