import io
import json
import os
import subprocess
import sys

import av
import numpy as np
import pytest

from carl_taichi.cli import main
from carl_taichi.replay import load_recording
from tests.replay.staged import ROOT, SAMPLE
from tests.viewer.desktop import command, environment, kinds

NO_VULKAN = {"VK_ICD_FILENAMES": os.devnull, "VK_DRIVER_FILES": os.devnull}


def run(arguments, folder, **variables):
    return subprocess.run(arguments, env=environment(**variables), cwd=folder, capture_output=True, text=True)


def decoded(path):
    with av.open(io.BytesIO(path.read_bytes())) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def archive(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def test_the_launcher_exports_a_png_with_no_display_and_leaves_nothing_else(vulkan, tmp_path):
    result = run([sys.executable, ROOT / "viewer" / "launch.py", "--export", "%d kickoff.png"], tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "wrote %d kickoff.png\n", "")
    (path,) = tmp_path.iterdir()
    ((_, image),) = decoded(path)
    assert image.shape == (720, 1280, 3)
    masks = kinds(image)
    assert masks["grass"][360:].mean() > 0.6 > masks["grass"][:200].mean()
    assert np.nonzero(masks["blue"])[1].mean() < 640 < np.nonzero(masks["orange"])[1].mean()


@pytest.mark.parametrize("kind", ["gif", "mp4"])
def test_a_film_has_the_frames_that_were_asked_for(vulkan, tmp_path, kind):
    options = ["--start", "0:01", "--end", "2", "--fps", "10", "--size", "320x180", "--camera", "chase", "--json"]
    result = run(command("view", SAMPLE, "--export", f"clip.{kind}", *options), tmp_path)
    assert json.loads(result.stdout) == {"file": f"clip.{kind}", "frames": 10}
    times, images = zip(*decoded(tmp_path / f"clip.{kind}"), strict=True)
    assert times == pytest.approx(np.arange(10) / 10)
    assert all(image.shape == (180, 320, 3) and kinds(image)["grass"].mean() > 0.15 for image in images)
    assert abs(images[0].astype(int) - images[-1]).mean() > 2


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        ([SAMPLE], {}, "there is no display"),
        (["--play"], {}, "there is no display"),
        ([SAMPLE], {"DISPLAY": "not a display"}, "does not answer"),
        ([SAMPLE, "--export", "out.png"], NO_VULKAN, "no Vulkan driver"),
    ],
)
def test_what_the_machine_lacks_is_said_in_one_line(tmp_path, arguments, variables, message):
    result = run(command("view", *arguments), tmp_path, **variables)
    (line,) = result.stderr.splitlines()
    assert message in line
    assert (result.returncode, result.stdout, list(tmp_path.iterdir())) == (2, "", [])


def test_a_display_without_vulkan_is_said_in_one_line(desktop):
    result = run(command("view", SAMPLE), desktop.folder, DISPLAY=desktop.name, **NO_VULKAN)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, "no Vulkan driver" in line) == (2, True)


NEWER = np.frombuffer(b'{"format": "carl_taichi recording", "version": 99}', np.uint8)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (SAMPLE.read_bytes()[:100_000], "cut short"),
        (b"x,y\n1,2\n", "neither a carl_taichi recording"),
        (archive(weights=np.ones(3)), "not a carl_taichi recording"),
        (archive(header=NEWER), "format version 99"),
        (None, "no such file"),
    ],
    ids=["empty", "truncated", "text", "foreign", "newer", "missing"],
)
def test_a_bad_file_gives_one_line(tmp_path, capfd, content, message):
    if content is not None:
        (tmp_path / "bad.npz").write_bytes(content)
    assert main(["view", str(tmp_path / "bad.npz")]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert "bad.npz" in line
    assert message in line


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--export out.avi", ".png, .gif or .mp4"),
        ("--export out.mp4 --size 321x180", "even width"),
        ("--export out.mp4 --start 5 --end 4", "--end must be after"),
        ("--start 999", "--start must be within"),
        ("--match 0", "[50, 1]"),
        ("--car 6", "between 0 and 5"),
        ("--fps 10", "goes with --export"),
        ("--play", "either a FILE"),
    ],
)
def test_a_bad_option_gives_one_line(tmp_path, monkeypatch, capfd, options, message):
    monkeypatch.chdir(tmp_path)
    assert main(["view", str(SAMPLE), *options.split()]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line


def test_the_missing_video_extra_is_named(tmp_path, monkeypatch, capfd):
    monkeypatch.setitem(sys.modules, "av", None)
    assert main(["view", str(SAMPLE), "--export", str(tmp_path / "clip.gif")]) == 2
    assert "pip install av" in capfd.readouterr().err


def test_the_demo_records_and_succeeds_with_no_display(tmp_path, monkeypatch, capfd):
    monkeypatch.delenv("DISPLAY", raising=False)
    demo = ["demo", "-n", "6", "--seconds", "2", "--json"]
    assert main([*demo, "--out", str(tmp_path / "demo.npz"), "--no-view"]) == 0
    output = capfd.readouterr()
    assert "shown" not in output.err
    matches = load_recording(json.loads(output.out)["recording"]).matches
    assert [len(frames["time"]) for frames in matches.values()] == [31] * 4
    assert main(demo) == 0
    assert capfd.readouterr().err.splitlines()[-1].startswith("nothing is shown: there is no display")


@pytest.mark.slow
def test_the_demo_opens_the_viewer(desktop):
    demo = desktop.start("demo", "-n", 4, "--seconds", 2, "--device", "cpu")
    desktop.send("key", "Escape")
    assert demo.wait(60) == 0
    assert list(desktop.folder.iterdir()) == []


def test_the_benchmark_reports_both_figures(vulkan, monkeypatch, capfd):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setattr("carl_taichi.bench.viewer.FRAMES_A_ROUND", 2)
    monkeypatch.setattr("torch.set_num_threads", lambda threads: None)
    assert main(["bench", "viewer", "-n", "8", "--steps", "5", "--rounds", "1", "--json"]) == 0
    result = json.loads(capfd.readouterr().out)
    assert list(result["frames_per_second"]) == ["broadcast", "orbit", "chase", "ball"]
    assert (result["recording"]["recorded_matches"], result["recording"]["file_bytes"] > 0) == (4, True)
