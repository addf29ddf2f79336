"""Each start is a process of its own, with small kernels and without torch."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from carl_taichi.runtime import cache, native, processor
from tests.support import ROOT

PROGRAM = """
import os, numpy as np
from carl_taichi.runtime import kernel, processor, runtime
from carl_taichi.runtime.launch import device_array
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import Ints, Static

STEP = int(os.environ.get("STEP", 1))
exec(os.environ.get("BEFORE", ""))

class Counter(Static):
    def __init__(self):
        self.total, builder = ti.field(ti.i32), ti.FieldsBuilder()
        builder.dense(ti.i, 1).place(self.total)
        self.identity, self.tree_id = STEP, builder.finalize().id

def count(counter: Counter, x: Ints) -> None:
    ti.static_print("traced")
    for index in range(1):
        counter.total[index] += 30 * STEP
        x[index] = counter.total[index]

count = (kernel.stock_kernel if "BUILT_IN" in os.environ else kernel.kernel)(count)
runtime.start("cpu", int(os.environ.get("PRECISION", 32)))
x = device_array(np.zeros(1, np.int32))
for counter in [Counter() for _ in range(int(os.environ.get("COUNTERS", 1)))]:
    count(counter, x)
    print(np.ctypeslib.as_array((np.ctypeslib.ctypes.c_int32 * 1).from_address(x.words[-1]))[0], flush=True)
