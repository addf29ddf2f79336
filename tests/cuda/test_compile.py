"""The kernels compile for CUDA and assemble, within budget. It needs no GPU, and says nothing of their results."""

import re
import subprocess
from collections import defaultdict

import pytest

ARCHITECTURE = "sm_90"  # the H100
NEVER = {"float64 instructions": 0, "bytes spilled": 0}  # most cards run float64 at a 32nd of the speed, or less
BUDGETS = {  # for each kernel of a workload, and some that it must have
    "soccar": ({"registers": 200, "bytes of stack": 1536}, {"step", "finish_step", "restart"}),
    "articulated": ({"registers": 248, "bytes of stack": 1536}, {"step"}),
    "gradients": ({"registers": 248, "bytes of stack": 4096}, {"record", "reverse"}),
}
IN_REPORT = {"registers": "registers", "bytes of stack": "bytes stack frame", "bytes spilled": "bytes spill stores"}


@pytest.fixture
def costs_of(python_on_stand_in, ptxas, tmp_path):
    """By kernel, the worst of all the forms in which a workload compiles it."""

    def measure(workload):
        done = python_on_stand_in("-m", "tests.cuda.emit_ptx", workload, tmp_path)
        assert done.returncode == 0, done.stderr
        assert "a forked process called" not in done.stderr
        worst = defaultdict(lambda: defaultdict(int))
        for path in tmp_path.glob("*.ptx"):
            command = [ptxas, "--verbose", f"--gpu-name={ARCHITECTURE}", path, "-o", path.with_suffix(".cubin")]
            assembled = subprocess.run(command, capture_output=True, text=True)
            assert assembled.returncode == 0, assembled.stderr
            found = {
                name: max(map(int, re.findall(rf"(\d+) {text}", assembled.stderr))) for name, text in IN_REPORT.items()
            }
            found["float64 instructions"] = len(
                re.findall(r"^\s+(?:@\S+ )?[a-z]\S*\.f64", path.read_text(), re.MULTILINE)
            )
            kernel = worst[path.name.split(".")[1]]
            kernel.update({name: max(cost, kernel[name]) for name, cost in found.items()})
        return worst

    return measure


def overruns(costs, budget):
    limits = NEVER | budget
    return {(kernel, name): cost for kernel in costs for name, cost in costs[kernel].items() if cost > limits[name]}


@pytest.mark.slow
@pytest.mark.parametrize("workload", BUDGETS)
def test_the_kernels_assemble_within_budget(workload, costs_of):
    (budget, expected), costs = BUDGETS[workload], costs_of(workload)
    print(*(f"{kernel}: {dict(cost)}" for kernel, cost in costs.items()), sep="\n")
    assert expected <= costs.keys()
    assert overruns(costs, budget) == {}


def test_the_check_finds_a_float64_and_a_long_stack(costs_of):
    costs = costs_of("faulty")
    assert "sound" in costs
    assert overruns(costs, {"registers": 200, "bytes of stack": 64}).keys() == {
        ("in_float64", "float64 instructions"),
        ("with_a_long_stack", "bytes of stack"),
    }
