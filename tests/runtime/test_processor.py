import pytest
import torch

import carl_taichi
from carl_taichi.game import kernels
from carl_taichi.runtime import processor, runtime
from carl_taichi.runtime.kernel import Kernel
from carl_taichi.runtime.native.machine_code import llvm_ir
from tests.support import result_of


@pytest.fixture(autouse=True)
def on_avx2():
    if runtime.start(runtime.running_device()).device != "cpu" or not (
        processor.name_in_taichi() and processor.has_avx2()
    ):
        pytest.skip("needs AVX2, and an LLVM that can be asked for the processor's name")


def test_an_unknown_processor_has_a_stand_in_for_a_while():
    own = processor.name_in_taichi()
    with processor.named("generic"):
        with processor.recognised():
            assert processor.name_in_taichi() == "haswell"
        assert processor.name_in_taichi() == "generic"
    assert processor.name_in_taichi() == own


def test_a_known_processor_keeps_its_name():
    with processor.named("skylake"), processor.recognised():
        assert processor.name_in_taichi() == "skylake"


@pytest.mark.slow
def test_the_tick_runs_in_simd(monkeypatch):
    """Counts the optimised step's multiplications of eight floats. Scalar phases leave none."""
    launches, launch = [], Kernel.__call__
    monkeypatch.setattr(Kernel, "__call__", lambda *call: launches.append(call) or launch(*call))
    carl_taichi.Simulation(8, 1, 1, device="cpu").step(torch.zeros(8, 2, 8))
    arguments = next(arguments for kernel, *arguments in launches if kernel is kernels.step)
    with runtime.compiler_flags(runtime.FORWARD_FLAGS), processor.recognised():
        ir = llvm_ir(kernels.step.trace(*arguments))
    assert sum("fmul" in line and "<8 x float>" in line for line in ir.splitlines()) > 400


def test_doctor_names_the_path_and_says_whether_simd_is_on(capsys, monkeypatch):
    monkeypatch.setenv("CARL_TAICHI_NATIVE", "1")
    found = result_of(capsys, "doctor")
    assert (found["kernel_path"]["detail"], found["simd"]["ok"]) == ("native", True)
    monkeypatch.setenv("CARL_TAICHI_NATIVE", "0")
    with processor.named("generic"), monkeypatch.context() as forbidding:
        forbidding.setattr(processor, "_overwrite", lambda address, code: None)
        found = result_of(capsys, "doctor")
    assert (found["kernel_path"]["detail"], found["simd"]["ok"]) == ("plain: CARL_TAICHI_NATIVE is 0", False)
