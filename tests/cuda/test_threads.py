"""Threads that have never used the device, and a device's rounding."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from carl_taichi import Simulation
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.rng import standard_normal
from carl_taichi.runtime.tracing import Floats
from tests.cuda import emulator
from tests.support import controls, json_from


def in_a_new_thread(job):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(job).result()


def test_a_new_thread_may_make_wait_for_and_free_a_simulation(device):
    first = Simulation(4, device=device)  # the main thread makes the fields
    in_a_new_thread(first.synchronize)
    held = [in_a_new_thread(lambda: Simulation(4, device=device))]
    height = held[0].get_state().ball_position[0, 2].item()
    in_a_new_thread(lambda: (held.clear(), gc.collect()))
    assert height == first.get_state().ball_position[0, 2].item()


def test_the_first_kernel_to_be_traced_may_be_on_any_thread():
    """This process has just cached all that a new one needs before it."""
    Simulation(4).get_state()
    code = """
from carl_taichi import Simulation
from tests.cuda.test_threads import in_a_new_thread
sim = Simulation(4, device="cpu")
print(in_a_new_thread(lambda: sim.predict_ball(2).ball_position.shape[1]))
"""
    assert json_from(code) == 4


@pytest.mark.cuda
@pytest.mark.skipif(not emulator.is_running(), reason="a real driver takes no made-up context")
def test_another_gpus_context_stays_current():
    """It is what torch's current device is. The emulator refuses any call that is made under it."""
    driver, ours, after = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    driver.cuCtxGetCurrent(ctypes.byref(ours))
    driver.cuCtxSetCurrent(ctypes.c_void_p(64))
    try:
        with Simulation(4) as sim:
            sim.step(controls(sim))
            sim.synchronize()
        driver.cuCtxGetCurrent(ctypes.byref(after))
    finally:
        driver.cuCtxSetCurrent(ours)
    assert after.value == 64


def test_the_largest_draws_give_a_finite_normal_one(device):
    @kernel
    def transform(x: Floats) -> None:
        for index in range(x.shape[0]):
            x[index] = standard_normal(x[index], 0.0)

    transform(x := (1 - (torch.arange(64) + 0.5) / (1 << 23)).to(device))
    assert ((x >= 0) & (x < 0.005)).all()
