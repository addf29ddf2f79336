"""Fetching the game's meshes, from an index on this machine that serves a made-up archive."""

import base64
import functools
import hashlib
import http.server
import io
import os
import socket
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from carl_taichi import Arena
from carl_taichi.meshes import arena, game_meshes
from carl_taichi.meshes.cmf import write_cmf_folder
from carl_taichi.meshes.game_meshes import ARCHIVE, PROJECT
from carl_taichi.meshes.stored import arena_from_arrays, arena_to_arrays

PARTS = [([(0, 0, z), (900, 0, z), (0, 900, z)], [(0, 1, 2)]) for z in range(100, 1300, 100)]


@pytest.fixture(autouse=True)
def archive(tmp_path, monkeypatch):
    """Nothing is installed or cached, and no index is set but the one that a test names."""
    write_cmf_folder(Arena(PARTS).parts, tmp_path / "meshes")
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        tar.add(tmp_path / "meshes", f"{PROJECT}-2.0.1/rlgym/{game_meshes.IN_PACKAGE}")
    monkeypatch.setattr(game_meshes, "ARCHIVE_SHA256", hashlib.sha256(packed.getvalue()).hexdigest())
    monkeypatch.setattr(game_meshes, "installed_folder", lambda: None)
    for name in ("_named", "_default_soccar"):
        monkeypatch.setattr(arena, name, functools.cache(getattr(arena, name).__wrapped__))
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_")) or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("CARL_TAICHI_CACHE", str(tmp_path / "cache"))
    return packed.getvalue()


@pytest.fixture
def index(archive, monkeypatch):
    class Index(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers["Authorization"]))
            self.send_response(200)
            self.end_headers()
            page = f'<a href="/old.tar.gz">old</a> <a href="../../files/{ARCHIVE}#sha256=0">new</a>'
            self.wfile.write(server.archive if self.path.startswith("/files/") else page.encode())

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Index) as server:
        server.requests, server.archive, server.url = [], archive, f"http://127.0.0.1:{server.server_port}/simple"
        monkeypatch.setenv("PIP_INDEX_URL", server.url)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_many_callers_fetch_once_and_one_line_says_so(index, capsys):
    with ThreadPoolExecutor(6) as pool:
        arenas = list(pool.map(Arena, 6 * ["rlgym"]))
    assert arenas == 6 * [Arena(PARTS)] == 6 * [arena.load_arena(None, "heatseeker")]
    assert [path for path, _ in index.requests] == [f"/simple/{PROJECT}/", f"/files/{ARCHIVE}"]
    assert capsys.readouterr().err.count("\n") == 1


def test_a_damaged_copy_is_fetched_again(index, tmp_path):
    Arena("rlgym")
    (tmp_path / "cache" / ARCHIVE).write_bytes(b"half")
    assert (Arena("rlgym"), len(index.requests)) == (Arena(PARTS), 4)


@pytest.mark.parametrize("how", ["pip.conf", "uv", "uv.toml", "extra", "find-links"])
def test_the_users_own_index_is_used(how, index, archive, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "empty").as_uri())
    if how == "pip.conf":
        (tmp_path / how).write_text(f"[global]\nindex_url = {index.url.replace('//', '//me:a%40b@')}/\n")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / how))
        monkeypatch.delenv("PIP_INDEX_URL")
    elif how == "uv.toml":
        (tmp_path / "uv").mkdir()
        (tmp_path / "uv" / how).write_text(f'[[index]]\nurl = "{index.url}"\n')
    elif how == "find-links":
        (tmp_path / ARCHIVE).write_bytes(archive)
        monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    else:
        monkeypatch.setenv({"uv": "UV_DEFAULT_INDEX", "extra": "PIP_EXTRA_INDEX_URL"}[how], index.url)
    assert Arena("rlgym") == Arena(PARTS)
    password = f"Basic {base64.b64encode(b'me:a@b').decode()}" if how == "pip.conf" else None
    assert [sent for _, sent in index.requests] == [password] * 2 * (how != "find-links")


@pytest.mark.parametrize("trouble", ["SHA-256", "no index", "did not answer|timed out"])
def test_without_them_the_default_is_the_built_in_arena_and_says_why(trouble, index, tmp_path, monkeypatch):
    index.archive = b"something else"
    monkeypatch.setattr(game_meshes, "FETCH_TIMEOUT_S", 0.3 if "answer" in trouble else 30)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        if trouble == "no index":
            monkeypatch.setenv("PIP_NO_INDEX", "1")
        elif "answer" in trouble:
            monkeypatch.setenv("PIP_INDEX_URL", f"http://me:secret@127.0.0.1:{silent.getsockname()[1]}")
        with pytest.warns(UserWarning, match=f"built-in arena.*({trouble})"):
            assert arena.load_arena(None).name == "soccar"
        with pytest.raises(ValueError, match="could not be fetched"):
            Arena("rlgym")
        found, advice = game_meshes.game_meshes_status()
    assert (found, "pip install --no-deps" in advice, "secret" in advice) == (False, True, False)
    assert not (tmp_path / "cache" / ARCHIVE).exists()


def test_a_file_names_the_games_meshes_and_holds_any_others(index):
    for each, held in ((Arena("rlgym", goal_line=900), 0), (Arena(PARTS), 12), (Arena("hoops"), 5)):
        header, arrays = arena_to_arrays(each)
        again = arena_from_arrays(header, arrays)
        assert (again, again.name, len(arrays.get("arena_part_sizes", np.zeros(0)))) == (each, each.name, held)
