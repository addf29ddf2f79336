"""Follows docs/rlgym.md as a reader would: saves its files, and types its commands."""

import importlib.util
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

from tests.support import ROOT

if not (os.environ.get("CI") or importlib.util.find_spec("rlgym.rocket_league")):
    pytest.skip("pip install --no-deps rlgym-rocket-league", allow_module_level=True)

PROGRAMS = {"python": [sys.executable], "carl-taichi": [sys.executable, "-m", "carl_taichi"]}


@pytest.mark.slow
def test_the_guide_leads_from_an_rlgym_project_to_a_bot_folder(tmp_path):
    from carl_taichi.export.runner.brain import session

    guide = (ROOT / "docs" / "rlgym.md").read_text()
    for text, name in re.findall(r"(?s)```py\n(# (\w+\.py)\n.*?)```", guide):
        (tmp_path / name).write_text(text)
    commands = [shlex.split(line) for block in re.findall(r"(?s)```sh\n(.*?)```", guide) for line in block.splitlines()]
    for program, *arguments in commands:
        done = subprocess.run(
            [*PROGRAMS[program], *arguments], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "my_bot" / "bot.toml").is_file()
    actions = session(tmp_path / "my_bot" / "policy.onnx").run(None, {"observation": np.zeros((2, 92), np.float32)})[0]
    assert set(actions.ravel()) <= set(range(90))
