"""Names that a terminal, a shell, a code page or a library does not take as they are."""

import io
import json
import os
import sys
from xml.etree import ElementTree

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from carl_taichi.cli import main
from carl_taichi.train.board import Board
from carl_taichi.util.log import log
from carl_taichi.util.text import shell_word

# Only Linux lets a name hold a byte that is not UTF-8.
ODD_NAME = "空中" + os.fsdecode(b"caf\xe9" * (sys.platform == "linux"))


@pytest.mark.parametrize(
    ("word", "for_cmd", "for_sh"),
    [
        (r".\runs\José", r".\runs\José", r"'.\runs\José'"),
        ("my run", '"my run"', "'my run'"),
        ("R&D", '"R&D"', "'R&D'"),
        ("0:1,5:2", '"0:1,5:2"', "0:1,5:2"),
    ],
)
def test_words_are_quoted_for_the_systems_shell(word, for_cmd, for_sh):
    assert (shell_word(word, "nt"), shell_word(word, "posix")) == (for_cmd, for_sh)


def test_no_error_note_or_result_steers_the_terminal(tmp_path, capsys):
    assert main(["plot", "a\x1b[2J"]) == 2
    log.warning("b\x9b2J")
    if os.name == "posix":
        assert main(["arena", "export", str(tmp_path / "c\x1b[2J.obj")]) == 0
    out, err = capsys.readouterr()
    assert (r"a\x1b[2J" in err, r"b\x9b2J" in err, r"c\x1b[2J" in out) == (True, True, os.name == "posix")


def test_output_in_a_code_page_spells_out_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True))
    assert main(["arena", "export", str(tmp_path / "é空.obj")]) == 0
    assert b"\xe9\\u7a7a.obj" in stream.buffer.getvalue()


@pytest.mark.filterwarnings("error::UserWarning")
def test_plot_takes_any_name_of_a_run_or_a_metric(tmp_path):
    (run := tmp_path / ODD_NAME).mkdir()
    (run / "progress.jsonl").write_text(json.dumps({"steps": 1, "seconds": 1, "reward/a\x01空": 0}) + "\n")
    assert main(["plot", str(run), "--out", str(tmp_path / "plot.svg")]) == 0
    assert ElementTree.parse(tmp_path / "plot.svg").getroot().tag.endswith("svg")


def test_tensorboard_reads_a_folder_of_any_name_and_forgets_what_a_resumed_run_did_not_keep(tmp_path):
    (run := tmp_path / ODD_NAME).mkdir()
    first = Board(run, 1)
    first.add(10, {"reward": 1.0})
    first.add(20, {"reward": 2.0})
    Board(run, 11).add(15, {"reward": 3.0})
    events = EventAccumulator(str(run.rename(tmp_path / "plain"))).Reload().Scalars("reward")
    assert [(event.step, event.value) for event in events] == [(10, 1), (15, 3)]


def test_a_failed_write_for_tensorboard_is_one_line(tmp_path, capsys):
    Board(tmp_path / "gone", 1).add(1, {"reward": 1.0})
    [line] = capsys.readouterr().err.splitlines()
    assert "cannot write" in line
    assert "tfevents" in line
