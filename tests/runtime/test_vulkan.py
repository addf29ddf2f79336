import numpy as np
import pytest

from carl_taichi import Simulation
from tests.support import ROOT, json_from, play


@pytest.mark.vulkan
def test_the_kernels_play_on_vulkan_as_on_the_cpu(tmp_path):
    sim = Simulation(96)
    play(sim, 60)
    sim.snapshot().save(tmp_path / "start.npz")
    script = (ROOT / "tests/runtime/vulkan_check.py").read_text()
    cpu, vulkan = (json_from(script, back_end, tmp_path / "start.npz") for back_end in ("cpu", "vulkan"))
    errors = np.abs(np.subtract(cpu["final"], vulkan["final"])).max(axis=1)
    assert np.quantile(errors, 0.9) < 0.02
    assert (vulkan["done"], sum(cpu["done"]) > 150) == (cpu["done"], True)
    np.testing.assert_allclose(vulkan["restart"], cpu["restart"], atol=0.02)
