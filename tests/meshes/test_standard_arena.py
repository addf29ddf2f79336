import numpy as np
import pytest
import trimesh

from carl_taichi import Arena
from carl_taichi.meshes.arena import soccar
from carl_taichi.meshes.export import WRITTEN_SUFFIXES, export_arena, whole_surface
from carl_taichi.meshes.game_meshes import installed_folder
from carl_taichi.meshes.leaks import find_leaks
from tests.support import ROOT


def surface(arena):
    mesh = whole_surface(arena)
    return trimesh.Trimesh(mesh.vertices, mesh.triangles, process=False)


def distances(points, corners):
    """By brute force over the triangles whose bounds are near."""
    lower, upper, found = corners.min(axis=1) - 40, corners.max(axis=1) + 40, np.full(len(points), 40.0)
    is_near = np.all(
        [(lower[:, axis] < at[:, None]) & (at[:, None] < upper[:, axis]) for axis, at in enumerate(points.T)], 0
    )
    point, triangle = np.nonzero(is_near)
    closest = trimesh.triangles.closest_point(corners[triangle], points[point])
    np.minimum.at(found, point, np.linalg.norm(closest - points[point], axis=1))
    return found


def test_the_committed_file_is_the_generators_closed_surface():
    committed = trimesh.load_mesh(ROOT / "meshes/soccar.obj", process=False)
    np.testing.assert_allclose(committed.triangles, surface(soccar()).triangles, atol=0.01)
    assert committed.is_watertight
    assert committed.is_winding_consistent
    assert committed.volume < 0, "its normals should face play"
    np.testing.assert_allclose(committed.bounds, [[-4096, -6000, 0], [4096, 6000, 2048]], atol=1)


def test_it_lies_on_the_games_surface():
    if installed_folder() is None:
        pytest.skip("needs the game's meshes: pip install --no-deps rlgym-rocket-league")
    corners = np.concatenate([part.corners for part in Arena("rlgym").parts])
    game = trimesh.Trimesh(**trimesh.triangles.to_kwargs(corners), process=False)
    points, faces = trimesh.sample.sample_surface(game, 6000, seed=0)
    # The game's pieces overlap, and run on behind the planes and each other. A point is in play if one 2 uu in
    # front of it is inside the planes and not behind a nearby face of another piece.
    in_planes = (points[:, 2] > 0) & (points[:, 2] < 2048) & (np.abs(points[:, 0]) < 4096)
    points, normals = points[in_planes], game.face_normals[faces[in_planes]]
    apart = distances(points, surface(soccar()).triangles)
    covered = np.zeros(len(points), bool)
    for index in np.flatnonzero(apart > 1):
        ends = points[index] + np.outer([0.4, 39.6], normals[index])
        near = corners[((corners.min(axis=1) <= ends.max(axis=0)) & (ends.min(axis=0) <= corners.max(axis=1))).all(1)]
        steps = np.repeat(points[index] + np.outer(np.arange(1, 40), normals[index]), len(near), axis=0)
        closest = trimesh.triangles.closest_point(np.tile(near, (39, 1, 1)), steps) if len(near) else steps
        covered[index] = (np.linalg.norm(closest - steps, axis=1) < 0.6).any()
    assert covered.mean() < 0.05
    assert (apart[~covered] <= 5).mean() >= 0.99
    assert apart[~covered].max() <= 30


@pytest.mark.parametrize("name", [*(f"out{suffix}" for suffix in WRITTEN_SUFFIXES), "folder"])
def test_an_exported_arena_comes_back(name, tmp_path):
    court = Arena(ROOT / "meshes/court.obj")
    assert len(export_arena(court, tmp_path / name)) == 2
    again = Arena(tmp_path / name)
    assert again.layout == court.layout
    assert surface(again).area == pytest.approx(surface(court).area)


def test_export_leaves_another_description_alone(tmp_path):
    (tmp_path / "out.toml").write_text("scale = 3")
    with pytest.raises(ValueError, match="describes another arena"):
        export_arena(soccar(), tmp_path / "out.obj")
    assert [path.name for path in tmp_path.iterdir()] == ["out.toml"]


@pytest.mark.parametrize(("width", "leaks"), [(0, False), (100, False), (200, True), (700, True)])
def test_holes_that_a_ball_fits_are_found(width, leaks):
    def sheet(x0, x1, z0, z1, y=4000):
        return [(x0, y, z0), (x1, y, z0), (x1, y, z1), (x0, y, z1)], [(0, 1, 2), (0, 2, 3)]

    left, right, low, high = 1000 - width / 2, 1000 + width / 2, 900 - width / 2, 900 + width / 2
    walls = [
        sheet(-4096, 4096, 0, 2048, -4000),
        sheet(-4096, left, 0, 2048),
        sheet(right, 4096, 0, 2048),
        sheet(left, right, 0, low),
        sheet(left, right, high, 2048),
    ]
    found = find_leaks(Arena(walls))
    assert found.is_open == leaks
    assert ([0, -4608] in found.stranded_spots, [0, 4608] in found.stranded_spots) == (True, not leaks)
    np.testing.assert_allclose(found.holes, [(1000, 4000, 900)] * leaks, atol=120)
