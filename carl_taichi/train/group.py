"""The processes of one run, as `torchrun` starts them. Each has its own device, matches and seed."""

import contextlib
import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist

from carl_taichi.runtime.runtime import running_device


@dataclass(frozen=True)
class ProcessGroup:
    """By default, one process alone."""

    rank: int = 0
    size: int = 1
    on_this_machine: int = 1
    device: str = "cpu"
    handle: Any = None  # torch's group for tensors on that device

    def average(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            dist.all_reduce(tensor, group=self.handle)
            tensor /= self.size
        return tensor

    def any(self, condition: bool) -> bool:
        return bool(self.average(torch.tensor(float(condition), device=self.device)) > 0)

    def from_leader(self, data: bytes | None) -> bytes | None:
        """The first process's bytes, so that only its machine needs the run's folder."""
        shared = [data]
        if self.size > 1:
            dist.broadcast_object_list(shared)
        return shared[0]


def claim_gpu() -> None:
    """Hides all GPUs but this process's, since Taichi takes the first. Call it before anything touches CUDA."""
    if "LOCAL_RANK" not in os.environ:
        return
    local_rank, listed = int(os.environ["LOCAL_RANK"]), os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is not None and "," not in listed:
        return
    if torch.cuda.is_initialized() or running_device() == "cuda":
        raise ValueError("CUDA was started before this process chose its GPU: call train() before anything uses CUDA")
    # A process that is left without one may yet train on the CPU, so `joined` judges that.
    own = [str(local_rank)] if listed is None else listed.split(",")[local_rank : local_rank + 1]
    os.environ["CUDA_VISIBLE_DEVICES"] = "".join(own)


@contextlib.contextmanager
def joined(device: str) -> Iterator[ProcessGroup]:
    """The processes first compare their devices over gloo, since NCCL would hang on one that has no GPU."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup(device=device)
        return
    dist.init_process_group("gloo")
    try:
        places: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(places, (device, socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES")))
        check_devices(places)
        handle = dist.new_group(backend="nccl") if device == "cuda" else None
        yield ProcessGroup(dist.get_rank(), len(places), int(os.environ.get("LOCAL_WORLD_SIZE", 1)), device, handle)
    finally:
        dist.destroy_process_group()


def check_devices(places: list[tuple[str, str, str | None]]) -> None:
    """`places` has each process's device, machine and visible GPU."""
    gpus = {place for place in places if place[0] == "cuda"}
    if 0 < len(gpus) < len(places):
        raise ValueError(
            f"each process needs a GPU of its own, and {len(places)} have {len(gpus)}: start fewer, or train on the CPU"
        )
