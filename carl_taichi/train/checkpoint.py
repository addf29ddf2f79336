"""Checkpoints: tensors and plain values in torch's archive, read with `weights_only`. Opening one runs no code."""

import contextlib
import io
import pickle
import re
import sys
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import torch

from carl_taichi.train.config import TrainConfig
from carl_taichi.train.policy import Policy
from carl_taichi.train.rlgym_ppo import is_rlgym_ppo, policy_file_in, policy_from
from carl_taichi.train.stored import MIGRATIONS, NEEDED_TO_PLAY, missing_code, restored, stored
from carl_taichi.util.checks import finite_number, whole_number
from carl_taichi.util.files import AnyPath, as_path, replacing

FORMAT = "carl_taichi checkpoint"
VERSION = 2
MAX_BYTES = 16 << 30  # the largest networks that the flags allow, with their optimiser and league, take 9 GB
SHIPPED_BOT = "bot"
_NAME = re.compile(r"step-(\d+)\.pt")


class DamagedFile(ValueError):
    """What a crash or a bad disk leaves, as against a sound file that cannot be used."""


@dataclass(frozen=True)
class Checkpoint:
    """With the defaults, it is only for playing or for starting from."""

    policy: Policy
    steps: int = 0  # of one car or robot, over all the processes
    seconds: float = 0.0  # of training
    adam: dict[int, dict[str, torch.Tensor]] = field(default_factory=dict)  # by parameter
    algorithm: dict[str, Any] = field(default_factory=dict)  # its own state, such as the league
    from_code: Sequence[str] = ()  # the settings that the file could not hold

    def save(self, path: Path) -> None:
        """Writes the file whole or not at all."""
        settings, from_code = stored(self.policy.settings, self.steps)
        content = {
            "format": FORMAT,
            "version": VERSION,
            "settings": settings,
            "from_code": sorted({*from_code, *self.from_code}),
            "steps": self.steps,
            "seconds": self.seconds,
            "policy": _on_cpu(self.policy.state_dict()),
            "adam": _on_cpu(self.adam),
            "algorithm": _on_cpu(self.algorithm),
        }
        torch.save(content, buffer := io.BytesIO())  # torch would hide a full disk behind an error of its own
        with replacing(path) as file:
            file.write(buffer.getbuffer())


def _on_cpu(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _on_cpu(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_on_cpu(each) for each in value]
    return value.cpu() if isinstance(value, torch.Tensor) else value


def checkpoint_path(folder: Path, steps: int) -> Path:
    return folder / f"step-{steps:012d}.pt"


def checkpoints_in(folder: Path) -> list[Path]:
    """From the oldest to the newest."""
    numbered = [(int(found[1]), path) for path in folder.glob("step-*.pt") if (found := _NAME.fullmatch(path.name))]
    return [path for _, path in sorted(numbered)]


def latest_in(folder: Path) -> Path | None:
    """The newest checkpoint that is not damaged, or the oldest if all are."""
    paths = checkpoints_in(folder)
    for path in reversed(paths[1:]):
        try:
            _check_archive(read_bytes(path))
            return path
        except DamagedFile as error:
            print(f"carl_taichi: passing over {path}: {error}", file=sys.stderr)
    return paths[0] if paths else None


def load_policy(checkpoint: AnyPath, device: str | torch.device = "cpu", config: TrainConfig | None = None) -> Policy:
    """From a checkpoint, from a run's folder for its latest one, or `"bot"` for the one that comes with the package.

    `config` is needed, and used, only if the run had a network, an observation or actions of your own.
    rlgym-ppo's `PPO_POLICY.pt` opens too, as docs/agents.md describes.
    """
    if not (config is None or isinstance(config, TrainConfig)):
        raise TypeError(f"config must be a TrainConfig, got {type(config).__name__}")
    if checkpoint == SHIPPED_BOT:
        return parse(resources.files(__package__).joinpath("bot.pt").read_bytes(), SHIPPED_BOT).policy.to(device)
    path: Path | None = as_path("checkpoint", checkpoint)
    if path is None or (path.is_dir() and (path := latest_in(path) or policy_file_in(path)) is None):
        raise ValueError(f"cannot open {checkpoint}: the folder holds no checkpoint")
    return parse(read_bytes(path), path, config).policy.to(device)


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise ValueError(f"cannot open {path}: there is no such file")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"cannot open {path}: a checkpoint takes at most {MAX_BYTES >> 30} GiB")
    return path.read_bytes()


