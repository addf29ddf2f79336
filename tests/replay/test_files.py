import io
import json
import pickle
import zipfile

import numpy as np
import pytest

from carl_taichi.meshes.arena import load_arena
from carl_taichi.replay import load_recording
from carl_taichi.util import archive
from tests.replay.staged import SAMPLE, staged, staged_frames
from tests.support import SAMPLES


def rewritten(tmp_path, header=None, **changes):
    """The sample, with some arrays replaced, or left out where the change is None."""
    arrays = dict(np.load(SAMPLE))
    if header:
        arrays["header"] = np.frombuffer(json.dumps(header(json.loads(arrays["header"].tobytes()))).encode(), np.uint8)
    np.savez(tmp_path / "changed.npz", **{name: each for name, each in (arrays | changes).items() if each is not None})
    return tmp_path / "changed.npz"


def with_settings(**settings):
    return lambda header: header | {"settings": header["settings"] | settings}


def test_the_sample_of_format_1_still_reads():
    recording = load_recording(SAMPLE)
    assert (recording.settings["n_blue"], recording.settings["n_orange"]) == (3, 3)
    assert recording.settings["car_bodies"][:3] == ["octane", "dominus", "merc"]
    assert list(recording.matches) == [50, 1]
    frames = recording.matches[50]
    (scored,) = np.flatnonzero(frames["goal"])
    assert frames["time"][scored] == pytest.approx(11.4667, abs=1e-4)
    assert frames["ball_position"][scored, 1] > 5215
    assert frames["reward"][scored].tolist() == [1, 1, 1, -1, -1, -1]
    assert np.flatnonzero(frames["cut"]).tolist() == [0, scored + 1]


def test_a_recording_comes_back_as_it_was_saved_whatever_its_name(tmp_path):
    original = load_recording(SAMPLE)
    original.save(path := tmp_path / "new folder" / "100% {x} é.bin")
    copy = load_recording(path)
    assert (copy.settings, copy.arena, list(copy.matches)) == (original.settings, original.arena, [50, 1])
    np.testing.assert_equal(copy.matches, original.matches)


def test_further_settings_and_arrays_need_no_new_version(tmp_path):
    path = rewritten(tmp_path, with_settings(weather={"rain": 1}), car_horn=np.zeros(3))
    assert load_recording(path).settings["weather"] == {"rain": 1}


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch):
    staged(staged_frames(3)).save(path := tmp_path / "match.npz")

    def fill_the_disk(file, **arrays):
        file.write(b"PK half")
        raise OSError("no space left")

    monkeypatch.setattr(np, "savez_compressed", fill_the_disk)
    with pytest.raises(OSError, match="no space left"):
        staged(staged_frames(9)).save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert len(load_recording(path).matches[0]["time"]) == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": lambda header: header | {"version": 3}}, "version 3.*Upgrade"),
        ({"header": lambda header: [header]}, "not a carl_taichi recording"),
        ({"header": with_settings(n_blue=2)}, "car_bodies must be a list of 5"),
        ({"header": with_settings(n_blue="3")}, "n_blue must be an integer"),
        ({"header": with_settings(car_bodies=["bus"] * 6)}, "car_bodies must be one of"),
        ({"header": with_settings(player_names=list(range(6)))}, "player_names"),
        ({"car_boost": None}, "car_boost is missing"),
        ({"ball_position": np.zeros((5, 3))}, "ball_position must have shape"),
        ({"match_lengths": np.array([544, 0])}, "at least one frame"),
        ({"match_indices": np.array([1, 1])}, "appear once"),
        ({"time": -np.arange(544.0)}, "never go back"),
        ({"time": np.full(544, np.nan)}, "must be finite"),
        ({"goal": np.zeros(544)}, "goal must be int8"),
        ({"arena_part_sizes": np.zeros((4, 2), int)}, "must be positive"),
        ({"header": lambda header: header | {"arena": {"big_pads": "all"}}}, "big_pads must be"),
    ],
)
def test_an_inconsistent_recording_is_refused_with_its_fault(tmp_path, changes, message):
    with pytest.raises(ValueError, match=f"changed.npz: .*{message}"):
        load_recording(rewritten(tmp_path, **changes))


def test_damage_anywhere_is_refused_or_harmless(tmp_path):
    original = staged(staged_frames(4))
    original.save(path := tmp_path / "match.npz")
    whole, draws, refused = path.read_bytes(), np.random.default_rng(0), 0
    for place in [*draws.integers(0, len(whole), 60), *range(len(whole) - 400, len(whole), 3)]:
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            try:
                np.testing.assert_equal(load_recording(path).matches, original.matches)
            except ValueError:
                refused += 1
    assert refused > 250


def test_a_pickle_is_never_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(pickle, "load", lambda *arguments, **options: pytest.fail("unpickled"))
    with pytest.raises(ValueError, match="holds object, not numbers"):
        load_recording(rewritten(tmp_path, extra=np.array([{}], object)))


def test_a_file_that_would_unpack_too_far_is_refused_unread(tmp_path, monkeypatch):
    with zipfile.ZipFile(path := tmp_path / "huge.npz", "w") as file:
        file.writestr("time.npy", b"")
        file.getinfo("time.npy").file_size = 3 << 30
    monkeypatch.setattr(archive, "_read_array", lambda *arguments: pytest.fail("read"))
    with pytest.raises(ValueError, match=r"unpack to 3\.0 GiB, and the limit is 2 GiB"):
        load_recording(path)


def test_an_array_that_claims_more_than_it_holds_allocates_nothing(tmp_path):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(claim, {"descr": "<f8", "fortran_order": False, "shape": (10**14,)})
    with zipfile.ZipFile(path := tmp_path / "liar.npz", "w") as file:
        file.writestr("time.npy", claim.getvalue())
    with pytest.raises(ValueError, match="damaged"):
        load_recording(path)


def test_version_2_names_the_games_arena_and_holds_no_triangles():
    assert "arena_vertices" not in np.load(SAMPLES / "recording-v2.npz")
    recording = load_recording(SAMPLES / "recording-v2.npz")
    assert (recording.arena, recording.settings["physics"]) == (load_arena(None), "game")
    assert recording.matches[0]["ball_position"].tolist() == [[100, 200, 300]]


def test_version_1_still_opens():
    recording = load_recording(SAMPLES / "recording-v1.npz")
    frames = recording.matches[0]
    assert (recording.settings["n_blue"], recording.arena.layout.goal_line, list(recording.matches)) == (
        2,
        3600,
        [0, 1],
    )
    assert frames["cut"].tolist() == [True, False, False, False, True, False]
    assert (frames["ball_position"][0].tolist(), frames["car_boost"][0].tolist()) == ([100, 200, 300], [10, 20, 30])
    assert frames["event_jump"][:, 0].nonzero()[0].tolist() == [1, 5]
