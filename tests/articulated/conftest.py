import pytest

from carl_taichi.gymnasium import ArticulatedVectorEnv
from carl_taichi.reference.mujoco import mujoco_is_installed, quiet_mujoco
from tests.viewer.desktop import need


@pytest.fixture
def mujoco():
    need(mujoco_is_installed(), "MuJoCo: pip install mujoco imageio")
    import mujoco

    with quiet_mujoco():
        yield mujoco


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "model.xml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def make():
    """Closes what it made, so that every test's worlds fit the one field and share its kernels."""
    made = []

    def make(*arguments, **options):
        made.append(ArticulatedVectorEnv(*arguments, **options))
        return made[-1]

    yield make
    for env in made:
        env.close()
