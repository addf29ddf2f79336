"""Writes a bot folder, and checks it against the policy."""

import json
import re
import tempfile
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
from carl_taichi.env.observer import Observer
from carl_taichi.env.specs import AgentSpec
from carl_taichi.env.terms.term import KernelObservation
from carl_taichi.export.graphs import KNOWN_IN_THE_GAME, observation_graph, policy_graph
from carl_taichi.export.runner import constants
from carl_taichi.play.agents import scripted
from carl_taichi.play.matches import Matches
from carl_taichi.play.matchmaking import simulation_of
from carl_taichi.play.scripted import chase
from carl_taichi.policy.policy import Policy
from carl_taichi.simulation import Simulation
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.util.extras import require
from carl_taichi.util.files import check_writable, replacing
from carl_taichi.util.userfiles import blaming

RUNNER = "carl_taichi.export.runner"
RUNNER_FILES = ("bot.py", "brain.py", "observations.py", "packets.py")
REQUIREMENTS = "numpy\nonnxruntime\nrlbot>=2.0.0b56\n"
CAR_IDS = {"octane": 23, "dominus": 403, "plank": 24, "breakout": 22, "hybrid": 31, "merc": 30}  # the game's
STANDARD_PITCH = ("soccar", "heatseeker")  # the modes whose pads and observations the runner knows
LONGEST_NAME = 64
CHECKED_ROWS, CHECKED_SECONDS = 1024, 10
TOLERANCE = 1e-3


def export(
    policy: Policy, folder: Path, name: str, team_size: int | None, sample: bool, own_observation: Path | None
) -> dict[str, Any]:
    """Gives what `policy.json` holds, with "files", and "notes" for the user. Nothing is written unless all is well."""
    for module in ("onnx", "onnxscript", "onnxruntime"):
        require(module, "export", extra="export")
    from carl_taichi.export.runner.brain import FORMAT, OWN_OBSERVATION, VERSION

    agent, match = policy.spec.agent, policy.spec.match
    if agent is None or match is None:
        raise ValueError(f"only a policy for matches makes a bot, and this one's task is {policy.spec.task}")
    if not (name.strip() and name.isprintable() and len(name) <= LONGEST_NAME):
        raise ValueError(f"--name must be 1 to {LONGEST_NAME} printable characters, got {name!r}")
    check_writable(folder / "policy.onnx")

    agent_id = f"carl_taichi/{re.sub(r'[^a-z0-9]+', '-', name.lower()).strip('-') or 'bot'}"
    settings: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "agent_id": agent_id,
        "frameskip": agent.frameskip,
    }
    settings |= {"frameskip": agent.frameskip, "action_delay": agent.action_delay}
    settings |= _observation_settings(policy, agent, match, team_size)
    files, notes = _runner_files() | _rlbot_files(name, agent_id, match.car_bodies[0]), []
    if own_observation is not None:
        settings["observation"], files[OWN_OBSERVATION] = "own", own_observation.read_bytes()
    elif settings["observation"] == "own":
        try:
            files["observation.onnx"], settings["observation"] = (
                _traced_observation(agent, match, settings["team_size"]),
                "traced",
            )
        except ValueError as error:
            notes.append(f"the bot cannot start until you give its observation with --observation FILE.py: {error}")
    if settings["action_delay"] == 0:
        notes.append("the policy was trained with no action delay, and in the game it will have a tick's")
    if differences := ["arena"] * (match.arena.name is None) + ["mutators"] * (match.mutators is not None):
        notes.append(
            f"the policy was trained with its own {' and '.join(differences)}, which the game will not give it"
        )
    shape = policy.spec.observation_shape
    if policy.pools_cars:
        shape = (observation_layout(2 * settings["team_size"], False, match.game_mode).size,)
    if (size := _stock_size(settings)) is not None and (size,) != tuple(shape):
        raise ValueError(f"the policy takes observations of shape {tuple(shape)}, and its options give {size} values")
    files["policy.onnx"] = policy_graph(policy, shape, sample)
    files["policy.json"] = json.dumps(settings, indent=2).encode()

    with tempfile.TemporaryDirectory() as draft:
        for file, content in files.items():
            Path(draft, file).write_bytes(content)
        _check_policy(Path(draft), policy, shape)
        if own_observation is not None or settings["observation"] == "traced":
            _check_observation(Path(draft), agent, match, own_observation)
    for file, content in files.items():
        with replacing(folder / file) as output:
            output.write(content)
    return settings | {"match": match.summary(), "files": sorted(files), "notes": notes}


