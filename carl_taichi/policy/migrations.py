"""Each older version of the checkpoint format as the next. What was only in the source then is spelled out here."""

from typing import Any

from carl_taichi.articulated.mjcf import load_model
from carl_taichi.constants import ACTION_NVECS
from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.constants.mutators import Mutators
from carl_taichi.env.observe_rlgym import DefaultObs
from carl_taichi.env.specs import AGENT_OPTIONS, AgentSpec
from carl_taichi.policy.spec import agent_as_plain
from carl_taichi.state.match_spec import MATCH_OPTIONS, MatchSpec

VERSION_2_DEFAULTS = {
    "task": "soccar",
    "algorithm": "ppo",
    "team_size": 1,
    "team_sizes": (),
    "matches": 1024,
    "rollout": 32,
    "epochs": 2,
    "minibatches": 16,
    "width": 128,
    "depth": 2,
    "layers": (),
    "learning_rate": 1e-3,
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "clip": 0.2,
    "entropy": 0.005,
    "past_opponents": 0.0,
    "zero_sum": False,
    "optimizer": "adam",
    "sample_share": 1.0,
    "log_barrier": 0.0,
    "mixed_precision": False,
    "features": "raw",
    "input_clip": 8.0,
    "frozen_input_stats": False,
}


def from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 held only the flags."""
    settings = {**VERSION_2_DEFAULTS, **content["settings"], "env": {}}
    tensors = {
        name.replace("_moments.", "_stats.").replace("log_deviation", "log_std"): tensor
        for name, tensor in content["policy"].items()
    }
    if settings["task"] == "soccar":
        rewards = {"goal": 5, "ball_toward_goal": 0.1, "touch_strength": 0.5, "speed_toward_ball": 0.02}
        timing = {"frameskip": 8, "action_delay": 1, "max_ticks": 7200, "no_touch_timeout_seconds": 15}
        settings |= {
            "features": "ego-1",
            "rewards": rewards | {"facing_ball": 0.002},
            "team_spirit": 0.3,
            "random_starts": 0.75,
            "env": {"discrete_actions": True, **timing},
            "observation_shape": [90 + 27 * 2 * settings["team_size"]],
            "actions": {"nvec": list(ACTION_NVECS)},
        }
    else:
        motors = len(tensors["head.log_std"])
        settings["observation_shape"] = [len(tensors["feature_stats.mean"])]
        settings["actions"] = {"low": [-1.0] * motors, "high": [1.0] * motors}
    return content | {"settings": settings, "policy": tensors, "from_code": [], "algorithm": {}}


def from_version_2(content: dict[str, Any]) -> dict[str, Any]:
    """Version 2 held the environment's options in one dict, and named an arena's or a robot's file by its path."""
    settings = VERSION_2_DEFAULTS | content["settings"]
    env, task = dict(settings.pop("env")), settings["task"]
    from_code = {name: None for name in content["from_code"] if name != "env.single_action_space"}
    code = [name for name in ("network", "observation", "actions") if {name, f"env.{name}"} & from_code.keys()]
    spec = {name: settings.pop(name) for name in ("observation_shape", "input_clip", "frozen_input_stats")}
    spec |= {"task": task, "features": settings["features"], "action_space": settings.pop("actions")}
    spec |= {"match": None, "agent": None, "fingerprints": {name: {} for name in code}}

    size, sizes = settings.pop("team_size"), settings.pop("team_sizes")
    width, depth, layers = (settings.pop(name) for name in ("width", "depth", "layers"))
    spec["hidden_sizes"] = () if "network" in code else layers or [width] * depth
    if task == "soccar":
        teams = {
            "n_blue": size,
            "n_orange": size,
            "team_sizes": [(n, n) for n in sizes] if len(set(sizes)) > 1 else None,
        }
        spec |= {"match": _match(teams, env), "agent": _agent(env, code), "task_options": {}}
        if spec["match"]["game_mode"] == "heatseeker":  # the setting was ignored there
            settings["random_starts"] = 0.0
    else:
        if task in ("aerial", "dribble"):
            spec["match"] = _match({"n_blue": 1, "n_orange": 0}, env)
        elif env.get("model_path") is not None:
            env["model_path"] = load_model(env["model_path"], "model_path").text
        spec["task_options"], env = env, {}
    return content | {"spec": spec, "settings": settings | {"env": env}, "from_code": from_code}


def _match(teams: dict[str, Any], env: dict[str, Any]) -> dict[str, Any]:
    """Takes the match's options out of `env`."""
    options = teams | {name: env.pop(name) for name in MATCH_OPTIONS if name in env}
    options["mutators"] = Mutators(**options.get("mutators") or {})
    if options.get("arena") in (None, "soccar"):  # both stood for the mode's built-in one
        options["arena"] = GAME_MODES[options.get("game_mode", "soccar")].court
    return MatchSpec(**options, physics="rocketsim").as_plain()


def _agent(env: dict[str, Any], code: list[str]) -> dict[str, Any]:
    """Takes the agent's options out of `env`."""
    options = {name: env.pop(name) for name in AGENT_OPTIONS if name in env}
    if isinstance(options.get("observation"), dict):
        options["observation"] = DefaultObs(**options["observation"])
    return agent_as_plain(AgentSpec(**options)) | {name: None for name in code if name != "network"}


MIGRATIONS = {1: from_version_1, 2: from_version_2}
