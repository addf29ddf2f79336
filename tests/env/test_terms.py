"""Kernel terms: the built-in ones against torch versions written apart, and the user's own."""

import pickle
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import cosine_similarity, normalize

from carl_taichi import Simulation, kernel_end, kernel_observation, kernel_reward
from carl_taichi.env.runner import FinalState
from carl_taichi.env.terms.rewards import STOCK_REWARDS
from carl_taichi.gymnasium import RandomStart, RewardContext, SoccarVectorEnv, WeightedReward, ZeroSum, rewards
from carl_taichi.play.matches import Matches
from carl_taichi.play.players import player_named
from carl_taichi.play.scripted import DRIVERS
from carl_taichi.train import wrap_policy
from tests.support import idle, nothing, shoot


def in_torch(before, now, events):
    """Each built-in reward, from its description in the manual."""
    alive, sign = ~now.car_demoed, now.team_sign
    to_ball = now.ball_position[:, None] - now.car_position
    to_goal = sign[:, None] * sign.new_tensor([0, 5524.25, 0]) - now.ball_position[:, None]
    ball_speed, victim = now.ball_velocity.norm(dim=-1, keepdim=True), now.car_bump_victim.long()
    tank, tank_before = (now.car_boost / 100).sqrt(), (before.car_boost / 100).sqrt()
    landed = now.car_on_ground & ~before.car_on_ground & ~before.car_demoed
    toward, share = normalize(to_ball, dim=-1), (now.car_position[..., 2].minimum(now.ball_position[:, 2:]) - 100) / 500
    aim = normalize(now.ball_position[:, None] - before.car_position, dim=-1)
    closing, gain = (now.car_velocity * toward).sum(-1), ((now.car_velocity - before.car_velocity) * aim).sum(-1)
    return {
        "aerial_approach": (alive & ~now.car_on_ground) * share.clamp(0, 1) * closing.clamp(min=0) / 2300,
        "dodge_toward_ball": events.dodge * (gain / 500).clamp(-1, 1),
        "goal": events.score_delta[:, None] * sign,
        "goal_speed": events.score_delta[:, None] * sign * ball_speed / 6000,
        "touch": events.touch,
        "touch_strength": events.touch
        * ((now.ball_velocity - before.ball_velocity).norm(dim=-1)[:, None] / 2300).clamp(0, 1),
        "aerial_touch": (events.touch & ~now.car_on_ground) * now.ball_position[:, 2:] / 2048,
        "flip_reset": events.flip_reset,
        "wavedash": landed & (before.car_is_flipping | events.dodge),
        "speed_toward_ball": (closing := alive * (now.car_velocity * to_ball).sum(-1) / to_ball.norm(dim=-1) / 2300),
        "kickoff_speed": closing * (now.ball_position[:, :2].abs().sum(-1, keepdim=True) < 1),
        "facing_ball": alive * cosine_similarity(now.car_forward, to_ball, dim=-1),
        "ball_toward_goal": (now.ball_velocity[:, None] * to_goal).sum(-1) / to_goal.norm(dim=-1) / 6000,
        "ball_goal_alignment": alive * cosine_similarity(to_ball, to_goal, dim=-1),
        "boost": tank,
        "boost_gained": events.pickup * (tank - tank_before).relu(),
        "air": alive & ~now.car_on_ground,
        "bump": (events.bump & (sign[victim] != sign)).int() - events.bumped.int(),
        "demolition": events.demolition.int() - events.demolished.int(),
    }


def stage_rare_events(simulation):
    far = [[-2000, -2000, 17], [-2000, 2000, 17]]
    ahead = {"car_forward": [[[0, 1, 0]] * 4], "car_up": [[[0, 0, 1]] * 4]}
    for match, speed in enumerate((1000, 2300)):  # a bump, and a demolition
        position = [[500, 300, 17], far[0], [500, 480, 17], far[1]]
        simulation.set_state(
            [match], car_position=[position], car_velocity=[[[0, speed, 0], *[[0, 0, 0]] * 3]], **ahead
        )
    on_the_ball = {"car_position": [[[0, 0, 1093], [900, 0, 17], *far]], "ball_position": [[0, 0, 1000]]}
    still = {"car_velocity": torch.zeros(1, 4, 3), "ball_velocity": [[0, 0, 0]]}
    simulation.set_state([2], car_has_flipped=[[1, 0, 0, 0]], **on_the_ball, **ahead, **still)
    simulation.set_state([3], ball_position=[[0, 5200, 300]], ball_velocity=[[0, 3000, 0]])


