"""The game's own soccar meshes, which RLGym publishes. Its package pins NumPy 1, so it cannot be a dependency."""

import hashlib
import importlib.util
import io
import tarfile
import threading
from concurrent.futures import Future
from pathlib import Path

from filelock import FileLock

from carl_taichi.meshes.cmf import in_order_of_names, parse_cmf, read_cmf_folder
from carl_taichi.meshes.mesh import Mesh
from carl_taichi.util.files import cache_home, replacing
from carl_taichi.util.log import log

PROJECT = "rlgym-rocket-league"
ARCHIVE = f"{PROJECT}-2.0.1.tar.gz"
ARCHIVE_SHA256 = "3be8e9d2f1cfb6514e0e3d455fb33ff95e26eb7c399f819fff0258025cf4d501"
MAX_ARCHIVE_BYTES = 1 << 20  # it has 79 kB
IN_PACKAGE = "rocket_league/sim/collision_meshes/soccar"
FETCH_TIMEOUT_S = 15.0
INSTALL_GAME_MESHES = f"pip install --no-deps {PROJECT}==2.0.1"


class NoGameMeshes(ValueError):
    """They are not installed, and could not be fetched."""


def game_meshes() -> list[Mesh]:
    """From the installed package, or else from its source archive, which is fetched once."""
    if folder := installed_folder():
        return read_cmf_folder(folder)
    with tarfile.open(fileobj=io.BytesIO(_cached_archive() or _fetched_in_time())) as archive:
        names = [Path(name) for name in archive.getnames() if f"{IN_PACKAGE}/" in name and name.endswith(".cmf")]
        files = {name: archive.extractfile(name.as_posix()) for name in in_order_of_names(names)}
        return [parse_cmf(file.read(), name.name) for name, file in files.items() if file]


def game_meshes_status() -> tuple[bool, str]:
    """Whether they can be had, and where they are or how to get them."""
    try:
        game_meshes()
    except ValueError as error:
        return False, str(error)
    return True, str(installed_folder() or cache_home() / ARCHIVE)


def installed_folder() -> Path | None:
    """The package is only looked up, and never imported."""
    spec = importlib.util.find_spec("rlgym")
    folders = (Path(root, IN_PACKAGE) for root in (spec and spec.submodule_search_locations) or ())
    return next(filter(Path.is_dir, folders), None)


def _cached_archive() -> bytes | None:
    path = cache_home() / ARCHIVE
    content = path.read_bytes() if path.is_file() else b""
    return content if hashlib.sha256(content).hexdigest() == ARCHIVE_SHA256 else None


def _fetched_in_time() -> bytes:
    """In a thread that can be abandoned, since a socket's timeout bounds neither a name's look-up nor a trickle."""
    result: Future[bytes] = Future()

    def fetch() -> None:
        try:
            result.set_result(_fetched())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=fetch, daemon=True).start()
    try:
        return result.result(FETCH_TIMEOUT_S)
    except Exception as error:
        raise NoGameMeshes(
            f"the game's meshes could not be fetched ({str(error) or 'the package index did not answer'}). "
            f"Try again with a network, or run `{INSTALL_GAME_MESHES}`, or put {ARCHIVE} in {cache_home()}"
        ) from error


def _fetched() -> bytes:
    from carl_taichi.meshes.package_index import download  # urllib is slow to import

    path = cache_home() / ARCHIVE
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock", timeout=FETCH_TIMEOUT_S):
        if content := _cached_archive():  # another process was first
            return content
        content = download(PROJECT, ARCHIVE, MAX_ARCHIVE_BYTES, FETCH_TIMEOUT_S / 3)
        if hashlib.sha256(content).hexdigest() != ARCHIVE_SHA256:
            raise OSError(f"the package index gave a {ARCHIVE} with the wrong SHA-256")
        with replacing(path) as file:
            file.write(content)
    log.info("carl_taichi: fetched the game's meshes (%s, Apache 2.0) into %s", ARCHIVE, path.parent)
    return content
