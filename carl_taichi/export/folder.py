"""Writes a bot folder, and checks it against the policy."""

import importlib.util
import json
import re
import tempfile
from importlib import resources
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from carl_taichi.constants import MAX_TEAM_SIZE
from carl_taichi.env.layout import RLGYM_CAR_SIZE, RLGYM_SHARED_SIZE, observation_layout
from carl_taichi.env.observe_rlgym import DefaultObs
from carl_taichi.env.observer import Observer
from carl_taichi.env.terms.term import KernelObservation
from carl_taichi.export.graphs import KNOWN_IN_THE_GAME, observation_graph, policy_graph
from carl_taichi.export.runner import constants
from carl_taichi.play.agents import scripted
from carl_taichi.play.matches import Matches
from carl_taichi.play.scripted import chase
from carl_taichi.simulation import Simulation
from carl_taichi.train.players import observer_options, timing_of
from carl_taichi.train.policy import Policy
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
    if missing := [each for each in ("onnx", "onnxscript", "onnxruntime") if not importlib.util.find_spec(each)]:
        raise ValueError(f"export needs more packages: pip install {' '.join(missing)}")
    from carl_taichi.export.runner.brain import FORMAT, OWN_OBSERVATION, VERSION

    if policy.settings.task != "soccar":
        raise ValueError(f"only a policy for matches makes a bot, and this one's task is {policy.settings.task}")
    if not (name.strip() and name.isprintable() and len(name) <= LONGEST_NAME):
        raise ValueError(f"--name must be 1 to {LONGEST_NAME} printable characters, got {name!r}")
    check_writable(folder / "policy.onnx")

    agent_id = f"carl_taichi/{re.sub(r'[^a-z0-9]+', '-', name.lower()).strip('-') or 'bot'}"
    settings = {"format": FORMAT, "version": VERSION, "agent_id": agent_id, **timing_of(policy)}
    settings |= _observation_settings(policy, team_size)
    files, notes = _runner_files() | _rlbot_files(name, agent_id, policy.env_options.get("car_body")), []
    if own_observation is not None:
        settings["observation"], files[OWN_OBSERVATION] = "own", own_observation.read_bytes()
    elif settings["observation"] == "own":
        try:
            files["observation.onnx"], settings["observation"] = _traced_observation(policy), "traced"
        except ValueError as error:
            notes.append(f"the bot cannot start until you give its observation with --observation FILE.py: {error}")
    if settings["action_delay"] == 0:
        notes.append("the policy was trained with no action delay, and in the game it will have a tick's")
    shape = policy.settings.observation_shape
    if policy.pools_cars:
        mode = policy.env_options.get("game_mode", "soccar")
        shape = (observation_layout(2 * settings["team_size"], False, mode).size,)
    if (size := _stock_size(settings)) is not None and (size,) != tuple(shape):
        raise ValueError(f"the policy takes observations of shape {tuple(shape)}, and its options give {size} values")
    files["policy.onnx"] = policy_graph(policy, shape, sample)
    files["policy.json"] = json.dumps(settings, indent=2).encode()

    with tempfile.TemporaryDirectory() as draft:
        for file, content in files.items():
            Path(draft, file).write_bytes(content)
        _check_policy(Path(draft), policy, shape)
        if own_observation is not None or settings["observation"] == "traced":
            _check_observation(Path(draft), policy, own_observation)
    for file, content in files.items():
        with replacing(folder / file) as output:
            output.write(content)
    return settings | {"files": sorted(files), "notes": notes}


