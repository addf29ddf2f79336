"""What several test modules share."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from carl_taichi.cli import main
from carl_taichi.constants.actions import CONTROLS
from carl_taichi.play.scripted import DRIVERS

ROOT = Path(__file__).parent.parent
REAL_GPU = (pytest.mark.cuda, pytest.mark.real_gpu)
SAMPLES = ROOT / "tests" / "samples"


def controls(sim, **held):
    """The same controls for every car."""
    values = torch.zeros(sim.n_sim, sim.n_cars, len(CONTROLS), device=sim.device)
    for name, value in held.items():
        values[..., CONTROLS.index(name)] = value
    return values


def idle(env):
    return torch.zeros(env.action_space.shape, device=env.device)


def nothing(context):
    """A torch reward of zero."""
    return torch.zeros(context.actions.shape[:2])


def shoot(env, match):
    """Blue scores in the next step."""
    env.simulation.set_state([match], ball_position=[[0, 5200, 300]], ball_velocity=[[0, 3000, 0]])


def result_of(capsys, *arguments, status=0):
    """Of a `carl-taichi` command."""
    assert main([*map(str, arguments), "--json"]) == status
    return json.loads(capsys.readouterr().out)


def shell_words(line):
    """As the system's shell would split it."""
    return shlex.split(line) if os.name == "posix" else [word.strip('"') for word in shlex.split(line, posix=False)]


def play(sim, steps, driver="chase", seed=0):
    """Gives the controls that were used."""
    generator, used = torch.Generator(sim.device).manual_seed(seed), []
    for _ in range(steps):
        used.append(DRIVERS[driver](sim.get_state(), generator))
        sim.step(used[-1], 8)
    return used


def everything(sim, indices=None):
    """Every stored bit, hidden state included."""
    flat = sim.snapshot(indices)._flat
    return torch.cat([flat.ints, flat.reals.view(torch.int32)], dim=1).cpu()


def run_python(code, *arguments, env=None):
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=ROOT,
        env=env,
        timeout=900,
        check=False,
    )


def json_from(code, *arguments):
    result = run_python(code, *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])
