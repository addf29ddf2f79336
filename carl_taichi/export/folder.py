"""Writes a bot folder, and checks it against the policy."""

import hashlib
import json
import re
import tempfile
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import tomli_w
import torch

from carl_taichi.constants import MAX_TEAM_SIZE
from carl_taichi.env.layout import RLGYM_CAR_SIZE, RLGYM_SHARED_SIZE, observation_layout
from carl_taichi.env.observe_rlgym import DefaultObs
from carl_taichi.env.observe_rlgym1 import DefaultObsV1
from carl_taichi.env.observer import Observer
from carl_taichi.env.specs import AgentSpec
from carl_taichi.env.terms.term import KernelObservation
from carl_taichi.export.graphs import observation_graph, policy_graph
from carl_taichi.export.match import check_fits_the_game
from carl_taichi.export.runner import constants
from carl_taichi.play.agents import scripted
from carl_taichi.play.matches import Matches
from carl_taichi.play.matchmaking import simulation_of
from carl_taichi.play.scripted import chase
from carl_taichi.policy.fingerprints import own_copy
from carl_taichi.policy.policy import Actor
from carl_taichi.simulation import Simulation
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.util.extras import require
from carl_taichi.util.files import check_writable, replacing
from carl_taichi.util.userfiles import blaming

RUNNER = "carl_taichi.export.runner"
RUNNER_FILES = ("bot.py", "brain.py", "observations.py", "packets.py")
REQUIREMENTS = "numpy\nonnxruntime\nrlbot>=2.0.0b56\n"
CAR_IDS = {"octane": 23, "dominus": 403, "plank": 24, "breakout": 22, "hybrid": 31, "merc": 30}  # the game's
LONGEST_NAME = 64
CHECKED_ROWS, CHECKED_SECONDS = 1024, 10
TOLERANCE = 1e-3


@dataclass(frozen=True, kw_only=True)
class BotOptions:
    """The flags of `carl-taichi export`."""

    name: str
    team_size: int | None = None  # the most cars a side that the bot sees
    greedy: bool = False
    observation: Path | None = None  # a NumPy twin of the policy's
    custom_match: bool = False  # the game will be set up with the run's goals and mutators

    def __post_init__(self) -> None:
        if not (self.name.strip() and self.name.isprintable() and len(self.name) <= LONGEST_NAME):
            raise ValueError(f"--name must be 1 to {LONGEST_NAME} printable characters, got {self.name!r}")


def export(policy: Actor, folder: Path, options: BotOptions) -> dict[str, Any]:
    """Gives what `policy.json` holds, with "files". Nothing is written unless all is well."""
    for module in ("onnx", "onnxscript", "onnxruntime"):
        require(module, "export", extra="export")
    from carl_taichi.export.runner.brain import FORMAT, VERSION

    agent, match = policy.spec.agent, policy.spec.match
    if agent is None or match is None:
        raise ValueError(f"only a policy for matches makes a bot, and this one's task is {policy.spec.task}")
    check_fits_the_game(match, custom_match=options.custom_match)
    check_writable(folder / "policy.onnx")

    settings: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "frameskip": agent.frameskip,
        "action_delay": agent.action_delay,
    }
    settings |= _observation_settings(policy, agent, match, options.team_size) | {"sample": not options.greedy}
    trained = {"team_size": max(match.teams[0]), "game_mode": match.game_mode, "car_body": match.car_bodies[0]}
    files, shape = _observation_files(settings, agent, match, options.observation), _input_shape(policy, settings)
    files["policy.onnx"] = policy_graph(policy, shape, not options.greedy)
    settings |= {"trained_in": trained, "agent_id": _agent_id(options.name, files)}
    files |= _runner_files() | _rlbot_files(options.name, settings["agent_id"], match, settings["team_size"])
    files["policy.json"] = json.dumps(settings, indent=2).encode()

    with tempfile.TemporaryDirectory() as draft:
        for file, content in files.items():
            Path(draft, file).write_bytes(content)
        _check_policy(Path(draft), policy, shape)
        if settings["observation"] in ("own", "traced"):
            _check_observation(Path(draft), agent, match, options.observation)
    for file, content in files.items():
        with replacing(folder / file) as output:
            output.write(content)
    return settings | {"match": match.summary(), "files": sorted(files)}