def parse(data: bytes, source: object, config: TrainConfig | None = None) -> Checkpoint:
    chosen = {} if config is None else config.chosen()
    try:
        if is_rlgym_ppo(content := _content(data)):
            return Checkpoint(policy_from(content, Path(str(source)), chosen))
        with blamed("the checkpoint is damaged"):
            for version in range(content["version"], VERSION):
                content = MIGRATIONS[version](content)
            needed = [name for name in content["from_code"] if name in NEEDED_TO_PLAY]
        require_code(needed, chosen)
        with blamed("it does not fit the config's network" if "network" in needed else "the checkpoint is damaged"):
            return _checked(content, chosen)
    except ValueError as error:
        raise ValueError(f"cannot open {source}: {error}") from error


def require_code(from_code: Sequence[str], chosen: dict[str, Any]) -> None:
    if missing := missing_code(from_code, chosen):
        names = ", ".join(missing)
        raise ValueError(f"it was trained with your own {names}: give the config with --config FILE.py, or config=")


@contextlib.contextmanager
def blamed(cause: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{cause}: {f'it lacks {error}' if isinstance(error, KeyError) else error}") from error


def _check_archive(data: bytes) -> None:
    if not data.startswith(b"PK"):  # torch's older forms are bare pickles
        raise DamagedFile("it is not a carl_taichi checkpoint" if data else "the file is empty")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise OverflowError
            if archive.testzip():  # torch does not look at the checksums
                raise zipfile.BadZipFile
    except OverflowError:
        raise DamagedFile(f"it would unpack to more than {MAX_BYTES >> 30} GiB") from None
    except MemoryError:
        raise
    except Exception as error:  # zipfile and zlib have many kinds
        raise DamagedFile("the file is cut short or damaged") from error


def _content(data: bytes) -> dict[str, Any]:
    _check_archive(data)
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError):
        content = None
    if is_rlgym_ppo(content):
        return content
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError("it is not a carl_taichi checkpoint")
    if type(version := content.get("version")) is not int or not 1 <= version <= VERSION:
        raise ValueError(f"its format is version {version!r}, and this release reads up to {VERSION}: upgrade")
    return content


def _checked(content: dict[str, Any], chosen: dict[str, Any]) -> Checkpoint:
    with torch.random.fork_rng(devices=[]):
        policy = Policy(restored(content["settings"], content["from_code"], chosen)).eval()
    _check_tensors(content["policy"], policy.state_dict())
    policy.load_state_dict(content["policy"])
    parameters = list(policy.parameters())
    for number, state in content["adam"].items():
        _check_tensors(
            state, {"step": torch.zeros(()), "exp_avg": parameters[number], "exp_avg_sq": parameters[number]}
        )
    steps, seconds = whole_number("steps", content["steps"], 0, 2**62), finite_number("seconds", content["seconds"])
    return Checkpoint(policy, steps, seconds, content["adam"], content["algorithm"], content["from_code"])


def _check_tensors(found: dict[str, Any], wanted: dict[str, Any]) -> None:
    if unknown := found.keys() - wanted.keys():
        raise ValueError(f"it holds an unknown tensor, {unknown.pop()!r}")
    for name, like in wanted.items():
        if not isinstance(found[name], torch.Tensor) or found[name].shape != like.shape:
            raise ValueError(f"{name} must be a tensor of shape {tuple(like.shape)}")
        if not found[name].isfinite().all():
            raise ValueError(f"{name} is not finite")
