"""Torch's side of a launch: choosing the device, checking what users pass, and keeping CUDA streams in order."""

import contextlib
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from carl_taichi.runtime import cuda, runtime

MAX_MAGNITUDE = 1e7  # of any value that is set; float32 could not resolve a tick's motion beyond it
_took_the_cpu_unasked = False


def choose_device(device: Any) -> str:
    """ "cpu" or "cuda". A device that is asked for by name is never swapped for another."""
    if not isinstance(device, str | torch.device):
        raise TypeError(f"device must be 'auto', 'cpu' or 'cuda', got {type(device).__name__} {device!r}")
    name = str(device)
    if name == "auto":
        if (running := runtime.running_device()) not in (None, "cpu", "cuda"):
            raise RuntimeError(f"carl_taichi runs on ti.cpu or ti.cuda, and this process started Taichi on {running}")
        if running == "cpu" and _took_the_cpu_unasked and cuda_obstacle() is None:
            advice = "Call carl_taichi.init(device='cuda') first, or pass device='cpu'"
            warnings.warn(f"running on the CPU, which a tool took earlier in this process. {advice}", RuntimeWarning, 3)
        return running or _best_device()
    if name in ("cpu", "cpu:0"):
        return "cpu"
    if name not in ("cuda", "cuda:0"):
        hint = ". Taichi uses the first GPU: choose it with CUDA_VISIBLE_DEVICES" if name.startswith("cuda") else ""
        raise ValueError(f"device must be 'auto', 'cpu' or 'cuda', got {name!r}{hint}")
    if obstacle := cuda_obstacle():
        raise ValueError(f"device must be 'auto' or 'cpu' on this machine, got {name!r}: {obstacle}")
    return "cuda"


def any_device() -> str:
    """For a tool that is best on the CPU, but must share the process's one back end."""
    global _took_the_cpu_unasked
    _took_the_cpu_unasked |= runtime.running_device() is None
    return runtime.running_device() or "cpu"


def _best_device() -> str:
    if (obstacle := cuda_obstacle()) and torch.cuda.is_available():
        warnings.warn(f"running on the CPU, although torch sees a GPU: {obstacle}", RuntimeWarning, stacklevel=4)
    elif obstacle and (gpu := cuda.first_gpu()):  # as on Windows, where PyPI's torch has no CUDA
        advice = "Install a CUDA build of torch that suits the driver, or pass device='cpu'"
        warnings.warn(f"running on the CPU, although there is a GPU ({gpu}): {obstacle}. {advice}", RuntimeWarning, 4)
    return "cpu" if obstacle else "cuda"


def cuda_obstacle() -> str | None:
    if torch.version.cuda is None:
        return "this build of torch has no CUDA"
    gpu = cuda.first_gpu()
    if not torch.cuda.is_available():
        too_old = gpu and gpu.driver[0] < int(torch.version.cuda.partition(".")[0])
        mismatch = f"torch is built for CUDA {torch.version.cuda}, which is too new for {gpu}"
        return mismatch if too_old else "torch finds no NVIDIA GPU or driver"
    built_for = torch.cuda.get_arch_list()
    if gpu and built_for and not any(_runs_on(each, gpu.capability) for each in built_for):
        return f"this build of torch has no code for {gpu}"
    return cuda.taichi_obstacle()


def _runs_on(architecture: str, capability: tuple[int, int]) -> bool:
    """Machine code, such as sm_80, runs on its generation's later cards. PTX, such as compute_80, on any later one."""
    major, minor = divmod(int(re.sub(r"\D", "", architecture)), 10)
    return (major, minor) <= capability and (architecture.startswith("compute") or major == capability[0])


@contextlib.contextmanager
def on_default_stream(device: torch.device) -> Iterator[None]:
    """Taichi launches on CUDA's default stream. This orders a launch with torch's current one, without waiting."""
    if device.type == "cpu" or (current := torch.cuda.current_stream(device)) == torch.cuda.default_stream(device):
        yield
        return
    torch.cuda.default_stream(device).wait_stream(current)
    yield
    current.wait_stream(torch.cuda.default_stream(device))


