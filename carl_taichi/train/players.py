"""The other players of a run: its teacher, opponents and benchmarks. Its folder keeps a copy of each that is a file."""

import hashlib
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from carl_taichi.play.agents import Player
from carl_taichi.play.players import as_player, name_of, player_or_policy
from carl_taichi.play.public_bots import released_weights_in
from carl_taichi.play.scripted import DRIVERS
from carl_taichi.policy.checkpoint import SHIPPED_BOT, Checkpoint
from carl_taichi.policy.policy import Actor, Policy
from carl_taichi.policy.spec import NeedsConfig
from carl_taichi.train.config import TrainConfig
from carl_taichi.util.checks import unused_name
from carl_taichi.util.files import as_path

COPIES = "players/"


@dataclass(frozen=True, eq=False)
class RunPlayer:
    """A resumed run finds it again by `stored_name`. One that is code has none, and must be given again."""

    label: str
    player: Player
    stored_name: str | None = None
    copy: bytes | None = None  # of its file, for the run's folder

    @classmethod
    def of(cls, name: Any, loaded: Player | Actor, label: str) -> "RunPlayer":
        player = as_player(name_of(name), loaded)
        if isinstance(name, str) and name in (*DRIVERS, SHIPPED_BOT):
            return cls(label, player, name)
        if isinstance(loaded, Policy) and _is_whole_in_a_file(loaded):
            return cls(label, player, *_copied(label, Checkpoint(loaded).as_bytes()))
        if isinstance(name, str | os.PathLike) and (released := released_weights_in(as_path("a player", name))):
            return cls(label, player, *_copied(label, released[1]))
        return cls(label, player)


def with_players(config: TrainConfig, folder: Path) -> TrainConfig:
    """Each name becomes a `RunPlayer`."""
    labels: list[str] = []

    def run_player(name: Any, role: str = "") -> RunPlayer:
        label = role or _new_label(name, labels)
        if isinstance(name, str) and name.startswith(COPIES) and (folder / name).is_file():
            return RunPlayer(label, as_player(label, _loaded(folder / name, config)), name)
        return RunPlayer.of(name, _loaded(name, config), label)

    benchmarks = config.benchmarks and tuple(map(run_player, config.benchmarks))
    opponents = config.opponents and {run_player(name): share for name, share in config.opponents.items()}
    teacher = config.teacher and run_player(config.teacher, "teacher")
    return replace(config, benchmarks=benchmarks, opponents=opponents, teacher=teacher)


def players_of(config: TrainConfig) -> list[RunPlayer]:
    return [*(config.benchmarks or ()), *(config.opponents or ()), *([config.teacher] if config.teacher else ())]


def _copied(label: str, content: bytes) -> tuple[str, bytes]:
    """Its name changes with its content, so no copy ever replaces one that an earlier checkpoint names."""
    return f"{COPIES}{hashlib.sha256(content).hexdigest()[:8]}/{label}", content


def _new_label(name: Any, taken: list[str]) -> str:
    """The last part of its name, fit for a file's."""
    label = re.sub(r"[^\w.-]+", "-", os.path.basename(os.path.abspath(name_of(name)))).strip(".") or "player"
    taken.append(unused_name(label, taken))
    return taken[-1]


def _loaded(name: Any, config: TrainConfig) -> Player | Actor:
    """The run's own code may be a checkpoint's too, which its fingerprints tell. An outside bot has none."""
    try:
        return player_or_policy(name)
    except NeedsConfig:
        if (policy := player_or_policy(name, config)).is_guest:
            raise
        return policy


def _is_whole_in_a_file(policy: Policy) -> bool:
    code = vars(policy.spec.agent or policy.spec) | {"network": policy.spec.network}
    return all(name in policy.spec.fingerprints for name, each in code.items() if callable(each))