@pytest.mark.slow
def test_every_stock_reward_agrees_with_torch(device):
    weights = {name: 0.1 * (place + 1) for place, name in enumerate(STOCK_REWARDS)}
    reward = WeightedReward(weights, team_spirit=0.3, zero_sum=True)
    options = {"actions": "controls", "max_ticks": 400, "reset_state_provider": RandomStart(), "device": device}
    env = SoccarVectorEnv(64, 2, 2, reward_funcs=[reward], reward_scale=2, **options)
    env.reset(seed=0)
    final = FinalState(env.runner, env.simulation.bridge.all_matches)
    stage_rare_events(env.simulation)
    generator, nonzero = torch.Generator(device).manual_seed(0), dict.fromkeys(weights, 0)
    for step in range(120):
        before = env.simulation.get_state()
        controls = DRIVERS["chase" if step % 20 < 12 else "random"](before, generator) * (step > 1)
        _, total, _, _, info = env.step(controls)
        now = env.simulation.bridge.named(final.flat.clone())
        expected = in_torch(before, now, RewardContext(before, now, None, None, None).events)
        assert expected.keys() == weights.keys()
        for name, values in expected.items():
            torch.testing.assert_close(env.reward_terms[name].view(64, 4), values.float(), atol=1e-4, rtol=0, msg=name)
            assert info[f"reward/{name}"][0].item() == pytest.approx(values.float().mean().item(), abs=1e-5)
            nonzero[name] += int(values.count_nonzero())
        own = sum(weights[name] * values for name, values in expected.items()).view(64, 2, 2)
        means = own.mean(-1, keepdim=True)
        torch.testing.assert_close(total, 2 * (0.7 * own + 0.3 * means - means.flip(1)).flatten(), atol=1e-3, rtol=0)
    assert [name for name, count in nonzero.items() if not count] == []


@kernel_reward(memory=2)
def steps_and_climb(step):
    """A thousand for each step of the episode, and the ball's rise since it began."""
    step.memory[0] += 1
    step.memory[1] += step.ball.position.z - step.previous.ball.position.z
    return 1000 * step.memory[0] + step.memory[1]


@kernel_reward
def nearest_opponent(step):
    nearest = 1e5
    for k in range(step.n_opponents):
        nearest = min(nearest, (step.opponents[k].position - step.car.position).norm())
    return nearest


@kernel_end
def ball_is_high(step):
    return step.ball.position.z > 1500


@kernel_end(memory=1)
def idles_for_six_steps(step):
    step.memory[0] += step.car.controls[0] == 0
    return step.memory[0] >= 6


@kernel_observation
def surroundings(step):
    others = [step.teammates[0], step.opponents[0], step.opponents[1]]
    return [
        [[others[k].present, others[k].index * others[k].present] for k in range(3)],
        step.car.forward * step.car.team_sign,
        step.car.wheel_contact,
        [~step.car.on_ground, step.pads[3].active, step.pads[3].position, step.episode_time, step.last_toucher],
    ]


SIZES = [[2, 2], [1, 1], [2, 1]]


@pytest.fixture(params=["in the kernel", "beside a torch term"])
def own(request, device):
    """One set of the user's terms, since each set costs a compile."""
    weights = {steps_and_climb: 1.0, ZeroSum(nearest_opponent, opponent_scale=0.5): 0.0}
    reward = WeightedReward(weights | ({nothing: 1} if "torch" in request.param else {}))
    ends = {"termination_funcs": [ball_is_high], "truncation_funcs": [idles_for_six_steps]}
    env = SoccarVectorEnv(
        3, 2, 2, reward_funcs=[reward], observation=surroundings, team_sizes=SIZES, device=device, **ends
    )
    env.reset()
    return env


