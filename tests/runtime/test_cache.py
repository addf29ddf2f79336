"""Each start is a process of its own, with one small kernel and without torch."""

import os
import pty
import shutil
import signal
import subprocess
import sys

import pytest

from carl_taichi.runtime import cache, runtime
from tests.support import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere Taichi saves its cache only at exit")

PROGRAM = """
import os, sys, numpy as np
from carl_taichi.runtime import runtime
from carl_taichi.runtime.arrays import device_array
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.tracing import Ints

STEP = int(os.environ.get("STEP", 1))

@kernel
def count(x: Ints) -> None:
    for index in range(1):
        v = ti.Vector([x[index]] * 8)
        for turn in ti.static(range(30)):  # long enough to be worth saving
            v = ti.max(v + STEP, v * (turn % 2))
        x[index] = v[0]

runtime.start("cpu")
count(x := device_array(np.zeros(1, np.int32)))
print(x.array.to_numpy()[0], flush=True)
if "KILL" in os.environ:
    os.kill(os.getpid(), 9)
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    (path := tmp_path_factory.mktemp("program") / "program.py").write_text(PROGRAM)
    return path


def start(program, folder, stderr=subprocess.PIPE, **variables):
    environment = os.environ | {"CARL_TAICHI_CACHE": str(folder), "PYTHONPATH": str(ROOT)} | variables
    return subprocess.run(
        [sys.executable, program], env=environment, cwd=program.parent, stdout=subprocess.PIPE, stderr=stderr, text=True
    )


def is_warm(done):
    return (done.returncode, done.stdout, done.stderr) == (0, "30\n", "")


@pytest.fixture(scope="module")
def filled(program, tmp_path_factory):
    done = start(program, folder := tmp_path_factory.mktemp("filled"))
    assert (done.stdout, done.stderr.count("\n")) == ("30\n", 1)
    assert done.stderr.startswith("carl_taichi: compiling kernels")
    return folder


@pytest.fixture
def warm(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "cache")


def test_a_warm_start_is_silent_and_stores_nothing_new(program, warm):
    before = set(warm.rglob("*"))
    assert is_warm(start(program, warm))
    assert set(warm.rglob("*")) == before


def test_a_changed_global_is_never_served_from_the_cache(program, warm):
    assert start(program, warm, STEP="2").stdout == "60\n"


def test_a_killed_process_keeps_what_it_compiled(program, tmp_path):
    assert start(program, tmp_path, KILL="").returncode == -signal.SIGKILL
    assert is_warm(start(program, tmp_path))


def test_a_lock_that_a_killed_process_left_is_broken(program, warm):
    (lock := warm / cache.CACHE_NAME / "ticache.lock").touch()
    os.utime(lock, (0, 0))
    assert is_warm(start(program, warm))


DAMAGE = {
    "cut short": lambda data: data[: len(data) // 2],
    "a flipped bit": lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:],
    "huge lengths": lambda data: data[:8] + b"\xff" * 32 + data[40:],
    "deleted": None,
}


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [*((".tic", each) for each in DAMAGE), (".tcb", "cut short"), (".tcb", "huge lengths"), (".code", "a flipped bit")],
)
def test_damaged_files_are_replaced(program, warm, suffix, damage):
    path = max(warm.rglob(f"*{suffix}"), key=os.path.getsize)
    if DAMAGE[damage]:
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    else:
        path.unlink()
    assert start(program, warm).stdout == "30\n"
    assert is_warm(start(program, warm))


@pytest.mark.parametrize("name", ["caché", os.fsdecode(b"latin-\xe9")])
def test_a_folder_of_any_name_in_an_ascii_locale(program, warm, name):
    folder = warm.rename(warm.with_name(name))
    assert is_warm(start(program, folder, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0", TMPDIR=str(folder)))


@pytest.mark.parametrize(("variable", "below"), [("CARL_TAICHI_CACHE", ""), ("XDG_CACHE_HOME", "carl_taichi")])
def test_a_tilde_is_the_home_folder_and_a_relative_path_stays_put(variable, below, tmp_path, monkeypatch):
    monkeypatch.delenv("CARL_TAICHI_CACHE", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    for given, meant in (("~/kernels", tmp_path / "home/kernels"), ("kernels", tmp_path / "kernels")):
        monkeypatch.setenv(variable, given)
        assert cache.cache_folder() == meant / below / cache.CACHE_NAME


def test_a_terminal_sees_each_kernels_name_and_then_a_clean_line(program, tmp_path):
    screen, terminal = pty.openpty()
    start(program, tmp_path, stderr=terminal)
    shown = os.read(screen, 4096).decode()
    os.close(screen), os.close(terminal)
    assert "kernel 1: count" in shown
    assert shown.endswith("\r\x1b[K")


PHYSICS_PROGRAM = """
import os
from carl_taichi.runtime import kernel, runtime
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.tracing import Static

class Counter(Static):
    def __init__(self, step):
        self.identity = self.step = step
        self.total = ti.field(ti.i32, shape=1)

@kernel.stock_kernel
def count(counter: Counter, times: int) -> None:
    ti.static_print("traced")
    for index in range(1):
        counter.total[index] += times * counter.step

runtime.start("cpu", int(os.environ.get("PRECISION", 32)))
counter = Counter(int(os.environ.get("STEP", 1)))
counter.total.fill(0)
count(counter, 30)
print(counter.total[0])
"""


def test_the_physics_is_traced_again_only_when_its_source_or_a_setting_changes(tmp_path):
    shutil.copytree(ROOT / "carl_taichi", tmp_path / "carl_taichi")
    (program := tmp_path / "program.py").write_text(PHYSICS_PROGRAM)

    def output(**variables):
        return start(program, tmp_path / "cache", **variables).stdout.split()

    assert output() == ["traced", "30"]
    assert output() == ["30"]
    assert output(STEP="2") == ["traced", "60"]
    assert output(PRECISION="64") == ["traced", "30"]
    with (tmp_path / "carl_taichi/dynamics/solver.py").open("a") as source:
        source.write("SWEEPS = 4\n")
    assert output() == ["traced", "30"]


AHEAD = "count.compile_ahead(counter, 0)\ncounter.total.fill(0)"
two_cores = pytest.mark.skipif(runtime.available_cores() < 2, reason="with one core nothing is compiled ahead")


@two_cores
def test_a_kernel_that_is_compiled_ahead_is_never_traced_here(tmp_path):
    (program := tmp_path / "program.py").write_text(PHYSICS_PROGRAM.replace("counter.total.fill(0)", AHEAD))
    assert start(program, tmp_path / "cache").stdout.split() == ["30"]


@two_cores
def test_a_kernel_is_compiled_here_if_the_copy_fails(tmp_path):
    failing = "os.register_at_fork(after_in_child=lambda: os._exit(1))\n" + AHEAD
    (program := tmp_path / "program.py").write_text(PHYSICS_PROGRAM.replace("counter.total.fill(0)", failing))
    assert start(program, tmp_path / "cache").stdout.split() == ["traced", "30"]


def test_a_copy_that_nobody_waits_for_ends_with_the_program(tmp_path):
    (program := tmp_path / "program.py").write_text(
        "import time\nfrom carl_taichi.runtime.forks import Fork\nprint(Fork(lambda: time.sleep(60), 60)._process_id)"
    )
    with pytest.raises(ProcessLookupError):
        os.kill(int(start(program, tmp_path).stdout), 0)
