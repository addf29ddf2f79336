"""Refuses a policy that learned another game than the one that RLBot will give it."""

import numpy as np

from carl_taichi.constants.modes import GAME_MODES
from carl_taichi.export.runner.constants import STANDARD_MODES
from carl_taichi.meshes.arena import load_arena
from carl_taichi.state.match_spec import MatchSpec
from carl_taichi.state.rules import mutator_values


def check_fits_the_game(match: MatchSpec, *, custom_match: bool) -> None:
    """The game's menus can change its map and its mutators, but the bot knows only the standard pads."""
    if match.game_mode not in STANDARD_MODES:
        raise ValueError(f"a bot plays {' or '.join(STANDARD_MODES)}, and this policy is for {match.game_mode}")
    own, standard = match.arena, load_arena("soccar", match.game_mode)
    has_other_pads = (own.layout.big_pads, own.layout.small_pads) != (
        standard.layout.big_pads,
        standard.layout.small_pads,
    )
    has_other_goals = (own.layout.goal_line, own.goal_centre) != (standard.layout.goal_line, standard.goal_centre)
    parts = ["boost pads"] * has_other_pads + ["goals"] * has_other_goals
    differences = [f"an arena with other {' and '.join(parts)}"] * bool(parts)
    if names := _mutators_unlike_the_game(match):
        differences.append(f"the mutators {', '.join(names)}")
    if has_other_pads or (differences and not custom_match):
        advice = "" if has_other_pads else ". If you will set the game up so, add --custom-match"
        raise ValueError(f"the policy learned {' and '.join(differences)}, which the game will not give it{advice}")


def _mutators_unlike_the_game(match: MatchSpec) -> list[str]:
    """A mutator that was randomised about the game's value has prepared the policy for it."""
    changes = {} if match.mutators is None else match.mutators.changes()
    game = mutator_values(None, GAME_MODES[match.game_mode], match.arena.layout.goal_line, 1)
    return [
        name
        for name, value in changes.items()
        if isinstance(value, str) or not np.isclose(np.clip(game[name], np.min(value), np.max(value)), game[name])
    ]
