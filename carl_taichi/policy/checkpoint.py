"""Checkpoints: tensors and plain values in torch's archive, read with `weights_only`. Opening one runs no code."""

import contextlib
import functools
import io
import pickle
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path
from typing import Any

import torch

from carl_taichi.policy import fingerprints, rlgym_ppo
from carl_taichi.policy.migrations import MIGRATIONS
from carl_taichi.policy.policy import History, Policy
from carl_taichi.policy.spec import NeedsConfig, PolicySpec, UserCode
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.util.checks import finite_number, whole_number
from carl_taichi.util.files import AnyPath, as_path, replacing
from carl_taichi.util.log import log

FORMAT = "carl_taichi checkpoint"
VERSION = 3
MAX_BYTES = 16 << 30  # the largest networks that the flags allow, with their optimiser and league, take 9 GB
SHIPPED_BOT = "bot"
_NAME = re.compile(r"step-(\d+)\.pt")


class DamagedFile(ValueError):
    """What a crash or a bad disk leaves, as against a sound file that cannot be used."""


class NotACheckpoint(DamagedFile):
    def __init__(self, message: str = "it is not a carl_taichi checkpoint") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class Checkpoint:
    """With the defaults, it is only for playing or for starting from."""

    policy: Policy
    steps: int = 0  # of one car or robot, over all the processes
    seconds: float = 0.0  # of training
    adam: dict[int, dict[str, torch.Tensor]] = field(default_factory=dict)  # by parameter
    algorithm: dict[str, Any] = field(default_factory=dict)  # its own state, such as the league
    settings: Mapping[str, Any] = field(default_factory=dict)  # the trainer's, as plain values
    from_code: Mapping[str, str | None] = field(default_factory=dict)  # a description of each that the file cannot hold

    def save(self, path: Path) -> None:
        """Writes the file whole or not at all."""
        data = self.as_bytes()  # first, since torch would hide a full disk behind an error of its own
        with replacing(path) as file:
            file.write(data)

    def as_bytes(self) -> bytes:
        spec = self.policy.spec
        if spec.network is not None:
            spec = replace(spec, fingerprints={**spec.fingerprints, "network": _network_fingerprint(self.policy)})
        content = {
            "format": FORMAT,
            "version": VERSION,
            "spec": spec.as_plain(),
            "settings": self.settings,
            "from_code": self.from_code,
            "steps": self.steps,
            "seconds": self.seconds,
            "policy": _on_cpu(self.policy.state_dict()),
            "adam": _on_cpu(self.adam),
            "algorithm": _on_cpu(self.algorithm),
        }
        torch.save(content, buffer := io.BytesIO())
        return buffer.getvalue()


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
            log.warning("carl_taichi: passing over %s: %s", path, error)
    return paths[0] if paths else None


def load_policy(checkpoint: AnyPath, device: str | torch.device = "cpu", config: UserCode | None = None) -> Policy:
    """From a checkpoint, from a run's folder for its latest one, or `"bot"` for the one that comes with the package.

    `config` is needed, and used, only if the run had a network, an observation or actions of your own.
    rlgym-ppo's `PPO_POLICY.pt` opens too, as docs/agents.md describes.
    """
    if not (config is None or isinstance(config, UserCode)):
        raise TypeError(f"config must be a TrainConfig, got {type(config).__name__}")
    if checkpoint == SHIPPED_BOT:
        policy = shipped_policy(SHIPPED_BOT).to(device)
        policy.load_for_teams = functools.partial(shipped_policy, f"{SHIPPED_BOT}-teams")
        return policy
    given, preset = rlgym_ppo.without_preset(as_path("checkpoint", checkpoint))
    if (path := latest_in(given) or rlgym_ppo.policy_file_in(given) if given.is_dir() else given) is None:
        raise ValueError(f"cannot open {checkpoint}: the folder holds no checkpoint")
    return parse(read_bytes(path), path, config, preset).policy.to(device)


def shipped_policy(name: str) -> Policy:
    policy = parse(resources.files(__package__).joinpath(f"{name}.pt").read_bytes(), name).policy
    match: Any = policy.spec.match  # it plays the default game, whichever it was trained in
    policy.spec, policy.is_guest = (
        replace(policy.spec, match=replace(match, arena=None, physics=MatchSpec.physics)),
        True,
    )
    return policy


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise ValueError(f"cannot open {path}: there is no such file")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"cannot open {path}: a checkpoint takes at most {MAX_BYTES >> 30} GiB")
    return path.read_bytes()