def _observation_settings(policy: Policy, agent: AgentSpec, match: MatchSpec, team_size: int | None) -> dict[str, Any]:
    """`team_size` is the most cars a side that the bot sees."""
    options = {name: getattr(agent, name) for name in ("normalize", "invert_orange", "previous_controls")}
    kind, trained = agent.observation, max(match.n_blue, match.n_orange)
    sizes = range(1, MAX_TEAM_SIZE + 1) if policy.pools_cars else [trained]
    if isinstance(builder := kind, DefaultObs):
        kind, options = "rlgym", options | {"zero_padding": builder.zero_padding, "scales": builder.scales()}
        sizes = range(1, builder.zero_padding + 1) if builder.zero_padding else sizes
    if team_size not in (None, *sizes):
        raise ValueError(f"--team-size must be {' or '.join(map(str, sizes))} for this policy, got {team_size}")
    known = not callable(kind) and match.game_mode in STANDARD_PITCH
    return {"team_size": team_size or trained, "observation": kind if known else "own", **options}


def _stock_size(settings: dict[str, Any]) -> int | None:
    """An outside policy's config may name an observation that does not fit it."""
    if settings["observation"] == "rlgym":
        return RLGYM_SHARED_SIZE + RLGYM_CAR_SIZE * 2 * int(settings["zero_padding"] or settings["team_size"])
    if settings["observation"] == "carl":
        return observation_layout(2 * settings["team_size"], settings["previous_controls"]).size
    return None


def _runner_files() -> dict[str, bytes]:
    """In the folder they import one another directly."""
    values = "".join(f"{name} = {getattr(constants, name)!r}\n" for name in constants.__all__)
    texts = {"constants.py": f'"""{constants.__doc__}"""\n\n{values}', "requirements.txt": REQUIREMENTS}
    for file in RUNNER_FILES:
        source = resources.files(RUNNER).joinpath(file).read_text(encoding="utf-8")
        texts[file] = source.replace(f"from {RUNNER} import", "import").replace(f"from {RUNNER}.", "from ")
    return {file: text.encode() for file, text in texts.items()}


def _rlbot_files(name: str, agent_id: str, body: str) -> dict[str, bytes]:
    settings = {
        "name": name,
        "agent_id": agent_id,
        "loadout_file": "loadout.toml",
        "run_command": r"venv\Scripts\python bot.py",
        "run_command_linux": "venv/bin/python bot.py",
    }
    details = {"description": "Trained with carl_taichi", "language": "Python"}
    loadout = {"car_id": CAR_IDS[body]}
    return {
        "bot.toml": tomli_w.dumps({"settings": settings, "details": details}).encode(),
        "loadout.toml": tomli_w.dumps({"blue_loadout": loadout, "orange_loadout": loadout}).encode(),
    }


def _simulation(match: MatchSpec, team_size: int) -> Simulation:
    return simulation_of(match.with_teams(team_size, team_size), 1)


def _traced_observation(agent: AgentSpec, match: MatchSpec, team_size: int) -> bytes:
    if isinstance(agent.observation, KernelObservation):
        raise ValueError("it is a kernel's, which needs Taichi")
    if not callable(agent.observation):
        raise ValueError(f"the runner knows the observations of {' and '.join(STANDARD_PITCH)} only")
    with _simulation(match, team_size) as simulation:
        return observation_graph(agent.observation, simulation.get_state())


def _check_policy(draft: Path, policy: Policy, shape: Any) -> None:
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
            values = {name: getattr(batch, name).cpu().numpy() for name in KNOWN_IN_THE_GAME}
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
