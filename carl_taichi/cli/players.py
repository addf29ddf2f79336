"""The options of the commands in which players meet: who they are, their configs, and their match."""

import argparse
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from carl_taichi.cli.common import add_device_options, count
from carl_taichi.constants import PHYSICS
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.util.files import as_path
from carl_taichi.util.log import log

if TYPE_CHECKING:
    from carl_taichi.play.agents import Player
    from carl_taichi.policy.policy import Actor
    from carl_taichi.state.match_spec import MatchSpec

PLAYERS = "bot, chase, random, idle, a checkpoint, a run's or a bot's folder, a public bot's weights, or FILE.py:NAME"


def add_config_option(parser: Any) -> None:
    about = "for policies that need the code in it. Give it once for each, or as PLAYER=FILE.py"
    parser.add_argument("--config", metavar="FILE.py", action="append", help=about)


def add_match_options(parser: Any) -> None:
    """What is left out follows the policies' training."""
    parser.add_argument("--team-size", type=count(1, 4), help="cars a team (default: as trained, or 1)")
    parser.add_argument("--arena", help="rlgym (the game's), soccar (built in), or a path (default: as trained)")
    parser.add_argument("--physics", choices=PHYSICS, help="default: as trained, or game")
    parser.add_argument("--game-mode", choices=GAME_MODES, help="default: as trained, or soccar")
    parser.add_argument("--match-of", metavar="PLAYER", help="play this player's match, if theirs differ")
    add_config_option(parser)


def add_play_options(parser: argparse.ArgumentParser) -> None:
    add_match_options(parser)
    add_device_options(parser)
    parser.add_argument("--seed", type=count(0, 2**63 - 1), default=0)


def start_runtime(options: argparse.Namespace) -> dict[str, Any]:
    """Gives a simulation's options. Call it before loading players, since checking their code may run a kernel."""
    import torch

    from carl_taichi.runtime import runtime
    from carl_taichi.state.tensors import choose_device

    runtime.start(device := choose_device(options.device))
    if options.threads is not None:  # the players' networks run on torch's
        torch.set_num_threads(runtime.usable_threads(options.threads))
    return {"device": device, "num_threads": options.threads, "seed": options.seed}


def load_all(names: Sequence[str], configs: Sequence[str] | None) -> list["Player | Actor"]:
    """Each policy that needs a config gets a run of the file to itself."""
    from carl_taichi.play.players import player_or_policy
    from carl_taichi.policy.spec import NeedsConfig
    from carl_taichi.train.config import load_config

    own = {
        name: text.removeprefix(f"{name}=") for text in configs or () for name in names if text.startswith(f"{name}=")
    }
    shared = [text for text in configs or () if not any(text.startswith(f"{name}=") for name in names)]
    for file in (*own.values(), *shared):
        if not as_path("--config", file).is_file():
            raise ValueError(f"cannot open {file}: there is no such file")
    loaded, takers = [], defaultdict(dict)  # type: ignore[var-annotated]
    for place, name in enumerate(names):
        try:
            loaded.append(player_or_policy(name, load_config(own[name]) if name in own else None))
        except NeedsConfig:
            if name in own or not shared:
                raise
            file, policy = _first_that_fits(name, [shared[place]] if len(shared) == len(names) else [], shared)
            takers[file][name] = policy
            loaded.append(policy)
    for file, policies in takers.items():
        _check_shared(file, policies)
    return loaded


def _first_that_fits(name: str, in_its_place: list[str], files: list[str]) -> tuple[str, Any]:
    from carl_taichi.policy.checkpoint import load_policy
    from carl_taichi.train.config import load_config

    errors = []
    for file in dict.fromkeys([*in_its_place, *files]):
        config = load_config(file)
        try:
            policy = load_policy(name, config=config)
        except ValueError as error:
            errors.append(error)
            continue
        if len(files) > 1 and [file] != in_its_place and not _knows_its_code(policy):
            raise ValueError(f"{name} cannot tell which config is its own: give it as --config {name}=FILE.py")
        return file, policy
    raise errors[0]


def _knows_its_code(policy: "Actor") -> bool:
    return not policy.is_guest and all(each.name is not None for each in policy.spec.fingerprints.values())


def _check_shared(file: str, policies: Mapping[str, "Actor"]) -> None:
    """A file that is one run's own says nothing of an outside bot."""
    for name, policy in policies.items():
        advice = f"If it is, give it as --config {name}={file}"
        if policy.is_guest and not all(each.is_guest for each in policies.values()):
            raise ValueError(f"{file} is another player's config, and its observation may not be {name}'s. {advice}")
        if len(policies) > 1 and not policy.is_guest and not _knows_its_code(policy):
            log.warning("carl-taichi: %s is too old to tell if %s has its observation and network", name, file)


def load_players(names: Sequence[str], options: argparse.Namespace, greedy: bool = False) -> list["Player"]:
    from carl_taichi.play.players import as_player

    return [as_player(name, each, greedy) for name, each in zip(names, load_all(names, options.config), strict=True)]


def match_flags(options: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, as `agreed_match` takes them."""
    given = {name: value for name in ("arena", "game_mode", "physics") if (value := getattr(options, name)) is not None}
    if getattr(options, "engine", None) == "rocketsim" and given.setdefault("physics", "rocketsim") != "rocketsim":
        raise ValueError("--engine rocketsim has RocketSim's physics: leave out --physics")
    return given | ({} if options.team_size is None else {"teams": (options.team_size,) * 2})


def match_of(players: Sequence["Player"], options: argparse.Namespace) -> "MatchSpec":
    from carl_taichi.play.matchmaking import Disagreement, agreed_match

    if options.match_of is not None and not (players := [each for each in players if each.name == options.match_of]):
        raise ValueError(f"--match-of must be one of the players, got {options.match_of!r}")
    try:
        return agreed_match(players, **match_flags(options))
    except Disagreement as error:
        raise ValueError(f"{error}. Choose with --match-of PLAYER, or the flags for what differs") from None


def match_line(match: "MatchSpec") -> str:
    summary = match.summary()
    parts = [f"{summary.pop('teams')} {summary.pop('game_mode')}"]
    for name, value in summary.items():
        if isinstance(value, Mapping):
            value = " ".join(f"{key}={'by match' if isinstance(each, tuple) else each}" for key, each in value.items())
        parts += [f"{name.replace('_', ' ')} {'/'.join(value) if isinstance(value, tuple) else value}"] * bool(value)
    return f"match: {', '.join(parts)}"


def health_lines(result: Mapping[str, Any]) -> list[str]:
    counts = [
        f"{result[name]:,} {name.replace('_', ' ')}" for name in ("faults", "dropped_contacts") if result.get(name)
    ]
    return [f"the physics had {' and '.join(counts)}"] if counts else []