def test_memory_follows_the_episode_through_restarts_and_snapshots(own):
    own.simulation.set_state([1], ball_position=[[0, 0, 1000]], ball_velocity=[[0, 0, 1500]])
    rewards = [own.step(idle(own))[1].view(3, 4) for _ in range(2)]
    climb = own.simulation.get_state().ball_position[1, 2].item() - 1000
    assert rewards[1][:, 0].tolist() == pytest.approx([2000, 2000 + climb, 2000], abs=0.01)
    assert rewards[1].ne(0).tolist() == [[1, 1, 1, 1], [1, 0, 1, 0], [1, 1, 1, 0]]
    saved = own.simulation.snapshot()
    first = [own.step(idle(own)) for _ in range(5)]
    assert [step[1][0].item() for step in first] == pytest.approx([3000, 4000, 5000, 6000, 1000])
    assert ([step[2][4].item() for step in first], first[3][3][0]) == ([0, 0, 0, 1, 0], True)
    assert first[3][4]["final_info"]["episode_return"][0].item() == pytest.approx(21000)
    own.simulation.restore(saved)
    for earlier in first:
        again = own.step(idle(own))
        assert torch.equal(again[1], earlier[1])
        assert torch.equal(again[4]["final_info"]["episode_return"], earlier[4]["final_info"]["episode_return"])


@kernel_observation(memory=2)
def count_and_last_height(step):
    last = step.memory[1]
    step.memory[0], step.memory[1] = step.memory[0] + 1, step.car.position.z + step.car.index
    return [step.memory[0], last]


def test_an_observations_memory_moves_once_a_step_and_follows_restarts_and_snapshots(device):
    env = SoccarVectorEnv(2, observation=count_and_last_height, max_episode_steps=3, device=device)
    assert env.reset()[0].tolist() == [[1, 0]] * 4
    heights = env.simulation.get_state().car_position[..., 2] + torch.arange(2, device=device)
    observation = env.step(idle(env))[0]
    assert (observation[:, 0].tolist(), observation[:, 1].tolist()) == ([2] * 4, heights.flatten().tolist())
    saved = env.simulation.snapshot()
    for _ in range(2):
        assert env.runner.observe()[:, 0].tolist() == [2] * 4
        assert env.step(idle(env))[0][:, 0].tolist() == [3] * 4
        observation, *_, info = env.step(idle(env))
        assert (info["final_obs"][:, 0].tolist(), observation.tolist()) == ([4] * 4, [[1, 0]] * 4)
        env.simulation.restore(saved)


def test_a_player_forgets_at_a_kickoff_that_falls_between_its_decisions():
    class Recorder(torch.nn.Module):
        def forward(self, observation):
            counts.append(observation[:, 0].tolist())
            return torch.zeros(len(observation), 7)

    counts, sim = [], Simulation(2, 1, 0, device="cpu")
    player = player_named(wrap_policy(Recorder(), observation=count_and_last_height, n_orange=0, action_delay=4))
    matches = Matches(sim, [player, replace(player_named("idle"), action_delay=0)])
    counts.clear()
    matches.step()
    matches.kick_off(torch.tensor([False, True]))
    list(matches.play(0.15))
    assert counts == [[1, 1], [2, 1], [3, 2]]


def test_weights_change_between_steps_without_a_compile(own, monkeypatch):
    own.step(idle(own))
    monkeypatch.delattr("carl_taichi.env.kernels.terms_kernel")
    own.reward_funcs[0].set_weights({steps_and_climb: 0, "zero_sum_nearest_opponent": 2})
    reward, state = own.step(idle(own))[1].view(3, 4), own.simulation.get_state()
    gaps = torch.cdist(state.car_position[2, :2], state.car_position[2, 2:3])[:, 0]  # of the 2v1
    expected = [gaps[0] - gaps.min() / 2, gaps[1] - gaps.min() / 2, gaps.min() - gaps.mean() / 2, 0 * gaps[0]]
    torch.testing.assert_close(reward[2], 2 * torch.stack(expected), atol=0.1, rtol=0)
    with pytest.raises(ValueError, match="'gaol'"):
        own.reward_funcs[0].set_weights({"steps_and_climb": 5, "gaol": 1})
    assert own.reward_funcs[0].weights["steps_and_climb"] == 0


