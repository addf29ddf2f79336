import pytest
import torch

import carl_taichi
from carl_taichi.game import kernels
from carl_taichi.runtime import machine_code, processor
from carl_taichi.runtime.kernel import Kernel


@pytest.fixture(autouse=True)
def on_avx2():
    carl_taichi.Simulation(1, 1, 1, device="cpu")
    if not machine_code.is_supported() or "+avx2" not in machine_code.host()[1]:
        pytest.skip("needs Linux and AVX2")


def test_an_unknown_processor_has_a_stand_in_for_a_while():
    own = processor.name_in_taichi()
    with processor.named(b"generic"):
        with processor.recognised():
            assert processor.name_in_taichi() == b"haswell"
        assert processor.name_in_taichi() == b"generic"
    assert processor.name_in_taichi() == own


def test_a_known_processor_keeps_its_name():
    with processor.named(b"skylake"), processor.recognised():
        assert processor.name_in_taichi() == b"skylake"


@pytest.mark.slow
def test_the_tick_runs_in_simd(monkeypatch):
    """Counts the optimised step's multiplications of eight floats. Scalar phases leave none."""
    launches, launch = [], Kernel.__call__
    monkeypatch.setattr(Kernel, "__call__", lambda *call: launches.append(call) or launch(*call))
    carl_taichi.Simulation(8, 1, 1, device="cpu").step(torch.zeros(8, 2, 8))
    arguments = next(arguments for kernel, *arguments in launches if kernel is kernels.step)
    ir = kernels.step.optimised_ir(arguments)
    assert sum("fmul" in line and "<8 x float>" in line for line in ir.splitlines()) > 400
