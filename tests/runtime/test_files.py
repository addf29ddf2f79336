import contextlib
import os

import pytest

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
