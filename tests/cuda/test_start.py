"""What a user is told when CUDA does not start. The driver is a stand-in that fails as real ones do."""

import ctypes.util
import shutil

import pytest
import torch

from carl_taichi.runtime import cuda, runtime
from carl_taichi.state.tensors import choose_device

START = """
import os, numpy as np
from tests.cuda.stand_in_driver import Driver
driver = Driver({options})
from carl_taichi.runtime import cuda, runtime
try:
    print(cuda.taichi_obstacle() or runtime.start("cuda").device)
except ValueError as error:
    print(error)
    print("then", runtime.running_device(), "and", runtime.start("cpu").device)
print(end="", flush=True)
os._exit(0)
"""


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ("", ["cuda"]),
        ("version=11000", ["supports CUDA 11.0", "Update the NVIDIA driver"]),
        (
            "failing={'cuModuleLoadDataEx': 222}",
            ["cannot compile", "Update", "driver for CUDA 13.0", "then None and cpu"],
        ),
        ("failing={'cuDevicePrimaryCtxRetain': 2}", ["memory is full", "device='cpu'", "then None and cpu"]),
        ("capability=(12, 0), failing={'cuStreamSynchronize': 700}", ["capability 12.0", "newer", "then None and cpu"]),
        ("failing={'cuStreamSynchronize': 700}", ["doctor --gpu", "ILLEGAL_ADDRESS", "then None and cpu"]),
    ],
)
def test_the_message_names_the_cause_and_the_way_out(python_on_stand_in, options, says):
    done = python_on_stand_in("-c", START.format(options=options))
    assert done.returncode == 0, done.stderr
    assert [part for part in says if part not in done.stdout] == [], done.stdout


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="this machine's own libcuda.so would be found")
def test_a_container_that_has_only_the_numbered_library(python_on_stand_in, driver_folder, tmp_path):
    shutil.copy(driver_folder / "libcuda.so.1", tmp_path)
    assert "Make a link named libcuda.so" in python_on_stand_in("-c", START.format(options=""), folder=tmp_path).stdout


def test_a_variable_that_hides_the_gpu(python_on_stand_in):
    assert "TI_ENABLE_CUDA=0" in python_on_stand_in("-c", START.format(options=""), TI_ENABLE_CUDA="0").stdout


def test_auto_warns_of_a_gpu_that_only_torch_can_use_and_cuda_is_refused(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(runtime, "running_device", lambda: None)
    monkeypatch.setenv("TI_ENABLE_CUDA", "0")
    with pytest.warns(RuntimeWarning, match="torch sees a GPU: TI_ENABLE_CUDA"):
        assert choose_device("auto") == "cpu"
    with pytest.raises(ValueError, match="got 'cuda': TI_ENABLE_CUDA"):
        choose_device("cuda")


def test_auto_warns_of_a_gpu_that_this_torch_cannot_use(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(runtime, "running_device", lambda: None)
    monkeypatch.setattr(cuda, "first_gpu", lambda: cuda.Gpu("RTX 4070", (8, 9), (13, 0)))
    with pytest.warns(RuntimeWarning, match="RTX 4070.*torch has no CUDA. Install a CUDA build"):
        assert choose_device("auto") == "cpu"