def as_tensor(name: str, value: Any) -> torch.Tensor:
    """Any tensor, array, DLPack producer or nested list of real numbers, on the device where it is."""
    try:
        if isinstance(value, torch.Tensor):
            tensor = value
        elif type(value).__name__ == "PyCapsule" or (
            hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
        ):
            tensor = from_dlpack(value)
        else:
            array = np.asarray(value)
            usable = array.flags.writeable and array.dtype.isnative and min(array.strides, default=0) >= 0
            tensor = torch.from_numpy(array if usable else array.astype(array.dtype.newbyteorder("=")))
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise TypeError(f"{name} must be a tensor, array or list of numbers, got {type(value).__name__}") from error
    if (
        tensor.is_complex()
        or tensor.layout != torch.strided
        or tensor.is_meta
        or tensor.is_quantized
        or tensor.is_nested
    ):
        raise TypeError(
            f"{name} must be a dense tensor of real numbers, got {tensor.dtype}, {tensor.layout}, on {tensor.device}"
        )
    return tensor if type(tensor) is torch.Tensor else tensor.as_subclass(torch.Tensor)


def clamp_inclusive(tensor: torch.Tensor, low: float | None = None, high: float | None = None) -> torch.Tensor:
    """`clamp`, but a value on a bound, such as full throttle, keeps its gradient. Torch gives it none from 2.14 on."""
    clamped = tensor.detach().clamp(low, high)
    return torch.where(clamped == tensor, tensor, clamped)


def check_shape(name: str, tensor: torch.Tensor, *shapes: Sequence[int]) -> None:
    if tensor.shape not in shapes:
        expected = " or ".join(str(tuple(shape)) for shape in shapes)
        raise ValueError(f"{name} must have shape {expected}, got {tuple(tensor.shape)}")


def check_finite(name: str, tensor: torch.Tensor) -> None:
    if tensor.is_floating_point() and not (finite := tensor.isfinite()).all():
        raise ValueError(f"{name} must be finite, got {tensor[~finite][0].item()} at {(~finite).nonzero()[0].tolist()}")


def boolean_mask(name: str, value: Any, device: torch.device, *shapes: Sequence[int]) -> torch.Tensor:
    tensor = as_tensor(name, value)
    if tensor.dtype != torch.bool:
        raise TypeError(f"{name} must be boolean, got {tensor.dtype}")
    check_shape(name, tensor, *shapes)
    return tensor.to(device)


def kernel_input(
    name: str, value: Any, dtype: torch.dtype, device: torch.device, *shapes: Sequence[int]
) -> torch.Tensor:
    """A tensor that a kernel can read as it is. Whatever would need a copy is refused."""
    tensor = as_tensor(name, value)
    if tensor.dtype != dtype:
        raise TypeError(f"{name} must be {dtype}, got {tensor.dtype}")
    if tensor.device != device:
        raise ValueError(f"{name} must be on {device}, got {tensor.device}")
    check_shape(name, tensor, *shapes)
    return tensor.detach() if tensor.requires_grad else tensor


def match_indices(value: Any, n_sim: int, device: torch.device, name: str = "simulation_indices") -> torch.Tensor:
    indices = as_tensor(name, value)
    if indices.numel() and (indices.is_floating_point() or indices.dtype == torch.bool):
        hint = "; for a mask, pass mask.nonzero().flatten()" if indices.dtype == torch.bool else ""
        raise TypeError(f"{name} must be integers, got {indices.dtype}{hint}")
    if indices.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, got shape {tuple(indices.shape)}")
    indices = indices.to(device, torch.int64)
    if (outside := (indices < 0) | (indices >= n_sim)).any():
        raise ValueError(f"{name} must be between 0 and {n_sim - 1}, got {indices[outside][0].item()}")
    distinct, counts = indices.unique(return_counts=True)
    if len(distinct) < len(indices):
        raise ValueError(f"{name} must name each match once, got {distinct[counts > 1][0].item()} more often")
    return indices.to(torch.int32).contiguous()
