"""Configs that come with the package, for `carl-taichi train --recipe NAME`. Each is a file to read and to copy."""

from pathlib import Path

from carl_taichi.train.config import TrainConfig, load_config
from carl_taichi.util.checks import one_of

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))}


def load_recipe(name: str) -> TrainConfig:
    return load_config(RECIPES[one_of("recipe", name, RECIPES)])
