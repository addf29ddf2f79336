"""Says why Taichi cannot use the GPU, and what to do about it. Taichi's own errors give only the driver's code."""

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from carl_taichi.runtime.backend import ti

OLDEST_DRIVER = (11, 2)  # of CUDA: without the memory pools that came with it, each launch would wait to allocate
NEWEST_KNOWN_CAPABILITY = (9, 0)  # Taichi's users report illegal addresses on the RTX 50 series, which is 12.0
_ATTRIBUTES = (75, 76, 16)  # the capability's major and minor, and the multiprocessors, in the driver's numbering

_UPDATE = "Update the NVIDIA driver"
_CAUSES = {  # a part of the driver's name for an error: its cause and the way out
    "OUT_OF_MEMORY": "the GPU's memory is full. Use fewer matches, or end what else runs on it (see nvidia-smi)",
    "UNAVAILABLE": "another process has the GPU to itself. Choose another with CUDA_VISIBLE_DEVICES",
    "NO_DEVICE": "no GPU is visible. Check CUDA_VISIBLE_DEVICES, and give a container --gpus all",
    "DRIVER_MISMATCH": "the driver's library and its kernel module differ in version. Restart the machine",
    "NOT_INITIALIZED": "CUDA does not survive a fork. Use multiprocessing's 'spawn' start method",
    "JIT_COMPILER_NOT_FOUND": "the driver's libnvidia-ptxjitcompiler is missing. Install the whole driver",
    "PTX": f"the driver cannot compile Taichi's code. {_UPDATE}",
    "INSUFFICIENT_DRIVER": f"the driver is too old. {_UPDATE}",
}


class CudaError(RuntimeError, ValueError):
    """Also a ValueError, as every other refusal of `device="cuda"` is."""


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, int]
    driver: tuple[int, int]  # the version of CUDA that it supports
    multiprocessors: int = 0

    def __str__(self) -> str:
        return "{}, compute capability {}.{}, driver for CUDA {}.{}".format(self.name, *self.capability, *self.driver)


def taichi_obstacle() -> str | None:
    """Why Taichi cannot load the driver, if it cannot."""
    if os.environ.get("TI_ENABLE_CUDA") == "0":
        return "TI_ENABLE_CUDA=0 hides the GPU from Taichi. Unset it"
    driver = driver_library()
    if driver is not None and (version := _version(driver)) < OLDEST_DRIVER:
        return "the driver supports CUDA {}.{}, and kernels need {}.{}. {}".format(*version, *OLDEST_DRIVER, _UPDATE)
    if driver is not None and sys.platform == "linux" and _library("libcuda.so") is None:
        return (
            "Taichi loads the driver as libcuda.so, and this machine has only libcuda.so.1. "
            "Make a link named libcuda.so to it, in a folder that is on LD_LIBRARY_PATH"
        )
    return None if ti._lib.core.with_cuda() else "Taichi finds no NVIDIA driver. Install one"


def first_gpu() -> Gpu | None:
    """The one that Taichi uses, by the driver's own account."""
    driver, device = driver_library(), ctypes.c_int()
    if driver is None or driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return None
    name, (major, minor, processors) = ctypes.create_string_buffer(256), (ctypes.c_int() for _ in _ATTRIBUTES)
    driver.cuDeviceGetName(name, len(name), device)
    for value, attribute in zip((major, minor, processors), _ATTRIBUTES, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, device)
    return Gpu(name.value.decode(errors="replace"), (major.value, minor.value), _version(driver), processors.value)


def explained(error: Exception) -> CudaError:
    """For an error of Taichi's on CUDA."""
    gpu, text = first_gpu(), " ".join(str(error).split())
    cause = next((cause for code, cause in _CAUSES.items() if code in text), None)
    if cause is None and gpu is not None and gpu.capability > NEWEST_KNOWN_CAPABILITY:
        cause = "this card is newer than Taichi 1.7.4 knows. Choose an older one with CUDA_VISIBLE_DEVICES"
    cause = cause or "the cause is unknown. Please report it, with the output of `carl-taichi doctor --gpu`"
    return CudaError(f"CUDA failed on {gpu or 'this machine'}: {cause}; or pass device='cpu'. Taichi said: {text}")


@contextlib.contextmanager
def own_context() -> Iterator[None]:
    """Taichi needs GPU 0's context, which a new thread lacks. Left current, it would change torch's current device."""
    driver_library().cuCtxGetCurrent(ctypes.byref(before := ctypes.c_void_p()))
    driver_library().cuCtxSetCurrent(_primary_context())
    try:
        yield
    finally:
        driver_library().cuCtxSetCurrent(before or _primary_context())


@functools.cache
def _primary_context() -> ctypes.c_void_p:
    driver_library().cuInit(0)
    driver_library().cuDevicePrimaryCtxRetain(ctypes.byref(context := ctypes.c_void_p()), 0)
    return context


@functools.cache
def driver_library() -> Any:
    return _library("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _library(name: str) -> Any:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None


def _version(driver: Any) -> tuple[int, int]:
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000, version.value % 1000 // 10
