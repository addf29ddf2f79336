import contextlib
import re
import sys
import threading

import pytest
import torch

from carl_taichi import Simulation
from carl_taichi.runtime import native, runtime
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import gradient_kernel, kernel
from carl_taichi.runtime.launch import Fixed, device_array
from carl_taichi.runtime.native.hoisting import with_loads_hoisted
from carl_taichi.runtime.native.machine_code import llvm_ir
from carl_taichi.runtime.tracing import Bytes, Differentiable, Floats, Ints


@pytest.fixture(params=["native", "plain"])
def path(request, monkeypatch):
    """Each test defines its own kernels, so they compile for this path."""
    monkeypatch.setenv("CARL_TAICHI_NATIVE", str(int(request.param == "native")))
    if request.param == "native" and native.obstacle():
        pytest.skip(native.obstacle())
    return request.param


@contextlib.contextmanager
def torch_threads(more_than_taichis):
    before = torch.get_num_threads()
    torch.set_num_threads(runtime.start("cpu").threads + more_than_taichis)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def test_the_switch_chooses_the_launcher(path, monkeypatch):
    @kernel
    def fill(x: Ints) -> None:
        for index in range(x.shape[0]):
            x[index] = 1

    if runtime.running_device() == "cpu":
        launcher, _ = fill.prepare(torch.zeros(1, dtype=torch.int32))
        assert ("native" in type(launcher).__module__) == (path == "native")
    monkeypatch.setenv("CARL_TAICHI_NATIVE", "off")
    with pytest.raises(ValueError, match="CARL_TAICHI_NATIVE must be one of '0', '1'"):
        native.obstacle()


def test_every_kind_of_argument_arrives(device, path):
    @kernel
    def gather(first: int, cube: Floats, scale: float, table: Ints, flags: Bytes, last: int, out: Floats) -> None:
        for index in range(out.shape[0]):
            corner = cube[cube.shape[0] - 1, cube.shape[1] - 1, cube.shape[2] - 1]
            out[index] = first + corner * scale + table[index] + flags[1, index] + last

    table = device_array(torch.tensor([100, 200], dtype=torch.int32).numpy())
    flags = torch.tensor([[9, 9], [0, 1]], dtype=torch.uint8, device=device)
    for shape, expected in (((2, 3, 4), [1104.5, 1205.5]), ((1, 1, 3), [1094, 1195])):
        cube, out = torch.arange(torch.Size(shape).numel(), device=device).float(), torch.zeros(2, device=device)
        gather(-7, cube.view(shape), 0.5, table, Fixed(flags), 1000, out)
        assert out.tolist() == expected


def test_a_launch_keeps_nothing_of_the_last_one(path):
    @kernel
    def write(x: Floats, whole: int, real: float) -> None:
        for index in range(x.shape[0]):
            x[index] = real * whole

    first, second = torch.ones(4), torch.ones(4)
    write(first[:2], 2, 0.0)
    write(first[:3], 2, -0.0)  # the same address, another shape, and a number that equals the last
    write(second[:3], 3, 0.5)
    assert (first.signbit().tolist(), second.tolist()) == ([True, True, True, False], [1.5, 1.5, 1.5, 1])


def test_a_kernels_loops_run_in_order(device, path):
    @kernel
    def horner(x: Ints) -> None:
        for index in range(x.shape[0]):
            x[index] = index
        for index in range(x.shape[0]):
            x[index] = x[index] * 3
        for index in range(x.shape[0]):
            x[index] = x[index] + x.shape[0]

    for size in (0, 1, 5000):  # no block, one on the calling thread, and many in the pool
        x = torch.zeros(size, dtype=torch.int32, device=device)
        horner(x)
        assert x.tolist() == [3 * index + size for index in range(size)]


def test_gradients_reach_the_array_beside_the_values(device, path):
    @gradient_kernel
    def square(count: int, x: Differentiable) -> None:
        for index in range(count):
            x[1, index] = x[0, index] * x[0, index]

    x = torch.tensor([[1.0, 2], [0, 0]], device=device, requires_grad=True)
    x.grad = torch.tensor([[0.0, 0], [1, 10]], device=device)
    square(2, x)
    assert x.grad[0].tolist() == [2, 40]


@pytest.mark.parametrize("more_threads", [0, 1], ids=["torch's threads", "Taichi's pool"])
def test_denormals_are_treated_alike_on_every_thread(more_threads, path):
    """Or a match's result would depend on the size of its batch."""

    @kernel
    def quarter(x: Floats) -> None:
        ti.loop_config(block_dim=1)
        for index in range(x.shape[0]):
            x[index] = x[index] * 0.25

    with torch_threads(more_threads):
        quarter(one := torch.full((1,), torch.finfo().tiny))
        quarter(many := torch.full((64,), torch.finfo().tiny))
    assert set(many.view(torch.int32).tolist()) == {bits := one.view(torch.int32).item()}
    assert bits == 0 or (path, sys.platform) == ("plain", "win32")  # where Taichi's threads keep them


@pytest.mark.parametrize("more_threads", [0, 1], ids=["torch's threads", "Taichi's pool"])
def test_each_block_runs_once_and_torchs_threads_keep_their_denormals(more_threads, path):

    @kernel
    def add_index(x: Ints) -> None:
        ti.loop_config(block_dim=1)
        for index in range(x.shape[0]):
            x[index] = x[index] + index

    with torch_threads(more_threads):
        add_index(x := torch.ones(100_001, dtype=torch.int32))
        halved = torch.full((1 << 20,), torch.finfo().tiny) / 2
    assert torch.equal(x, torch.arange(1, 100_002, dtype=torch.int32))
    assert halved.view(torch.int32).all()


def test_a_chain_makes_its_launches_in_order_each_time_it_is_called(path):

    @kernel
    def append_digit(x: Ints, digit: int) -> None:
        for index in range(1):
            x[index] = 10 * x[index] + digit

    x = torch.zeros(1, dtype=torch.int32)
    chain = native.in_order([append_digit.prepare(x, digit) for digit in (1, 2, 3)], chained=True)
    chain(), chain()
    assert x.item() == 123123


def test_hoisting_keeps_what_a_store_may_change_and_moves_what_it_cannot():
    sim = Simulation(4, device="cpu")
    field = sim.fields.blue_score
    row, _ = sim.fields.rows("blue_score")

    @kernel
    def alternate(first: Ints, second: Ints, turns: int) -> None:
        for index in range(first.shape[0]):
            for turn in range(turns):
                field[row + turn % 4] = first[index] + 1
                second[index] = 2 * field[row + turn % 4]

    x = torch.zeros(1, dtype=torch.int32)
    alternate(x, x, 3)
    assert x.item() == 14
    before = llvm_ir(alternate.trace(x, x, 3))
    after = re.sub(r".*%hoisted\.\d+ = .*", "", with_loads_hoisted(before))
    pointer_loads = [
        len(re.findall(r"= load \S+\*,", ir.split("@function_body(")[1].split("\n}")[0])) for ir in (before, after)
    ]
    assert pointer_loads[0] > pointer_loads[1] == 0


@pytest.mark.parametrize("more_jobs", [0, 1], ids=["torch's threads", "new threads"])
def test_jobs_run_at_once_and_an_error_reaches_the_caller(more_jobs):
    count = torch.get_num_threads() + more_jobs
    meeting, arrivals = threading.Barrier(count, timeout=30), []
    native.run_together([lambda: arrivals.append(meeting.wait())] * count)
    assert sorted(arrivals) == list(range(count))
    with pytest.raises(ZeroDivisionError):
        native.run_together([*[list] * (count - 1), lambda: 1 / 0])
