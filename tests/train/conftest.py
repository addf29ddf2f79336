import pytest

from carl_taichi.train import series


@pytest.fixture(autouse=True)
def short_recordings(monkeypatch):
    monkeypatch.setattr(series, "RECORDED_STEPS", 5)