exec(os.environ.get("AFTER", ""))
"""
NOTICE = "carl_taichi: compiling kernels"
on_posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX's names, limits or terminals")


class Starter:
    """Starts the program on one path. `filled` is a cache that it has used."""

    def __init__(self, folder, is_native):
        self.program, self.filled, self.is_native = folder / "program.py", folder / "filled", is_native
        self.program.write_text(PROGRAM)
        done = self(self.filled)
        assert (result(done), done.stderr.count("\n")) == (30, 1)
        assert done.stderr.startswith(NOTICE)

    def __call__(self, folder, stderr=subprocess.PIPE, package=ROOT, **variables):
        variables = {"CARL_TAICHI_NATIVE": str(int(self.is_native)), "PYTHONPATH": str(package)} | variables
        environment = os.environ | {"CARL_TAICHI_CACHE": str(folder)} | variables
        return subprocess.run(
            [sys.executable, self.program], env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True
        )


def result(done):
    assert done.returncode == 0, done.stderr
    return int(done.stdout.split()[-1])


def is_warm(done):
    return (result(done), done.stderr, "[" in done.stdout) == (30, "", False)  # Taichi's warnings have brackets


def kernels_in(folder):
    return {path for path in folder.rglob("*") if path.suffix in (".code", ".tic")}


@pytest.fixture(scope="module")
def start_native(tmp_path_factory):
    if native.obstacle():
        pytest.skip(native.obstacle())
    return Starter(tmp_path_factory.mktemp("native"), True)


@pytest.fixture(scope="module")
def start_plain(tmp_path_factory):
    return Starter(tmp_path_factory.mktemp("plain"), False)


@pytest.fixture(params=["native", "plain"])
def start(request):
    return request.getfixturevalue(f"start_{request.param}")


@pytest.fixture
def warm(start, tmp_path):
    return shutil.copytree(start.filled, tmp_path / "cache")


def test_a_warm_start_is_silent_and_stores_nothing_new_whatever_the_folders_name(start, warm):
    """In an ASCII locale, or in Windows' code page."""
    folder = warm.rename(warm.with_name("caché" + os.fsdecode(b"\xe9" * (sys.platform == "linux"))))
    before = kernels_in(folder)
    assert is_warm(start(folder, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0", TMPDIR=str(folder)))
    assert kernels_in(folder) == before


def test_a_changed_global_is_never_served_from_the_cache(start, warm):
    assert result(start(warm, STEP="2")) == 60


def test_what_was_compiled_for_another_processor_is_not_used(start, warm):
    if processor.name_in_taichi() is None:
        pytest.skip("needs an LLVM that can be asked for the processor's name")
    done = start(warm, BEFORE="(other := processor.named('nehalem')).__enter__()")
    assert (result(done), done.stderr.startswith(NOTICE)) == (30, True)


def test_a_killed_process_keeps_what_it_compiled(start_native, tmp_path):
    assert start_native(tmp_path, AFTER="os._exit(9)").returncode == 9
    assert is_warm(start_native(tmp_path))


def test_processes_that_start_together_share_the_cache(start, tmp_path):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(start, [tmp_path] * 2))
    assert [(result(done), "[" in done.stdout) for done in runs] == [(30, False)] * 2
    assert is_warm(start(tmp_path))
    if start.is_native:
        assert sum(NOTICE in done.stderr for done in runs) == 1


DAMAGE = {
    "cut short": lambda data: data[: len(data) // 2],
    "a flipped bit": lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:],
    "huge lengths": lambda data: data[:8] + b"\xff" * 32 + data[40:],
}


@pytest.mark.parametrize(
    ("start", "suffix", "damage"),
    [("plain", ".tic", "huge lengths"), ("plain", ".tcb", "cut short"), ("native", ".code", "a flipped bit")],
    indirect=["start"],
)
def test_damaged_files_are_replaced(start, warm, suffix, damage):
    path = max(warm.rglob(f"*{suffix}"), key=os.path.getsize)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    done = start(warm)
    assert (result(done), done.stderr.startswith(NOTICE)) == (30, True)
    assert is_warm(start(warm))


def test_a_lock_that_a_killed_taichi_left_is_broken(start_plain, tmp_path):
    shutil.copytree(start_plain.filled, tmp_path, dirs_exist_ok=True)
    (lock := next(tmp_path.rglob("ticache.tcb")).with_suffix(".lock")).touch()
    assert start_plain(tmp_path).stdout.split() == ["traced", "30"]
    assert not lock.exists()
    assert kernels_in(tmp_path)


def test_a_folder_that_cannot_be_made_costs_only_time(start, tmp_path):
    (file := tmp_path / "file").touch()
    done = start(file)
    assert (result(done), done.stderr.count("\n")) == (30, 1)
    assert "Set CARL_TAICHI_CACHE" in done.stderr


READ_ONLY = """
import sys
WRITING = os.O_WRONLY | os.O_RDWR
def refuse(event, arguments):  # permissions would not stop root
    writes = event in ("os.mkdir", "os.remove", "os.utime") or event == "open" and arguments[2] & WRITING
    if writes and str(arguments[0]).startswith(os.environ["CARL_TAICHI_CACHE"]):
        raise PermissionError
sys.addaudithook(refuse)
"""


def test_a_warm_cache_is_used_although_it_is_read_only(start, warm):
    before = {path: path.stat().st_mtime_ns for path in warm.rglob("*")}
    assert is_warm(start(warm, BEFORE=READ_ONLY))
    assert {path: path.stat().st_mtime_ns for path in warm.rglob("*")} == before


@on_posix
@pytest.mark.parametrize(
    ("start", "room"), [("native", 10), ("native", 4096), ("plain", 10), ("plain", 4096)], indirect=["start"]
)
def test_a_full_disk_costs_only_time(start, room, tmp_path):
    """`room` is the bytes that any file may have, in the cache or in the temporary folder."""
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    done = start(tmp_path, BEFORE=limit, PYTHONDONTWRITEBYTECODE="1")
    assert (done.returncode, done.stdout.split()) == (0, ["traced", "30"]), done.stderr
    assert all(line.startswith("carl_taichi: ") for line in done.stderr.splitlines()), done.stderr
    assert result(start(tmp_path)) == 30


def test_a_tilde_is_the_home_folder_and_a_relative_path_stays_put(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    for given, meant in (("~/kernels", tmp_path / "home/kernels"), ("kernels", tmp_path / "kernels")):
        monkeypatch.setenv("CARL_TAICHI_CACHE", given)
        assert cache.cache_folder() == meant / cache.CACHE_NAME


@on_posix
def test_a_terminal_sees_each_kernels_name_and_then_a_clean_line(start_plain, tmp_path):
    screen, terminal = os.openpty()
    pytest.importorskip("termios").tcsetwinsize(terminal, (24, 80))
    start_plain(tmp_path, stderr=terminal)
    shown = os.read(screen, 4096).decode()
    os.close(screen), os.close(terminal)
    *_, name, blank, rest = shown.split("\r")
    assert (name, blank, rest) == ("  compiling count", " " * len(name), "")


@pytest.fixture
def built_in(start_native, tmp_path):
    """What the program prints with a built-in kernel, of a copy of the package."""
    shutil.copytree(ROOT / "carl_taichi", tmp_path / "carl_taichi")

    def output(**variables):
        done = start_native(tmp_path / "cache", package=tmp_path, BUILT_IN="", **variables)
        return [*done.stdout.split(), *["compiled"] * (NOTICE in done.stderr)]

    return output


@pytest.mark.slow
def test_a_built_in_kernel_is_traced_again_only_when_its_source_or_a_setting_changes(built_in, tmp_path):
    assert built_in() == ["traced", "30", "compiled"]
    assert built_in(COUNTERS="3") == ["30", "30", "30"]  # each in its own fields, with no new trace
    assert built_in(STEP="2") == ["traced", "60", "compiled"]
    assert built_in(PRECISION="64") == ["traced", "30", "compiled"]
    with (tmp_path / "carl_taichi/dynamics/solver.py").open("a") as source:
        source.write("SWEEPS = 4\n")
    assert built_in()[:2] == ["traced", "30"]


def test_a_checkout_during_a_run_stores_nothing_under_either_source(built_in, tmp_path):
    edited = tmp_path / "carl_taichi/dynamics/solver.py"
    original = edited.read_bytes()
    built_in(BEFORE=f"open({str(edited)!r}, 'a').write('SWEEPS = 4')")
    assert built_in()[:2] == ["traced", "30"]
    edited.write_bytes(original)
    assert built_in()[:2] == ["traced", "30"]
