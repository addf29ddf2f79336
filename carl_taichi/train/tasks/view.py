"""How a policy is to see a match: its features, and whether they are mirrored and its actions masked."""

from typing import Any

from carl_taichi.env.specs import AgentSpec
from carl_taichi.policy.as_carl import can_pass_for_carl
from carl_taichi.policy.features import FEATURES
from carl_taichi.policy.spec import can_mirror_and_mask
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.train.config import TrainConfig
from carl_taichi.util.checks import one_of


def view_of(config: TrainConfig, agent: AgentSpec, match: MatchSpec) -> dict[str, Any]:
    """That part of its `PolicySpec`. What the config leaves out is on wherever it is known to be sound."""
    features = _features(config.features, agent, match)
    is_possible = can_mirror_and_mask(features, agent, match)
    mirror = is_possible and _is_symmetric(config, match) if config.mirror is None else config.mirror
    masks = is_possible if config.action_masks is None else config.action_masks
    return {"features": features, "mirror": mirror, "action_masks": masks}


def _features(given: str | None, agent: AgentSpec, match: MatchSpec) -> str:
    """Those in a car's own axes need CARL's observation as it is by default. Equal teams of several cars get a pool."""
    is_usual = agent.observation == "carl" and agent.normalize and not agent.previous_controls
    if given not in (None, "raw") and not (is_usual or (given == "ego" and can_pass_for_carl(agent, match))):
        also = ", or one of RLGym's with equal teams" * (given == "ego")
        raise ValueError(
            f"features={given!r} needs observation='carl', normalize=True and previous_controls=False{also}"
        )
    if given or not is_usual:
        return one_of("features", given or "raw", FEATURES)
    has_teams = match.n_blue == match.n_orange > 1
    if match.game_mode == "soccar" and match.arena.name is not None:  # the prediction knows that ball and arena alone
        return "predictive-teams" if has_teams else "predictive"
    return "teams" if has_teams else "ego"


def _is_symmetric(config: TrainConfig, match: MatchSpec) -> bool:
    """The user's own rewards, end conditions or arena may tell left from right, which a mirrored policy cannot."""
    own_code = [config.env.get(f"{kind}_funcs") for kind in ("reward", "termination", "truncation")]
    return match.arena.name is not None and not any([*own_code, *map(callable, config.rewards or ())])
