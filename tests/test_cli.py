import json

import pytest
from PIL import Image

from carl_taichi.bench import workload
from carl_taichi.bench.rlgym_loop import rlgym_is_installed
from carl_taichi.cli import bench_speed, main
from tests.support import ROOT, result_of


def test_demo(capsys):
    result = result_of(capsys, "demo", "--no-view", "-n", 32, "--seconds", 20, "--orange", "idle")
    assert result["blue_goals"] > 3 * result["orange_goals"]
    assert result["touches_per_minute"] > 5


def test_doctor(capsys):
    result = result_of(capsys, "doctor")
    assert result["device"] == "cpu"
    assert result["rocketsim"]["ok"]
    assert "kernels" in result["kernel_cache"]["detail"]


def test_arena_export_and_check(capsys, tmp_path):
    written = result_of(capsys, "arena", "export", tmp_path / "court.glb", "--arena", ROOT / "meshes/court.obj")[
        "written"
    ]
    result = result_of(capsys, "arena", "check", written[0], "--picture", tmp_path / "court.png")
    assert (result["closed"], result["holes"], result["stranded_spots"]) == (True, [], [])
    assert result["bounds"] == [[-2600, -4200, 0], [2600, 4200, 1400]]
    assert len(Image.open(tmp_path / "court.png").getcolors()) == 5
    (tmp_path / "open.obj").write_text("v 0 900 0\nv 900 900 0\nv 0 900 500\nf 1 2 3\n")
    assert not result_of(capsys, "arena", "check", tmp_path / "open.obj", status=1)["closed"]


@pytest.mark.slow
def test_benchmarks_report_beside_their_peers(capsys, tmp_path):
    physics = result_of(capsys, "bench", "physics", "-n", 16, "--rounds", 1)
    assert [(row["driver"], row["non_finite_matches"]) for row in physics["rows"]] == [("random", 0), ("chase", 0)]
    for row in physics["rows"]:
        assert row["ratio"] == pytest.approx(row["ticks_per_second"] / row["rocketsim_ticks_per_second"])
    ppo = result_of(capsys, "bench", "ppo", "-n", 8, 16, "--transitions", 512, "--plot", tmp_path / "ppo.png")["rows"]
    assert [(row["engine"], row["rollout"]) for row in ppo] == [("taichi", 2), ("taichi", 1), ("rocketsim", 1)]
    assert Image.open(tmp_path / "ppo.png").size == (700, 360)
    few, more = (result_of(capsys, "bench", "gradients", "-n", count, "--rounds", 1) for count in (8, 16))
    assert 0 < few["saved_bytes_per_match_tick"] == more["saved_bytes_per_match_tick"] < 2000
    assert result_of(capsys, "bench", "mesh", "-n", 8, "--triangles", 10_000)["rows"][0]["triangles"] == 10_000


@pytest.mark.slow
def test_the_whole_benchmark_writes_its_tables(capsys, tmp_path, monkeypatch):
    small = {"env": f"env -n 2 --rounds 1 --plot {tmp_path / 'env.svg'}", "scaling": "scaling -n 8 12 --rounds 1"}
    monkeypatch.setitem(bench_speed.WHOLE_TABLE, "cpu", small)
    monkeypatch.setattr(workload, "SETTLING_STEPS", 1)
    result = result_of(capsys, "bench", "--out", tmp_path / "all.json")
    assert json.loads((tmp_path / "all.json").read_text()) == result
    (row,) = result["env"]["rows"]
    assert {"ours", "ours_one_thread", *(("rlgym", "rlgym_async") if rlgym_is_installed() else ())} <= row.keys()
    assert [row["team_size"] for row in result["scaling"]["by_team_size"]] == [1, 2, 3, 4]
    assert [row["team_size"] for row in result["scaling"]["by_room"]] == [1, 3]
    assert result["scaling"]["by_threads"][0] | {"ticks_per_second": 0} == {
        "matches": 8, "team_size": 1, "threads": 1, "ticks_per_second": 0, "speed": 1,
    }  # fmt: skip
    assert "<svg" in (tmp_path / "env.svg").read_text()


def test_accuracy_and_soak(capsys):
    assert result_of(capsys, "accuracy", "driving", "-n", 4)["rows"][0]["p90"] < 0.1
    assert result_of(capsys, "soak", "--ticks", 1000, "-n", 2)["sound"]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ([], "COMMAND"),
        (["demo", "-n", "many"], "whole number"),
        (["demo", "--arena", "nowhere"], "nowhere"),
        (["demo", "--device", "tpu"], "tpu"),
        (["demo", "--no-view", "-n", "1", "--game-mode", "snowday", "--blue", "bot"], "snowday"),
        (["train", "--out", "never-made", "--gamma", "nan"], "gamma"),
        (["train", "--out", "never-made", "--task", "hoops"], "hoops"),
        (["train", "--out", "never-made", "--minutes", "0"], "above 0"),
        (["eval", "bot", "--against", "chaser"], "chaser"),
        (["eval", "bot", "--engine", "unreal"], "unreal"),
        (["eval", "bot", "--engine", "rocketsim", "--physics", "game"], "leave out --physics"),
        (["accuracy", "juggling"], "juggling"),
        (["arena", "export", "out.fbx"], ".obj"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(arguments, says, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        status = main(arguments)
    except SystemExit as stop:
        status = stop.code
    printed = capsys.readouterr()
    assert (status, printed.out, printed.err.count("\n")) == (2, "", 1)
    assert says in printed.err
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_profile_sees_every_stage_of_the_step(capsys):
    (row,) = result_of(capsys, "bench", "stages", "chase", "-n", 512, "--steps", 150)["rows"]
    assert len(row["shares"]) == 10
    assert min(row["shares"].values()) > 0
