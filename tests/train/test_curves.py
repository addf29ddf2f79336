import json

import pytest
from PIL import Image

from carl_taichi.cli import main
from carl_taichi.train.curves import read_curves
from tests.support import result_of

ENTRIES = [
    {"steps": 100, "seconds": 30, "ppo/kl": 0.5, "reward/$x^{$": 1},
    {"steps": 200, "seconds": 60, "ppo/kl": 0.25, "league/rating": float("nan"), "note": "text"},
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "_my $run^{$").mkdir()
    lines = [*map(json.dumps, ENTRIES), "", '{"steps": 3']  # as a killed run leaves it
    (folder / "progress.jsonl").write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    return folder


def test_a_log_is_read_by_steps_or_minutes(run, capsys):
    assert read_curves(run / "progress.jsonl", "steps")["ppo/kl"] == [(100, 0.5), (200, 0.25)]
    assert read_curves(run / "progress.jsonl", "minutes")["reward/$x^{$"] == [(0.5, 1)]
    assert "1 unreadable lines, from 4" in capsys.readouterr().err


def test_each_run_is_drawn_in_a_colour_of_its_own(run, capsys):
    assert result_of(capsys, "plot", run) == {
        "file": str(run / "progress.png"),
        "figures": ["league/rating", "reward/$x^{$", "ppo/kl"],
    }
    (run.parent / "other.jsonl").write_text(json.dumps({"steps": 150, "seconds": 1, "ppo/kl": 0.4}))
    assert result_of(capsys, "plot", run.name, "other.jsonl", "--only", "kl")["figures"] == ["ppo/kl"]
    picture = Image.open("progress.png").convert("RGB")
    below_the_legend = picture.crop((0, 60, *picture.size))
    assert {(31, 119, 180), (255, 127, 14)} <= {colour for _, colour in below_the_legend.getcolors(1 << 16)}


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["."], "holds no progress.jsonl"),
        (["nowhere"], "no such run"),
        ([__file__], "holds no entries"),
        (["--only", "goals"], "they are league/rating"),
        (["--out", "chart.gif"], "--out must end in"),
    ],
)
def test_a_mistake_is_named(arguments, says, run, capsys):
    assert main(["plot", str(run), *arguments]) == 2
    assert says in capsys.readouterr().err