def test_a_kernel_observation(own):
    shoot(own, 0)
    observation, _, _, _, info = own.step(idle(own))
    state, seen = own.simulation.get_state(), observation.view(3, 4, 20)
    assert own.single_observation_space.shape == (20,)
    assert seen[0, 3, :6].tolist() == [1, 2, 1, 0, 1, 1]
    assert seen[1, 0, :6].tolist() == [0, 0, 1, 2, 0, 0]
    assert not seen[1, 1].any()
    torch.testing.assert_close(seen[0, :, 6:9], state.car_forward[0] * state.team_sign[:, None])
    assert seen[2, 0, 9:].tolist() == pytest.approx([1, 1, 1, 1, 0, 1, 3072, 4096, 73, 8 / 120, -1])
    assert (seen[0, 0, 18], info["final_obs"][0, 18].item()) == (0, pytest.approx(8 / 120))
    torch.testing.assert_close(surroundings(state), seen)


@kernel_end
def ball_is_raised(step):
    return step.ball.position.z > 500


@kernel_observation
def ball_height(step):
    return [step.ball.position.z]


@kernel_observation
def made_of_others(step):
    return [ball_height(step), 10 * rewards.boost(step) if ball_is_raised(step) else -1.0]


def test_a_term_calls_others(device):
    with Simulation(2) as sim:
        sim.set_state(ball_position=[[0, 0, 100], [0, 0, 900]], car_boost=[[25, 100], [25, 100]])
        assert made_of_others(sim.get_state()).flatten().tolist() == pytest.approx([100, -1, 100, -1, 900, 5, 900, 10])


def test_terms_survive_pickling():
    reward = pickle.loads(pickle.dumps(WeightedReward({"goal": 2, nearest_opponent: 1})))
    assert list(reward.terms.values()) == [STOCK_REWARDS["goal"], nearest_opponent]


def misspelt(step):
    speed = step.car.velocity.norm()
    return speed + step.car.bost


def calls_torch(step):
    speed = step.car.velocity
    return torch.linalg.norm(speed)


def writes(step):
    height = step.ball.position.z
    step.car.boost += height
    return 0


def writes_a_component(step):
    height = step.ball.position.z
    step.car.position.z = height
    return 0


def has_no_memory(step):
    height = step.ball.position.z
    return height + step.memory[0]


def unknown_variable(step):
    height = step.ball.position.z
    return height + ceiling  # noqa: F821


@kernel_reward(memory=1)
def remembers(step):
    return step.memory[0]


def borrows_a_memory(step):
    height = step.ball.position.z
    return height + remembers(step)


def gives_a_vector(step):
    return step.ball.position


def gives_nothing(step):
    step.ball.position.norm()


@pytest.mark.parametrize(
    ("function", "line", "says"),
    [
        (misspelt, 2, "a car has no 'bost'; did you mean 'boost'"),
        (calls_torch, 2, "not torch's"),
        (writes, 2, "cannot change boost"),
        (writes_a_component, 2, "cannot change position"),
        (has_no_memory, 2, "memory="),
        (borrows_a_memory, 2, "'remembers' keeps a memory"),
        (unknown_variable, 2, "ceiling"),
        (gives_a_vector, 0, "one number, got 3"),
        (gives_nothing, 0, "NoneType"),
    ],
)
def test_a_mistake_gives_one_message_with_the_name_and_the_line(function, line, says):
    with pytest.raises(ValueError, match=says) as caught:
        SoccarVectorEnv(1, reward_funcs=[WeightedReward({"goal": 1, kernel_reward(function): 1})])
    assert str(caught.value).startswith(
        f"kernel_reward {function.__name__!r} ({__file__}, line {function.__code__.co_firstlineno + line})"
    )
    assert ("\n" not in str(caught.value), caught.value.__suppress_context__) == (True, True)


def test_what_cannot_be_a_term():
    names = {}
    exec("def typed_in(step):\n    return 1", names)
    with pytest.raises(ValueError, match=r"'typed_in'.*line 1.*source"):
        kernel_reward(names["typed_in"])
    with pytest.raises(TypeError, match="def"):
        kernel_reward(lambda step: 1)
    with pytest.raises(TypeError, match="kernel_end"):
        SoccarVectorEnv(1, termination_funcs=[nearest_opponent])
    with pytest.raises(TypeError, match="kernel_observation"):
        SoccarVectorEnv(1, observation=ball_is_high)


@kernel_reward
def root_of_depth(step):
    return (-step.ball.position.z) ** 0.5


@pytest.mark.slow
def test_an_undefined_kernel_reward_is_named():
    env = SoccarVectorEnv(1, reward_funcs=[root_of_depth], check_inputs=True)
    with pytest.raises(ValueError, match="'root_of_depth' must be finite"):
        env.step(idle(env))
