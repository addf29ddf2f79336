"""Follows docs/rlgym.md as a reader would: saves its files, and types its commands."""

import importlib.util
import os
import re
import runpy
import shlex

import pytest
import torch

from carl_taichi.cli import main
from carl_taichi.train import load_policy
from tests.support import ROOT

if not (os.environ.get("CI") or importlib.util.find_spec("rlgym.rocket_league")):
    pytest.skip("pip install --no-deps rlgym-rocket-league", allow_module_level=True)


@pytest.mark.slow
def test_the_guide_leads_from_an_rlgym_project_to_a_bot_folder(tmp_path, monkeypatch):
    from carl_taichi.export.runner.brain import session

    guide = (ROOT / "docs" / "rlgym.md").read_text()
    for text, name in re.findall(r"(?s)```py\n(# (\w+\.py)\n.*?)```", guide):
        (tmp_path / name).write_text(text)
    commands = [shlex.split(line) for block in re.findall(r"(?s)```sh\n(.*?)```", guide) for line in block.splitlines()]
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for program, *arguments in commands:
        if program == "python":
            runpy.run_path(*arguments, run_name="__main__")
        else:
            assert (program, main(arguments)) == ("carl-taichi", 0)
    assert (tmp_path / "my_bot" / "bot.toml").is_file()
    observations = torch.randn(64, 92, generator=torch.Generator().manual_seed(0))
    actions = session(tmp_path / "my_bot" / "policy.onnx").run(["actions"], {"observation": observations.numpy()})[0]
    assert actions.tolist() == load_policy(tmp_path / "runs" / "mine").act(observations).tolist()
    assert len(set(actions.tolist())) > 1
