"""A virtual display of the test's own, and ways to look at pixels."""

import os
import struct
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.replay.staged import ROOT

SIZE = (1280, 720)
PATIENCE_SECONDS = 180  # only a failing test waits this long


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def environment(**changes):
    """With no display, unless one is given."""
    ours = {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "WAYLAND_DISPLAY")}
    return ours | {"PYTHONPATH": str(ROOT)} | changes


def command(*arguments):
    return [sys.executable, "-m", "carl_taichi", *map(str, arguments)]


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"never saw {what}"
        time.sleep(0.05)
    return result


def kinds(image):
    """A mask for each kind of thing, by its colour."""
    red, green, blue = np.moveaxis(image.astype(int), -1, 0)
    return {
        "blue": (blue > 110) & (blue > red + 70) & (blue > green + 40),
        "orange": (red > 110) & (red > blue + 70) & (red > 1.5 * green),
        "white": (np.minimum(red, blue) > 110) & (abs(red - blue) < 30),
        "grass": (green > red + 30) & (green > blue + 20),
    }


def share(image, kind, pixel, radius=3):
    x, y = round(pixel[0]), round(pixel[1])
    return kinds(image[y - radius : y + radius + 1, x - radius : x + radius + 1])[kind].mean()


class Desktop:
    def __init__(self, folder):
        self._framebuffer, self._programs, self.folder = folder / "Xvfb_screen0", [], folder / "working"
        self.folder.mkdir()
        screen = ["-screen", "0", "{}x{}x24".format(*SIZE), "-fbdir", folder]
        self._server = subprocess.Popen(
            ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", *screen],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.name = f":{int(self._server.stdout.readline())}"

    def start(self, *arguments):
        self._programs.append(
            subprocess.Popen(command(*arguments), env=environment(DISPLAY=self.name), cwd=self.folder)
        )
        self.wait_for_window(self._programs[-1])
        return self._programs[-1]

    def wait_for_window(self, program):
        wait_for(lambda: program.poll() is not None or kinds(self.screenshot())["grass"].mean() > 0.05, "the pitch")
        assert program.poll() is None
        self.send("search", "--name", "carl-taichi", "windowmove", 0, 0, "windowfocus", "--sync")
        self.send("mousemove", 5, 400)

    def send(self, *arguments):
        subprocess.run(["xdotool", *map(str, arguments)], env=environment(DISPLAY=self.name), check=True, timeout=60)

    def screenshot(self):
        dump = self._framebuffer.read_bytes()  # in X's window dump format, which ends with the pixels
        width, height = struct.unpack(">II", dump[16:24])
        return np.frombuffer(dump[-4 * width * height :], np.uint8).reshape(height, width, 4)[..., 2::-1]

    def wait_until(self, condition, what):
        wait_for(lambda: condition(self.screenshot()), what)

    def close(self):
        for program in self._programs:
            program.kill()
            program.wait()
        self._server.terminate()
        self._server.communicate()