def _agent_id(name: str, files: dict[str, bytes]) -> str:
    """RLBot gives a car to the first process that asks with its id, so no two bots may share one."""
    digest = hashlib.sha256(b"".join([name.encode(), *files.values()])).hexdigest()[:8]
    return f"carl_taichi/{re.sub(r'[^a-z0-9]+', '-', name.lower()).strip('-') or 'bot'}-{digest}"


def _observation_settings(policy: Actor, agent: AgentSpec, match: MatchSpec, team_size: int | None) -> dict[str, Any]:
    options = {name: getattr(agent, name) for name in ("normalize", "invert_orange", "previous_controls")}
    builder, trained = agent.observation, max(match.n_blue, match.n_orange)
    kind, sizes = (
        "own" if callable(builder) else "carl",
        range(1, MAX_TEAM_SIZE + 1) if policy.pools_cars else [trained],
    )
    if isinstance(builder, DefaultObs):
        kind, options = "rlgym", options | {"zero_padding": builder.zero_padding, "scales": builder.scales()}
        sizes = range(1, builder.zero_padding + 1) if builder.zero_padding else sizes
        trained = max(sizes) if policy.is_guest else trained  # its file does not say which sizes it has met
    elif isinstance(builder, DefaultObsV1):
        kind, options = "rlgym1", options | {"has_offsets": builder.has_offsets, "scales": builder.scales()}
    if team_size not in (None, *sizes):
        raise ValueError(f"--team-size must be {' or '.join(map(str, sizes))} for this policy, got {team_size}")
    if match.n_blue != match.n_orange and kind != "rlgym" and not callable(builder):
        raise ValueError(f"a bot plays either side, and this policy was trained for {match.n_blue}v{match.n_orange}")
    return {"team_size": team_size or trained, "observation": kind, **options}


def _observation_files(
    settings: dict[str, Any], agent: AgentSpec, match: MatchSpec, twin: Path | None
) -> dict[str, bytes]:
    """It notes in `settings` which one the runner is to use."""
    from carl_taichi.export.runner.brain import OWN_OBSERVATION

    if twin is not None:
        settings["observation"] = "own"
        return {OWN_OBSERVATION: twin.read_bytes()}
    if settings["observation"] != "own":
        return {}
    try:
        if isinstance(agent.observation, KernelObservation):
            raise ValueError("it is a kernel's, which needs Taichi")
        with _simulation(match, settings["team_size"]) as simulation:
            settings["observation"] = "traced"
            return {"observation.onnx": observation_graph(own_copy(agent.observation), simulation.get_state())}
    except ValueError as error:
        advice = "give its observation in NumPy, with --observation FILE.py"
        raise ValueError(f"the bot could not start, so {advice}: {error}") from error


def _input_shape(policy: Actor, settings: dict[str, Any]) -> tuple[int, ...]:
    """An outside policy's config may name an observation that does not fit it."""
    n_cars, shape = 2 * settings["team_size"], tuple(policy.spec.observation_shape)
    if settings["observation"] == "rlgym":
        size = RLGYM_SHARED_SIZE + RLGYM_CAR_SIZE * (2 * (settings["zero_padding"] or 0) or n_cars)
    elif settings["observation"] == "carl":
        size = observation_layout(n_cars, settings["previous_controls"]).size
    else:
        return shape
    if (size,) != shape and not policy.pools_cars:
        raise ValueError(f"the policy takes observations of shape {shape}, and its options give {size} values")
    return (size,)


