import json
import zipfile

import numpy as np
import pytest
import torch

from carl_taichi import Mutators, Simulation, Snapshot
from carl_taichi.state import snapshot
from tests.support import SAMPLES, controls, everything, play


@pytest.mark.parametrize("contacts", ["rocketsim", "persistent"])
def test_a_file_restores_every_bit(contacts, tmp_path, device):
    source = Simulation(6, 2, 1, mutators=Mutators(ball_radius=[60, 91, 200] * 2), contacts=contacts, device=device)
    play(source, 50, "random")
    source.snapshot().save(tmp_path / "état du match")
    target = Simulation(6, 2, 1, seed=9, contacts=contacts, device=device)
    target.restore(Snapshot.load(tmp_path / "état du match"))
    for held in play(source, 50):
        target.step(held, 8)
    assert torch.equal(everything(source), everything(target))
    assert [path.name for path in tmp_path.iterdir()] == ["état du match"]


def test_one_match_is_copied_to_many(device):
    sim = Simulation(6, device=device)
    play(sim, 30)
    before = everything(sim)
    sim.restore(sim.snapshot([4]), [0, 1, 5])
    assert torch.equal(everything(sim), before[[4, 4, 2, 3, 4, 4]])


@pytest.mark.parametrize("version", range(1, snapshot.VERSION + 1))
def test_every_version_still_opens(version):
    sim = Simulation(2, contacts="persistent", arena="soccar", physics="rocketsim")
    sim.restore(Snapshot.load(SAMPLES / f"snapshot-v{version}.npz"))
    state = sim.get_state()
    assert state.ball_position.tolist() == [[100, 200, 300], [-100, -200, 400]]
    assert state.car_boost.tolist() == [[10, 20], [30, 40]]
    assert (state.last_toucher.tolist(), state.car_wheel_contact.all()) == ([-1, -1], True)
    sim.step(controls(sim), 120)
    assert sim.get_state().ball_velocity[:, 2].tolist() == pytest.approx([-100, 100], abs=0.01)


def changed(path, **members):
    arrays = dict(np.load(SAMPLES / f"snapshot-v{snapshot.VERSION}.npz"))
    np.savez(path, **{name: value for name, value in (arrays | members).items() if value is not None})


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda path: path.write_bytes(b""), "cut short or damaged"),
        (lambda path: path.write_bytes((SAMPLES / "snapshot-v1.npz").read_bytes()[:5000]), "cut short or damaged"),
        (lambda path: np.savez(path, x=np.zeros(3)), "not a carl_taichi snapshot"),
        (
            lambda path: changed(
                path, header=np.frombuffer(json.dumps({"format": snapshot.FORMAT, "version": 99}).encode(), np.uint8)
            ),
            "version 99",
        ),
        (lambda path: changed(path, **{"car.boost": None}), "car.boost"),
        (lambda path: changed(path, **{"car.boost": np.zeros(5)}), "car.boost"),
        (lambda path: changed(path, **{"car.boost": np.array([{}, {}])}), "object"),
        (lambda path: changed(path, **{"kept.other": np.full((2, 16), 99, np.int32)}), "kept.other is out of range"),
        (lambda path: changed(path, **{"teams.blue_absent": np.full((2, 1), 2, np.int32)}), "blue_absent is out of"),
    ],
)
def test_bad_files(make, says, tmp_path):
    make(tmp_path / "bad.npz")
    with pytest.raises(ValueError, match=rf"bad\.npz.*{says}"):
        Snapshot.load(tmp_path / "bad.npz")


def test_a_file_that_would_unpack_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_UNPACKED_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "large.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.npy", bytes(2000))
    with pytest.raises(ValueError, match="limit"):
        Snapshot.load(tmp_path / "large.npz")