def _observation_settings(policy: Policy, team_size: int | None) -> dict[str, Any]:
    """`team_size` is the most cars a side that the bot sees."""
    options = {"normalize": True, "invert_orange": True, "previous_controls": False} | observer_options(policy)
    kind, padding = options.pop("observation", "carl"), options.pop("zero_padding", DefaultObs.zero_padding)
    sizes = range(1, MAX_TEAM_SIZE + 1) if policy.pools_cars else [policy.settings.team_size]
    if kind == "rlgym" or isinstance(kind, DefaultObs):
        builder = kind if isinstance(kind, DefaultObs) else DefaultObs(padding)
        kind, options = "rlgym", options | {"zero_padding": builder.zero_padding, "scales": builder.scales()}
        sizes = range(1, builder.zero_padding + 1) if builder.zero_padding else sizes
    if team_size not in (None, *sizes):
        raise ValueError(f"--team-size must be {' or '.join(map(str, sizes))} for this policy, got {team_size}")
    known = not callable(kind) and policy.env_options.get("game_mode", "soccar") in STANDARD_PITCH
    return {"team_size": team_size or policy.settings.team_size, "observation": kind if known else "own", **options}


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


def _rlbot_files(name: str, agent_id: str, body: Any) -> dict[str, bytes]:
    settings = {
        "name": name,
        "agent_id": agent_id,
        "loadout_file": "loadout.toml",
        "run_command": r"venv\Scripts\python bot.py",
        "run_command_linux": "venv/bin/python bot.py",
    }
    details = {"description": "Trained with carl_taichi", "language": "Python"}
    loadout = {"car_id": CAR_IDS[body if isinstance(body, str) else body[0] if body else "octane"]}
    return {
        "bot.toml": _toml(settings=settings, details=details),
        "loadout.toml": _toml(blue_loadout=loadout, orange_loadout=loadout),
    }


def _toml(**tables: dict[str, Any]) -> bytes:
    """A printable string, or a whole number, is written the same in JSON."""
    lines = []
    for table, values in tables.items():
        lines += [
            f"[{table}]",
            *(f"{key} = {json.dumps(each, ensure_ascii=False)}" for key, each in values.items()),
            "",
        ]
    return "\n".join(lines).encode()


def _simulation(policy: Policy, team_size: int) -> Simulation:
    return Simulation(1, team_size, team_size, device="cpu", game_mode=policy.env_options.get("game_mode", "soccar"))


def _traced_observation(policy: Policy) -> bytes:
    if isinstance(function := policy.env_options.get("observation"), KernelObservation):
        raise ValueError("it is a kernel's, which needs Taichi")
    if not callable(function):
        raise ValueError(f"the runner knows the observations of {' and '.join(STANDARD_PITCH)} only")
    with _simulation(policy, policy.settings.team_size) as simulation:
        return observation_graph(function, simulation.get_state())


def _check_policy(draft: Path, policy: Policy, shape: Any) -> None:
    """A user's network may do something that tracing does not follow."""
    from carl_taichi.export.runner.brain import session

    observations = torch.rand((CHECKED_ROWS, *shape), generator=torch.Generator().manual_seed(0)) - 0.5
    actions = session(draft / "policy.onnx").run(["actions"], {"observation": observations.numpy()})[0]
    if (share := np.isclose(actions, policy.act(observations), atol=TOLERANCE).mean()) < 0.99:
        raise ValueError(
            f"in ONNX the policy gives only {share:.0%} of its actions: is its network random or stateful?"
        )


def _check_observation(draft: Path, policy: Policy, source: Path | None) -> None:
    """Over some play, the folder's observation must be the one that the policy was trained on."""
    from carl_taichi.export.runner.brain import OWN_OBSERVATION, Brain

    subject = "the traced observation" if source is None else source
    with blaming(draft / OWN_OBSERVATION, called=subject):
        brain = Brain(draft)
    with _simulation(policy, brain.settings["team_size"]) as simulation:
        observer = Observer(simulation, **observer_options(policy))
        for _ in Matches(simulation, [scripted("chase", chase)]).play(CHECKED_SECONDS):
            batch, expected = simulation.get_state(), observer()[0].numpy()
            values = {name: getattr(batch, name).numpy() for name in KNOWN_IN_THE_GAME}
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
