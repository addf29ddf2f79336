import os
import shutil
import subprocess
import sys

import pytest

from carl_taichi.bench import agreement
from tests.cuda import stand_in_driver
from tests.support import ROOT


def need(present, what):
    """Skips on a user's machine, and fails in CI, where the check must not lapse unseen."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def driver_folder(tmp_path_factory):
    need(sys.platform == "linux" and shutil.which("cc"), "Linux and a C compiler")
    stand_in_driver.build(folder := tmp_path_factory.mktemp("driver"))
    return folder


@pytest.fixture
def python_on_stand_in(driver_folder):
    """Runs Python in a process that finds the stand-in where it looks for NVIDIA's driver."""

    def run(*arguments, folder=driver_folder, **variables):
        environment = os.environ | {"LD_LIBRARY_PATH": str(folder)} | variables
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=1800)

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