def _runner_files() -> dict[str, bytes]:
    """In the folder they import one another directly."""
    values = "".join(f"{name} = {getattr(constants, name)!r}\n" for name in constants.__all__)
    texts = {"constants.py": f'"""{constants.__doc__}"""\n\n{values}', "requirements.txt": REQUIREMENTS}
    for file in RUNNER_FILES:
        source = resources.files(RUNNER).joinpath(file).read_text(encoding="utf-8")
        texts[file] = source.replace(f"from {RUNNER} import", "import").replace(f"from {RUNNER}.", "from ")
    return {file: text.encode() for file, text in texts.items()}


def _rlbot_files(name: str, agent_id: str, match: MatchSpec, team_size: int) -> dict[str, bytes]:
    settings = {
        "name": name,
        "agent_id": agent_id,
        "loadout_file": "loadout.toml",
        "run_command": r"venv\Scripts\python bot.py",
        "run_command_linux": "venv/bin/python bot.py",
    }
    tags = (
        ["heatseeker"]
        if match.game_mode == "heatseeker"
        else ["1v1"] * (min(match.teams[0]) == 1) + ["teamplay"] * (team_size > 1)
    )
    details = {"description": "Trained with carl_taichi", "language": "Python", "tags": tags}
    loadout = {"car_id": CAR_IDS[match.car_bodies[0]]}
    return {
        "bot.toml": tomli_w.dumps({"settings": settings, "details": details}).encode(),
        "loadout.toml": tomli_w.dumps({"blue_loadout": loadout, "orange_loadout": loadout}).encode(),
    }


def _simulation(match: MatchSpec, team_size: int) -> Simulation:
    return simulation_of(match.with_teams(team_size, team_size), 1)


def _check_policy(draft: Path, policy: Actor, shape: Any) -> None:
    """A user's network may do something that tracing does not follow."""
    from carl_taichi.export.runner.brain import session

    observations = torch.rand((CHECKED_ROWS, *shape), generator=torch.Generator().manual_seed(0)) - 0.5
    actions = session(draft / "policy.onnx").run(["actions"], {"observation": observations.numpy()})[0]
    if (share := np.isclose(actions, policy.act(observations), atol=TOLERANCE).mean()) < 0.99:
        raise ValueError(
            f"in ONNX the policy gives only {share:.0%} of its actions: is its network random or stateful?"
        )


def _check_observation(draft: Path, agent: AgentSpec, match: MatchSpec, source: Path | None) -> None:
    """Over some play, the folder's observation must be the one that the policy was trained on."""
    from carl_taichi.export.runner.brain import OWN_OBSERVATION, Brain

    subject = "the traced observation" if source is None else source
    with blaming(draft / OWN_OBSERVATION, called=subject):
        brain = Brain(draft)
    with _simulation(match, brain.settings["team_size"]) as simulation:
        observer = Observer(agent, simulation)
        for _ in Matches(simulation, [scripted("chase", chase)]).play(CHECKED_SECONDS):
            batch, expected = simulation.get_state(), observer()[0].cpu().numpy()
            values = {name: getattr(batch, name).cpu().numpy() for name in constants.KNOWN_IN_THE_GAME}
            shared = ("team_sign", "boost_pad_positions")
            state = SimpleNamespace(**{name: each if name in shared else each[0] for name, each in values.items()})
            for car, wanted in enumerate(expected):
                with blaming(draft / OWN_OBSERVATION, called=subject):
                    got = brain.observe(state, car)
                if got.shape != wanted.shape:
                    raise ValueError(f"{subject} must give shape {wanted.shape}, got {got.shape}")
                if len(wrong := np.flatnonzero(~np.isclose(got, wanted, rtol=TOLERANCE, atol=TOLERANCE))):
                    found = f"{got.flat[wrong[0]]:g} for value {wrong[0]} of car {car}"
                    raise ValueError(f"{subject} gives {found}, where training gave {wanted.flat[wrong[0]]:g}")
