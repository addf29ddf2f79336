import copy
import io

import pytest
import torch

import carl_taichi
from carl_taichi.gymnasium import CARLObservation, SoccarVectorEnv

EXTENT = torch.tensor([4108.0, 6000, 2076])
OPPOSITE_PADS = [1, 0, 5, 4, 3, 2, *range(33, 5, -1)]


def expected_row(state, match, car, n_blue, normalize, invert):
    """CARL's layout, written out plainly."""
    own = {name: getattr(state, name)[match].cpu().float() for name in dir(state) if name.startswith(("ball_", "car_"))}
    n_cars, orange = len(own["car_boost"]), car >= n_blue
    mirror = torch.tensor([-1.0, -1, 1]) if orange and invert else 1.0
    pads = OPPOSITE_PADS if orange and invert else list(range(34))
    order = sorted(range(n_cars), key=lambda other: (other != car, (other >= n_blue) != orange, other))

    def vector(value, divisor=1.0):
        return value * mirror / (divisor if normalize else 1)

    def numbers(index, names):
        return torch.stack([own[f"car_{name}"][index] for name in names.split()])

    ball, position, velocity = own["ball_position"], own["car_position"], own["car_velocity"]
    parts = [vector(ball, EXTENT), vector(own["ball_velocity"], 6000), vector(own["ball_angular_velocity"], 6)]
    for index in order:
        parts += [
            vector(position[index], EXTENT),
            vector(velocity[index], 2300),
            vector(own["car_angular_velocity"][index], 5.5),
        ]
        parts += [
            vector(own["car_forward"][index]),
            vector(own["car_up"][index]),
            numbers(index, "boost") / (100 if normalize else 1),
        ]
        parts.append(numbers(index, "on_ground demoed has_flipped has_double_jumped is_boosting"))
    distances = (torch.tensor(carl_taichi.BOOST_PAD_POSITIONS) - position[car]).norm(dim=1)
    parts += [state.boost_pad_active[match, pads].cpu().float(), distances[pads] / (14692.54 if normalize else 1)]
    parts += [vector(ball - position[car], 2 * EXTENT), vector(own["ball_velocity"] - velocity[car], 8300)]
    for index in order[1:]:
        parts += [vector(position[index] - position[car], 2 * EXTENT), vector(velocity[index] - velocity[car], 4600)]
    parts += [
        vector(torch.tensor([0, side * (5120 if orange else -5120), 321.3875]) - ball, 2 * EXTENT) for side in (1, -1)
    ]
    has_flip = numbers(car, "has_flip_or_jump")
    parts += [has_flip, has_flip * (1.25 - numbers(car, "air_time_since_jump"))]
    parts += [
        numbers(car, "has_jumped is_jumping is_flipping flip_time respawn_timer"),
        own["car_controls"][car, [0, 1, 3, 2, 4, 5, 6, 7]],
    ]
    return torch.cat(parts)


@pytest.mark.parametrize(
    ("n_blue", "n_orange", "normalize", "invert"),
    [(1, 1, True, True), (3, 2, False, True), (1, 0, True, False), (0, 2, True, True), (2, 4, False, False)],
)
def test_layout(n_blue, n_orange, normalize, invert, device):
    n_cars = n_blue + n_orange
    env = SoccarVectorEnv(
        6, n_blue, n_orange, normalize=normalize, invert_orange=invert, previous_controls=True, device=device
    )
    env.simulation.set_state(
        boost_pad_timer=(torch.arange(34) % 3 * 20).expand(6, 34),
        ball_velocity=[[100, 200, 900]] * 6,
        ball_angular_velocity=[[1, 2, 3]] * 6,
    )
    env.action_space.seed(0)
    for _ in range(25):
        observation = env.step(env.action_space.sample())[0]
    state = env.simulation.get_state()
    assert observation.shape == (6 * n_cars, 98 + 27 * n_cars)
    expected = [
        expected_row(state, match, car, n_blue, normalize, invert) for match in range(6) for car in range(n_cars)
    ]
    torch.testing.assert_close(
        observation.cpu().as_subclass(torch.Tensor),
        torch.stack(expected),
        atol=2e-3 if not normalize else 1e-5,
        rtol=1e-5,
    )


def test_pads_are_in_carls_order():
    pads = carl_taichi.BOOST_PAD_POSITIONS
    assert [pad[:2] for pad in pads[:9]] == [
        (-3584, 0),
        (3584, 0),
        (-3072, 4096),
        (3072, 4096),
        (-3072, -4096),
        (3072, -4096),
        (0, -4240),
        (-1792, -4184),
        (1792, -4184),
    ]
    assert [(-x, -y, z) for x, y, z in pads] == [pads[index] for index in OPPOSITE_PADS]


def test_views_name_the_right_columns():
    observation = torch.arange(3 * 144.0).reshape(3, 144).as_subclass(CARLObservation)
    assert observation.ball.velocity[0].tolist() == [3, 4, 5]
    assert (observation.cars.ego.boost[0], observation.cars.others.is_boosting[0, 0]) == (24, 50)
    assert observation.cars.position.shape == (3, 2, 3)
    assert (observation.boost_pad_active[0, 0], observation.boost_pad_distance[0, 0]) == (51, 85)
    assert (observation.ego_ball_relative[0, 0], observation.ego_other_relative[0, 0, 0]) == (119, 125)
    assert (
        observation.own_goal_relative[0, 0],
        observation.ego_has_flip_or_jump[0],
        observation.ego_respawn_timer[0],
    ) == (131, 137, 143)
    with pytest.raises(AttributeError, match="previous_controls"):
        _ = observation.previous_controls


def test_views_survive_row_operations_only():
    observation, file = SoccarVectorEnv(3, 1, 0).reset()[0].cpu(), io.BytesIO()
    torch.save(observation, file)
    file.seek(0)
    kept = (
        observation[1],
        observation[torch.tensor([True, False, True])],
        observation.clone(),
        observation.to(torch.float64),
        torch.stack([observation] * 2),
        copy.deepcopy(observation),
        torch.load(file, weights_only=True),
    )
    for each in kept:
        assert each.ball.position[..., 2].flatten()[0].item() == pytest.approx(93.15 / 2076)
    assert observation.ego_other_relative.shape == (3, 0, 6)
    assert {type(observation[:, :9]), type(observation * 2), type(torch.nn.Linear(117, 117)(observation))} == {
        torch.Tensor
    }
