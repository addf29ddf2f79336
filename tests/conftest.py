"""Tests that take `device` run on the CPU and, under the `cuda` marker, on a GPU.

Taichi has one back end in a process, so `pytest` runs the CPU half and `pytest -m cuda` the other.
"""

import os

import pytest
import torch

import carl_taichi
from carl_taichi.state.tensors import cuda_obstacle
from tests.cuda.emulator import is_running as is_emulated

MOST_WORKERS = 4  # each takes up to 3 GB


def on_cuda(config):
    return config.getoption("markexpr").split()[:1] == ["cuda"]


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    """The whole CPU suite runs on several processes, unless -n or -s is given."""
    option = config.option
    is_whole = not (
        option.file_or_dir or option.keyword or on_cuda(config) or option.markexpr in ("vulkan", "emulator")
    )
    is_undecided = getattr(option, "numprocesses", 0) is None and not hasattr(config, "workerinput")
    if is_whole and is_undecided and option.capture != "no":
        option.numprocesses, option.maxprocesses, option.dist = "auto", MOST_WORKERS, "worksteal"
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # or torch's idle threads spin on the others' cores


def pytest_collection_modifyitems(config, items):
    reason = cuda_obstacle() or (None if on_cuda(config) else "run these in their own process: pytest -m cuda")
    for item in items:
        if item.get_closest_marker("vulkan") and config.getoption("markexpr").strip() != "vulkan":
            item.add_marker(pytest.mark.skip(reason="it compiles for two minutes: pytest -m vulkan"))
        if item.get_closest_marker("real_gpu") and not torch.backends.cuda.is_built():
            item.add_marker(pytest.mark.skip(reason="needs a real GPU"))
        if item.get_closest_marker("too_slow_to_emulate") and item.get_closest_marker("cuda") and is_emulated():
            item.add_marker(pytest.mark.skip(reason="too slow on the emulated GPU"))
        if reason and item.get_closest_marker("cuda"):
            item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(scope="session", autouse=True)
def runtime(request):
    carl_taichi.init(device="cuda" if on_cuda(request.config) else "cpu")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param
