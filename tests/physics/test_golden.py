import pytest

from tests.physics import golden


@pytest.mark.parametrize(("game_mode", "model"), golden.CASES)
def test_the_physics_is_within_rounding_of_its_golden_rollout(game_mode, model, device):
    start, controls, expected = golden.load(game_mode, model)
    with golden.simulation(len(start), game_mode, model, device) as sim:
        sim.restore(start)
        errors = golden.errors(golden.roll_out(sim, controls), expected)
    assert errors.max() < 1, f"matches {(errors >= 1).nonzero().flatten().tolist()} differ"
