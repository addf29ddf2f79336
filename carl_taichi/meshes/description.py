"""The TOML file that describes an arena: `Arena`'s options, and the mesh that they are for."""

import difflib
import io
import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from carl_taichi.meshes.layout import LAYOUT_OPTIONS

FORMAT_VERSION = 1
MAX_BYTES = 1 << 20
KEYS = ("version", "mesh", "scale", "up", *LAYOUT_OPTIONS)
IN_FOLDER = "arena.toml"


def description_beside(mesh: Path) -> Path | None:
    """`room.toml` for `room.obj`, or `arena.toml` in a folder of .cmf files, in either case of letters."""
    folder, name = (mesh, IN_FOLDER) if mesh.is_dir() else (mesh.parent, f"{mesh.stem}.toml")
    return next((path for path in sorted(folder.iterdir()) if path.name.lower() == name.lower()), None)


def read_description(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the {MAX_BYTES:,} bytes that an arena's description may be")
    try:
        options = tomllib.loads(decoded(path.read_bytes()))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    version = options.pop("version", FORMAT_VERSION)
    if isinstance(version, str):
        raise ValueError(f"{path}: version must be a number without quotes, got {version!r}")
    if version != FORMAT_VERSION:
        raise ValueError(f"{path} has version {version!r}, but this carl_taichi reads version {FORMAT_VERSION}")
    for key in options.keys() - set(KEYS):
        close = difflib.get_close_matches(key.lower(), KEYS, n=1)
        raise ValueError(
            f"{path} has no use for {key!r}; "
            + (f"did you mean {close[0]!r}?" if close else f"its keys are {', '.join(KEYS)}")
        )
    if not isinstance(options.get("mesh", ""), str):
        raise ValueError(f"{path}: mesh must be a file name in quotes, got {options['mesh']!r}")
    return options


def description_text(options: Mapping[str, Any]) -> str:
    return tomli_w.dumps({"version": FORMAT_VERSION, **options})


def decoded(content: bytes) -> str:
    """Text in any Unicode encoding, with any line ends. Other bytes can only be in names and comments."""
    return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), errors="replace").read()
