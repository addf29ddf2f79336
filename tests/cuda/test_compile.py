"""The kernels compile for CUDA and assemble, within budget. It needs no GPU, and says nothing of their results."""

import re
import subprocess
from collections import defaultdict

import pytest

ARCHITECTURE = "sm_90"  # the H100
# Most cards run float64 at a 32nd of the speed, or less. A thread has 255 registers, and spills beyond them.
LIMITS = {"float64 instructions": 0, "bytes spilled": 0, "registers": 248, "bytes of stack": 4096}
BUDGETS = {  # by workload: kernels that it must have, each with any tighter limits of its own
    "soccar": {
        "step": {"registers": 200, "bytes of stack": 1536},
        **{name: {"bytes of stack": 1536} for name in ("end_episodes", "run_terms", "reset_episodes", "observe_batch")},
    },
    "articulated": {"step": {}},
    "gradients": {"record": {}, "reverse": {}},
}
IN_REPORT = {"registers": "registers", "bytes of stack": "bytes stack frame", "bytes spilled": "bytes spill stores"}


@pytest.fixture
def costs_of(python_on_emulator, ptxas, tmp_path):
    """By kernel, the worst of all the forms in which a workload compiles it."""

    def measure(workload):
        done = python_on_emulator("-m", "tests.cuda.workloads", workload, folder=tmp_path)
        assert done.returncode == 0, done.stderr
        worst = defaultdict(lambda: defaultdict(int))
        for path in tmp_path.glob("*.ptx"):
            if not (entry := re.search(r"\.entry (\w+?)_c\d+_\d+_", path.read_text())):
                continue  # Taichi's own runtime
            command = [ptxas, "--verbose", f"--gpu-name={ARCHITECTURE}", path, "-o", path.with_suffix(".cubin")]
            assembled = subprocess.run(command, capture_output=True, text=True)
            assert assembled.returncode == 0, assembled.stderr
            found = {
                name: max(map(int, re.findall(rf"(\d+) {text}", assembled.stderr))) for name, text in IN_REPORT.items()
            }
            found["float64 instructions"] = len(
                re.findall(r"^\s+(?:@\S+ )?[a-z]\S*\.f64", path.read_text(), re.MULTILINE)
            )
            kernel = worst[entry[1]]
            kernel.update({name: max(cost, kernel[name]) for name, cost in found.items()})
        return worst

    return measure


def overruns(costs, budgets):
    return {
        (kernel, name): costs[kernel][name]
        for kernel in costs
        for name, limit in (LIMITS | budgets.get(kernel, {})).items()
        if costs[kernel][name] > limit
    }


@pytest.mark.slow
@pytest.mark.parametrize("workload", BUDGETS)
def test_the_kernels_assemble_within_budget(workload, costs_of):
    costs = costs_of(workload)
    print(*(f"{kernel}: {dict(cost)}" for kernel, cost in costs.items()), sep="\n")
    assert BUDGETS[workload].keys() <= costs.keys()
    assert overruns(costs, BUDGETS[workload]) == {}


def test_the_check_finds_a_float64_and_a_long_stack(costs_of):
    costs = costs_of("faulty")
    assert "sound" in costs
    assert overruns(costs, {kernel: {"bytes of stack": 64} for kernel in costs}).keys() == {
        ("in_float64", "float64 instructions"),
        ("with_a_long_stack", "bytes of stack"),
    }
