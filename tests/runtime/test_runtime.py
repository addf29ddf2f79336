import itertools
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import carl_taichi
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.lanes import CPU_LANES_PER_THREAD, cpu_lane_span
from carl_taichi.runtime.linalg import is_finite, vec
from carl_taichi.runtime.runtime import FORWARD_FLAGS
from carl_taichi.runtime.tracing import Floats
from carl_taichi.state.tensors import cuda_obstacle
from tests.support import json_from, run_python


def accumulate(x, count):
    for match in range(1):
        for a in range(count):
            for b in range(count):
                x[match, a] = x[match, a] + x[match, b] + 1


def double_after_a_branch(x, count):
    for row in range(x.shape[0]):
        v = vec(x[row, 0], x[row, 1], x[row, 2])
        v.y = 7.0
        if v.x > 0.0:
            x[row, 2] = count
        v = v * 2.0
        x[row, 0], x[row, 1] = v.x, v.y


MISCOMPILES = {  # source, input, right result
    "aliased indices in a loop": (accumulate, [[0, 0, 0]], [[3, 10, 31]]),
    "a vector reassigned after a branch": (double_after_a_branch, [[1, 2, 0], [-1, 2, 0]], [[2, 14, 3], [-2, 14, 0]]),
}
TAICHIS_DEFAULTS = {name: getattr(ti._lib.core.CompileConfig(), name) for name in FORWARD_FLAGS}


def result_of(source, values, device):
    source.__annotations__ = {"x": Floats, "count": int}
    x = torch.tensor(values, dtype=torch.float32, device=device)
    kernel(source)(x, 3)
    return x.tolist()


@pytest.mark.parametrize("case", MISCOMPILES)
def test_our_flags_give_the_right_result_where_taichis_do_not(case, device, monkeypatch):
    source, values, right = MISCOMPILES[case]
    assert result_of(source, values, device) == right
    if device == "cpu":  # where the wrong results were seen
        monkeypatch.setattr("carl_taichi.runtime.kernel.FORWARD_FLAGS", TAICHIS_DEFAULTS)
        assert result_of(source, values, device) != right


def test_is_finite_survives_fast_maths(device):
    @kernel
    def mark(x: Floats) -> None:
        for index in range(x.shape[0]):
            x[index] = ti.cast(is_finite(x[index]), ti.f32)

    x = torch.tensor([0, -3e38, float("nan"), float("inf"), -float("inf")], device=device)
    mark(x)
    assert x.tolist() == [1, 1, 0, 0, 0]


def test_the_applications_own_arithmetic_keeps_its_denormals():
    """In this thread, which started Taichi and runs small launches itself, and in threads made later."""

    @kernel
    def quarter(x: Floats) -> None:
        for index in range(x.shape[0]):
            x[index] *= 0.25

    def tiny(divisor=4):
        return sys.float_info.min / divisor, np.finfo(np.float32).tiny / np.float32(divisor)

    quarter(torch.ones(1))
    with ThreadPoolExecutor(1) as later:
        assert all(value > 0 for value in (*tiny(), *later.submit(tiny).result()))


def test_importing_is_silent_and_starts_nothing():
    result = run_python(
        "import sys, carl_taichi; carl_taichi.CAR_MAX_SPEED; assert not {'taichi', 'torch'} & set(sys.modules)"
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_a_run_prints_at_most_the_notice_of_a_compile_and_opens_no_connection():
    code = """
import os, sys
attempts = []
sys.addaudithook(lambda event, args: event in ("socket.connect", "socket.getaddrinfo") and attempts.append(event))
import carl_taichi, torch
for _ in range(2):
    carl_taichi.Simulation(2, device="cpu").step(torch.zeros(2, 2, 8))
assert os.environ["TI_SKIP_VERSION_CHECK"] == "ON" and not attempts
"""
    result = run_python(
        code, env={name: value for name, value in os.environ.items() if "TI_" not in name and "HEADER" not in name}
    )
    assert (result.returncode, result.stdout) == (0, "")
    assert re.fullmatch(r"(carl_taichi: compiling kernels.*\n)?", result.stderr)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_forks_and_restarts_of_taichi_raise_instead_of_crashing():
    code = """
import json, os, carl_taichi, torch
from carl_taichi.runtime.backend import ti

def refusal(job):
    try:
        job()
    except RuntimeError as error:
        return str(error)

sim, found = carl_taichi.Simulation(2, device="cpu"), {}
if (child := os.fork()) == 0:
    os._exit(0 if all("fork" in refusal(job) for job in (sim.get_state, lambda: carl_taichi.Simulation(2))) else 1)
found["child"] = os.waitpid(child, 0)[1]
ti.init(arch=ti.cpu, offline_cache=False)
found["stale"] = refusal(lambda: sim.step(torch.zeros(2, 2, 8)))
sim.close()
found["adopted"] = carl_taichi.Simulation(2).get_state().ball_position[0, 2].item()
found["flags kept"] = ti.lang.impl.current_cfg().advanced_optimization
print(json.dumps(found))
"""
    found = json_from(code)
    assert found["child"] == 0
    assert "ti.init" in found["stale"]
    assert found["adopted"] == pytest.approx(93.15)
    assert found["flags kept"]


@pytest.mark.skipif(cuda_obstacle() is None, reason="needs a machine without CUDA")
def test_cuda_by_name_never_falls_back():
    with pytest.raises(ValueError, match=r"device must be.*'cuda'"):
        carl_taichi.Simulation(1, device="cuda")


def test_precision_cannot_change_once_running():
    with pytest.raises(RuntimeError, match="precision=32"):
        carl_taichi.init(precision=64)
    with pytest.raises(ValueError, match="32 or 64"):
        carl_taichi.init(precision=48)


@pytest.mark.parametrize("pool_size", [1, 2, 7, 64])
def test_a_batch_never_has_more_lanes_than_the_store_has_work_space_for(pool_size):
    for n_sim, threads in itertools.product((1, 5, 63, 1000, 4096, 100_001), (1, 3, 64, 4096)):
        lanes = -(-n_sim // cpu_lane_span(n_sim, threads, pool_size))
        assert lanes <= (threads if threads < pool_size else CPU_LANES_PER_THREAD * pool_size)
