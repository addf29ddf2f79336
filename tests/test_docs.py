"""The manual's examples run, and its links lead somewhere. tests/adapters/test_rlgym_guide.py follows rlgym.md."""

import re
import runpy
import shlex

import gymnasium
import pytest

import carl_taichi
from carl_taichi.cli import main
from tests.support import ROOT

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("[mv]*/README.md")]


def examples_in(page):
    return re.findall(r"(?s)```py(?:thon)?\n(.*?)```", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [each for each in PAGES if examples_in(each) and each.stem not in ("rlgym", "insight")],
    ids=lambda page: page.stem,
)
def test_the_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("meshes", "viewer"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    source = "\n".join(examples_in(page)).replace("~/replays", "viewer/sample.npz")  # no replay of the game's is here
    (script := tmp_path / "page.py").write_text(source, encoding="utf-8")
    for value in runpy.run_path(str(script)).values():
        if isinstance(value, carl_taichi.Simulation | gymnasium.vector.VectorEnv):
            value.close()


@pytest.mark.slow
def test_the_commands_of_a_lineage_lead_from_1v1_to_a_2v2_bot(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for line in re.search(r"(?s)```sh\n(.*?)```", (ROOT / "docs/lineage.md").read_text("utf-8"))[1].splitlines():
        short = line.replace("--minutes 10", "--steps 1 --matches 16") + " --seconds 2" * ("eval" in line)
        assert main(shlex.split(short)[1:]) == 0, line
    assert "match: 2v2 soccar" in capsys.readouterr().out.partition("against runs/doubles")[2]


@pytest.mark.slow
def test_the_commands_lead_from_conceded_goals_to_a_drill(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "drill.py").write_text(*examples_in(page := ROOT / "docs/insight.md"), encoding="utf-8")
    assert main("train --out runs/first --steps 1 --matches 16".split()) == 0
    for line in re.findall(r"(?m)^carl-taichi (.*)", page.read_text("utf-8")):
        words = shlex.split(line.replace("--steps 1000000", "--steps 1 --matches 16"), comments=True)
        is_series = words[0] == "eval" and "--pack" not in words
        assert main(words + ["--games", "32", "--seconds", "10"] * is_series) == 0, line
    assert "conceded by runs/first to chase: 4 attempts" in capsys.readouterr().out


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
