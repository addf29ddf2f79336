import os
import shutil
import subprocess
import sys

import pytest

from carl_taichi.bench import agreement
from tests.cuda import emulator
from tests.support import ROOT


def need(present, what):
    """Skips on a user's machine, and fails in CI, where the check must not lapse unseen."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture
def python_on_emulator():
    """Runs Python on the emulated GPU, with the emulator's `settings` and any other `variables`."""
    need(sys.platform == "linux" and shutil.which("g++"), "Linux and g++")

    def run(*arguments, variables=None, **settings):
        command, environment = [sys.executable, *map(str, arguments)], emulator.environment(**settings)
        return subprocess.run(
            command, env=environment | (variables or {}), cwd=ROOT, capture_output=True, text=True, timeout=1800
        )

    return run


@pytest.fixture(scope="session")
def ptxas():
    """NVIDIA's assembler, from its wheel."""
    found = [path for folder in sys.path if (path := shutil.which("ptxas", path=f"{folder}/nvidia/cuda_nvcc/bin"))]
    need(found, "ptxas: pip install nvidia-cuda-nvcc-cu12")
    return found[0]


@pytest.fixture(scope="session")
def cpu_play(tmp_path_factory):
    agreement.record_on_cpu(folder := tmp_path_factory.mktemp("cpu"))
    return folder
