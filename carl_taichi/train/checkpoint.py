"""Checkpoints: tensors and plain values in torch's archive, read with `weights_only`."""

import io
import pickle
import re
import warnings
import zipfile
from dataclasses import asdict, dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import torch

from carl_taichi.config.training import Settings
from carl_taichi.core.checks import finite_number, whole_number
from carl_taichi.core.files import AnyPath, as_path, replacing
from carl_taichi.train.policy import Policy

FORMAT = "carl_taichi checkpoint"
VERSION = 1
MAX_BYTES = 4 << 30  # the largest networks that `Settings` allows, with their optimiser, take 3 GB
SHIPPED_BOT = "bot"
_NAME = re.compile(r"step-(\d+)\.pt")


@dataclass(frozen=True)
class Checkpoint:
    policy: Policy
    steps: int  # of one car or robot, over all the processes
    seconds: float  # of training
    adam: dict[int, dict[str, torch.Tensor]]  # by parameter; empty in one that is only for playing

    def save(self, path: Path) -> None:
        """Writes the file whole or not at all."""
        content = {
            "format": FORMAT,
            "version": VERSION,
            "settings": asdict(self.policy.settings),
            "steps": self.steps,
            "seconds": self.seconds,
            "policy": {name: tensor.cpu() for name, tensor in self.policy.state_dict().items()},
            "adam": {number: {key: each.cpu() for key, each in state.items()} for number, state in self.adam.items()},
        }
        with replacing(path) as file:
            torch.save(content, file)


def checkpoint_path(folder: Path, steps: int) -> Path:
    return folder / f"step-{steps:012d}.pt"


def latest_in(folder: Path) -> Path | None:
    numbered = [(int(found[1]), path) for path in folder.glob("step-*.pt") if (found := _NAME.fullmatch(path.name))]
    return max(numbered)[1] if numbered else None


def load_policy(checkpoint: AnyPath, device: str | torch.device = "cpu") -> Policy:
    """From a checkpoint, from a run's folder for its latest one, or `"bot"` for the one that comes with the package."""
    if checkpoint == SHIPPED_BOT:
        return parse(resources.files(__package__).joinpath("bot.pt").read_bytes(), SHIPPED_BOT).policy.to(device)
    path: Path | None = as_path("checkpoint", checkpoint)
    if path is None or (path.is_dir() and (path := latest_in(path)) is None):
        raise ValueError(f"cannot open {checkpoint}: the folder holds no checkpoint")
    return parse(read_bytes(path), path).policy.to(device)


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise ValueError(f"cannot open {path}: there is no such file")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"cannot open {path}: a checkpoint takes at most {MAX_BYTES >> 30} GiB")
    return path.read_bytes()


def parse(data: bytes, source: object) -> Checkpoint:
    try:
        content = _content(data)
        try:
            return _checked(content)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"the checkpoint is damaged: {reason}") from error
    except ValueError as error:
        raise ValueError(f"cannot open {source}: {error}") from error


def _content(data: bytes) -> dict[str, Any]:
    if not data.startswith(b"PK"):  # torch's older forms are bare pickles
        raise ValueError("it is not a carl_taichi checkpoint" if data else "the file is empty")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise OverflowError
            if archive.testzip():  # torch does not look at the checksums
                raise zipfile.BadZipFile
    except OverflowError:
        raise ValueError(f"it would unpack to more than {MAX_BYTES >> 30} GiB") from None
    except Exception as error:  # zipfile and zlib have many kinds
        raise ValueError("the file is cut short or damaged") from error
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError):
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError("it is not a carl_taichi checkpoint")
    if content.get("version") != VERSION:
        raise ValueError(f"its format is version {content.get('version')!r}, and this release reads {VERSION}: upgrade")
    return content


def _checked(content: dict[str, Any]) -> Checkpoint:
    with torch.random.fork_rng(devices=[]):
        policy = Policy(Settings(**content["settings"]))
    _check_tensors(content["policy"], policy.state_dict())
    policy.load_state_dict(content["policy"])
    for number, parameter in enumerate(policy.parameters() if content["adam"] else ()):
        _check_tensors(
            content["adam"][number], {"step": torch.zeros(()), "exp_avg": parameter, "exp_avg_sq": parameter}
        )
    steps, seconds = whole_number("steps", content["steps"], 0, 2**62), finite_number("seconds", content["seconds"])
    return Checkpoint(policy, steps, seconds, content["adam"])


def _check_tensors(found: dict[str, Any], wanted: dict[str, Any]) -> None:
    if unknown := found.keys() - wanted.keys():
        raise ValueError(f"it holds an unknown tensor, {unknown.pop()!r}")
    for name, like in wanted.items():
        if not isinstance(found[name], torch.Tensor) or found[name].shape != like.shape:
            raise ValueError(f"{name} must be a tensor of shape {tuple(like.shape)}")
        if not found[name].isfinite().all():
            raise ValueError(f"{name} is not finite")
