import contextlib
import os
from pathlib import Path

import pytest

from carl_taichi.train import TrainConfig, train
from carl_taichi.util import files


@pytest.mark.parametrize("refusals", [2, 99])
def test_a_file_that_another_program_has_open_is_replaced_once_it_is_free(refusals, tmp_path, monkeypatch):
    """Windows refuses meanwhile. If it never stops, the old file stands."""
    replace, attempts = os.replace, []

    def replace_as_on_windows(source, target):
        attempts.append(target)
        if len(attempts) <= refusals:
            raise PermissionError(13, "in use by another process")
        replace(source, target)

    (path := tmp_path / "file").write_bytes(b"old")
    monkeypatch.setattr(os, "replace", replace_as_on_windows)
    monkeypatch.setattr(files.time, "sleep", lambda seconds: None)
    with contextlib.nullcontext() if refusals == 2 else pytest.raises(PermissionError), files.replacing(path) as file:
        file.write(b"new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"new" if refusals == 2 else b"old"]


def test_an_old_checkpoint_that_another_program_has_open_goes_at_the_next_save(tmp_path, monkeypatch):
    unlink, held, seen = Path.unlink, [], []

    def unlink_as_on_windows(path, **options):
        if path.suffix == ".pt" and path.exists() and not held:
            held.append(path)
            raise PermissionError(13, "in use by another process")
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", unlink_as_on_windows)
    small = {"matches": 4, "rollout": 4, "minibatches": 1, "width": 8, "depth": 1, "past_opponents": 0, "threads": 1}
    watch = [lambda _: seen.extend(path.exists() for path in held)]
    train(TrainConfig(**small, save_seconds=1e-9, callbacks=watch), tmp_path, steps=32 * 9)
    assert seen[:2] == [True, False]
