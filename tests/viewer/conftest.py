import shutil

import pytest

from carl_taichi.meshes.arena import soccar
from carl_taichi.viewer.requirements import vulkan_obstacle
from carl_taichi.viewer.scene import Scene
from tests.viewer.desktop import Desktop, need


@pytest.fixture(scope="session")
def vulkan():
    need(vulkan_obstacle() is None, "a Vulkan driver, such as mesa-vulkan-drivers")


@pytest.fixture
def desktop(vulkan, tmp_path):
    need(shutil.which("Xvfb") and shutil.which("xdotool"), "Xvfb and xdotool")
    display = Desktop(tmp_path)
    yield display
    display.close()


@pytest.fixture(scope="session")
def scene():
    return Scene(soccar())