def parse(data: bytes, source: object, config: UserCode | None = None, preset: str | None = None) -> Checkpoint:
    try:
        if rlgym_ppo.is_rlgym_ppo(content := _content(data)):
            critic = rlgym_ppo.critic_file_of(path := Path(str(source)))
            with blamed(f"{critic} is damaged"):
                critic_content = _content(read_bytes(critic)) if critic.is_file() else None
            return Checkpoint(rlgym_ppo.policy_from(content, critic_content, path, config, preset))
        if preset is not None:
            raise ValueError(f"it names its own observation, so leave out :{preset}")
        with blamed("the checkpoint is damaged" if content["version"] == VERSION else "it is damaged, or lacks a file"):
            for version in range(content["version"], VERSION):
                content = MIGRATIONS[version](content)
            needed = list(content["spec"]["fingerprints"])
        code = _code_from(config, needed)
        with blamed("it does not fit the config's network" if "network" in needed else "the checkpoint is damaged"):
            checkpoint = _checked(content, code)
        _check_fingerprints(checkpoint.policy)
        return checkpoint
    except ValueError as error:
        kind = type(error) if isinstance(error, NeedsConfig | NotACheckpoint) else ValueError
        raise kind(f"cannot open {source}: {error}") from error


def _code_from(config: UserCode | None, needed: list[str]) -> dict[str, Any]:
    given = {} if config is None else {**config.env, "network": config.network}
    if missing := ", ".join(name for name in needed if not callable(given.get(name))):
        raise NeedsConfig(f"it was trained with your own {missing}: give the config with --config FILE.py, or config=")
    return {name: given[name] for name in needed}


def _check_fingerprints(policy: Policy) -> None:
    spec: Any = policy.spec
    for name, stored in spec.fingerprints.items():
        if stored.name is None:
            continue
        if name == "network":
            given = _network_fingerprint(policy)
        elif name == "observation":
            given = fingerprints.of_observation(spec.agent.observation, spec.match, stored.matches)
        else:
            given = fingerprints.of_actions(spec.agent.actions, spec.action_space, spec.match, stored.matches)
        if not stored.fits(given):
            raise ValueError(
                f"it was trained with the {name} {stored.name!r}, and the config's {given.name!r} gives other values. "
                "Give the run's own config: its folder has a copy, if it came from a file"
            )


def _network_fingerprint(policy: Policy) -> fingerprints.Fingerprint:
    return fingerprints.of_network(policy.spec.network, policy.eval().actor, policy.input_size, policy.device)


@contextlib.contextmanager
def blamed(cause: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{cause}: {f'it lacks {error}' if isinstance(error, KeyError) else error}") from error


def _check_archive(data: bytes) -> None:
    if not data.startswith(b"PK"):  # torch's older forms are bare pickles
        raise NotACheckpoint() if data else DamagedFile("the file is empty")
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
    if rlgym_ppo.is_rlgym_ppo(content):
        return content
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise NotACheckpoint
    if type(version := content.get("version")) is not int or not 1 <= version <= VERSION:
        raise ValueError(f"its format is version {version!r}, and this release reads up to {VERSION}: upgrade")
    return content


def _checked(content: dict[str, Any], code: dict[str, Any]) -> Checkpoint:
    with torch.random.fork_rng(devices=[]):
        policy = Policy(PolicySpec.from_plain(content["spec"], code)).eval()
    _check_tensors(content["policy"], policy.state_dict())
    policy.load_state_dict(content["policy"])
    parameters = list(policy.parameters())
    for number, state in content["adam"].items():
        _check_tensors(
            state, {"step": torch.zeros(()), "exp_avg": parameters[number], "exp_avg_sq": parameters[number]}
        )
    steps, seconds = whole_number("steps", content["steps"], 0, 2**62), finite_number("seconds", content["seconds"])
    settings, from_code = dict(content["settings"]), dict(content["from_code"])
    policy.history = History(steps, settings, from_code)
    return Checkpoint(policy, steps, seconds, content["adam"], content["algorithm"], settings, from_code)


def _check_tensors(found: dict[str, Any], wanted: dict[str, Any]) -> None:
    if unknown := found.keys() - wanted.keys():
        raise ValueError(f"it holds an unknown tensor, {unknown.pop()!r}")
    for name, like in wanted.items():
        if not isinstance(found[name], torch.Tensor) or found[name].shape != like.shape:
            raise ValueError(f"{name} must be a tensor of shape {tuple(like.shape)}")
        if not found[name].isfinite().all():
            raise ValueError(f"{name} is not finite")
