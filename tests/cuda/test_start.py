"""What a user is told when CUDA does not start. The emulated driver fails as real ones do."""

import ctypes.util
import shutil

import pytest
import torch

from carl_taichi.runtime import cuda, runtime
from carl_taichi.state import tensors
from carl_taichi.state.tensors import any_device, choose_device, cuda_obstacle
from tests.cuda import emulator

START = """
import os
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
        ({}, ["cuda"]),
        ({"version": 11000}, ["supports CUDA 11.0", "Update the NVIDIA driver"]),
        (
            {"load": 222},
            ["cannot compile", "Update", "driver for CUDA 13.0", "then None and cpu"],
        ),
        ({"context": 2}, ["memory is full", "device='cpu'", "then None and cpu"]),
        ({"capability": 120, "wait": 700}, ["capability 12.0", "newer", "then None and cpu"]),
        ({"wait": 700}, ["doctor --gpu", "ILLEGAL_ADDRESS", "then None and cpu"]),
    ],
)
def test_the_message_names_the_cause_and_the_way_out(python_on_emulator, options, says):
    done = python_on_emulator("-c", START, **options)
    assert done.returncode == 0, done.stderr
    assert [part for part in says if part not in done.stdout] == [], done.stdout


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="this machine's own libcuda.so would be found")
def test_a_container_that_has_only_the_numbered_library(python_on_emulator, tmp_path):
    shutil.copy(emulator.build() / "libcuda.so.1", tmp_path)
    assert (
        "Make a link named libcuda.so"
        in python_on_emulator("-c", START, variables={"LD_LIBRARY_PATH": str(tmp_path)}).stdout
    )


def test_a_variable_that_hides_the_gpu(python_on_emulator):
    assert "TI_ENABLE_CUDA=0" in python_on_emulator("-c", START, variables={"TI_ENABLE_CUDA": "0"}).stdout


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


@pytest.mark.parametrize(
    ("built_for", "capability", "is_usable"),
    [
        (["sm_75", "sm_80", "sm_90a"], (6, 1), False),
        (["sm_75", "sm_80", "sm_90a"], (8, 9), True),
        (["sm_75", "sm_90"], (7, 0), False),
        (["sm_75", "sm_90"], (12, 0), False),
        (["sm_75", "compute_90"], (12, 0), True),
    ],
)
def test_a_card_that_torch_has_no_code_for_is_an_obstacle(built_for, capability, is_usable, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built_for)
    monkeypatch.setattr(cuda, "first_gpu", lambda: cuda.Gpu("a card", capability, (13, 0)))
    monkeypatch.setattr(cuda, "taichi_obstacle", lambda: None)
    assert (cuda_obstacle() is None) == is_usable


def test_a_driver_that_is_too_old_for_torch_is_named(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(cuda, "first_gpu", lambda: cuda.Gpu("a card", (8, 6), (12, 4)))
    assert "built for CUDA 13.0" in cuda_obstacle()
    assert "driver for CUDA 12.4" in cuda_obstacle()


def test_auto_warns_when_a_tool_has_taken_the_cpu_before_it(monkeypatch):
    monkeypatch.setattr(tensors, "_took_the_cpu_unasked", False)
    monkeypatch.setattr(tensors, "cuda_obstacle", lambda: None)
    monkeypatch.setattr(runtime, "running_device", lambda: "cuda")
    assert any_device() == "cuda"
    monkeypatch.setattr(runtime, "running_device", lambda: None)
    assert any_device() == "cpu"
    monkeypatch.setattr(runtime, "running_device", lambda: "cpu")
    with pytest.warns(RuntimeWarning, match="init"):
        assert choose_device("auto") == "cpu"
