"""The processes of one run, as `torchrun` starts them. Each has its own device, matches and seed."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.distributed as dist


@dataclass(frozen=True)
class ProcessGroup:
    """By default, one process alone."""

    rank: int = 0
    size: int = 1
    on_this_machine: int = 1
    device: str = "cpu"

    def average(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            dist.all_reduce(tensor)
            tensor /= self.size
        return tensor

    def average_gradients(self, module: torch.nn.Module) -> None:
        if self.size > 1:
            gradients = [parameter.grad for parameter in module.parameters() if parameter.grad is not None]
            means = self.average(torch.cat([gradient.flatten() for gradient in gradients]))
            for gradient, mean in zip(gradients, means.split([each.numel() for each in gradients]), strict=True):
                gradient.copy_(mean.view_as(gradient))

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
    if listed is None:
        os.environ["CUDA_VISIBLE_DEVICES"] = str(local_rank)
    elif len(devices := listed.split(",")) > 1:
        if local_rank >= len(devices):
            raise ValueError(f"CUDA_VISIBLE_DEVICES must name a GPU for each process, got {listed!r}")
        os.environ["CUDA_VISIBLE_DEVICES"] = devices[local_rank]


@contextlib.contextmanager
def joined(device: str) -> Iterator[ProcessGroup]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup(device=device)
        return
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    try:
        yield ProcessGroup(dist.get_rank(), dist.get_world_size(), int(os.environ.get("LOCAL_WORLD_SIZE", 1)), device)
    finally:
        dist.destroy_process_group()
