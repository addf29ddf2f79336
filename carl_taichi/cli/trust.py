"""`carl-taichi accuracy` and `carl-taichi soak`."""

from typing import Any

from carl_taichi.cli import accuracy, soak


def add_to(commands: Any) -> None:
    accuracy.add_to(commands)
    soak.add_to(commands)
