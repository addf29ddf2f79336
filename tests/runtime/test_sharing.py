import itertools
import os
import subprocess
import sys

import pytest

from carl_taichi.runtime import sharing
from tests.support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere torch's threads never spin")

WATCHED = """
import os, queue, time, torch
from carl_taichi.runtime import runtime, sharing

loads = queue.Queue()
sharing.others_load = lambda: iter(loads.get, None)
runtime.start("cpu")

def threads():
    return [os.sched_getaffinity(int(task)) for task in os.listdir("/proc/self/task")]

def expect(extra, *given):
    for load in given:
        loads.put(load)
    while not loads.empty() or len(os.listdir("/proc/self/task")) != usual + extra:
        time.sleep(0.01)

torch.ones(1 << 20).mul_(2)  # which starts torch's threads
usual, team = len(threads()), os.cpu_count() + 1
assert threads() == [os.sched_getaffinity(0)] * usual, "no thread is pinned"
expect(team, 1.0)
expect(team, 0.0, 1.0, 0.0)
expect(0, *[0.0] * sharing.QUIET_INTERVALS)
sharing.pool_in_use.set()
expect(team, 0.0)
"""


def test_a_sleeping_team_stops_the_spinning_while_the_cores_are_needed():
    """GNU's OpenMP does not spin while it has more threads than there are cores."""
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    done = run_python(f"import signal; signal.alarm(120){WATCHED}", env=environment)
    assert (done.returncode, done.stderr) == (0, "")


def test_other_programs_count_as_load():
    busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        assert any(load > sharing.BUSY_CORES for load in itertools.islice(sharing.others_load(), 100))
    finally:
        busy.kill()
        busy.wait()
