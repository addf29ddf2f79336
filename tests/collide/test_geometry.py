"""SAT, clipping and closest points on seeded random shapes, against brute force."""

import itertools

import numpy as np
import pytest
import torch
import trimesh
from scipy.optimize import nnls
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from carl_taichi.collide.box_box import (
    Box,
    FaceOnFace,
    box_at_origin,
    clip_faces,
    edge_point,
    face_point,
    spread_vertices,
)
from carl_taichi.collide.box_triangle import find_box_triangle, rebuild_box_triangle
from carl_taichi.collide.clip import clip, square
from carl_taichi.collide.raycast import CAST_TOLERANCE, drop_to_sphere, pack_point, ray_to_box, unpack_point
from carl_taichi.collide.sat import EDGE_HANDICAP, FIRST_EDGE_AXIS, best_box_axis
from carl_taichi.collide.sphere import closest_on_triangle
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import kernel
from carl_taichi.runtime.linalg import Axes, cross, unit, vec
from carl_taichi.runtime.tracing import Floats, Vec, func

CASES = 300
HALF = np.array([58.0, 41.0, 17.0])
SIGNS = np.array(list(itertools.product((-1, 1), repeat=3)))


@func
def get(array: Floats, case: int, row: int) -> Vec:
    return vec(array[case, row, 0], array[case, row, 1], array[case, row, 2])


@func
def put(array: Floats, case: int, row: int, value: Vec) -> None:
    array[case, row, 0], array[case, row, 1], array[case, row, 2] = value.x, value.y, value.z


def run(job, inputs, rows, device):
    out = torch.zeros(len(inputs), rows, 3, device=device)
    job(torch.tensor(inputs, dtype=torch.float32, device=device).contiguous(), out)
    return out.cpu().double().numpy()


def signed_distance(first, second):
    """Between two convex sets of points: from the origin to the hull of all their differences."""
    differences = (first[:, None] - second).reshape(-1, 3)
    if (depth := ConvexHull(differences).equations[:, 3].max()) < 0:
        return depth
    weights = nnls(np.vstack([differences.T, np.full(len(differences), 1e6)]), [0, 0, 0, 1e6], maxiter=1000)[0]
    return np.linalg.norm(weights @ differences)


def outside_box(points, half=HALF):
    return (np.abs(points) - half).max(axis=-1)


def test_box_against_triangle(device):
    @kernel
    def job(triangles: Floats, out: Floats) -> None:
        for case in range(out.shape[0]):
            a, b, c, half = get(triangles, case, 0), get(triangles, case, 1), get(triangles, case, 2), vec(*HALF)
            face = unit(cross(b - a, c - a))
            feature, point, normal, distance = find_box_triangle(half, a, b, c, face, 1e9)
            again, normal_again, distance_again = rebuild_box_triangle(feature, half, a, b, c, face)
            put(out, case, 0, point)
            put(out, case, 1, normal)
            put(out, case, 2, again)
            put(out, case, 3, normal_again)
            put(out, case, 4, vec(distance, distance_again, 0))

    rng = np.random.default_rng(1)
    triangles = rng.normal(0, 45, (CASES, 1, 3)) + rng.normal(size=(CASES, 3, 3)) * rng.choice(
        [10, 60, 300], (CASES, 1, 1)
    )
    triangles[:40, :, 2] = rng.uniform(5, 25, (40, 1))  # parallel to a face
    triangles[40:70, 1, 1:] = triangles[40:70, 0, 1:]  # with an edge parallel to the box's
    point, normal, again, normal_again, distances = run(job, triangles, 5, device).swapaxes(0, 1)

    truth = np.array([signed_distance(SIGNS * HALF, triangle) for triangle in triangles])
    assert min((truth < 0).sum(), (truth > 0).sum()) > CASES / 5
    np.testing.assert_allclose(distances[:, :2], np.c_[truth, truth], atol=0.02)
    np.testing.assert_allclose(np.c_[again, normal_again], np.c_[point, normal], atol=0.02)
    np.testing.assert_allclose(outside_box(point), 0, atol=0.02)
    across = point - truth[:, None] * normal
    np.testing.assert_allclose(trimesh.triangles.closest_point(triangles, across), across, atol=0.05)


def test_box_against_box(device):
    @kernel
    def job(poses: Floats, out: Floats) -> None:
        for case in range(out.shape[0]):
            first = box_at_origin(vec(*HALF))
            second = Box(
                get(poses, case, 0), Axes(get(poses, case, 1), get(poses, case, 2), get(poses, case, 3)), vec(*HALF)
            )
            axis, normal, separation = best_box_axis(first.half_size, second.centre, second.axes, second.half_size)
            count = 1
            if axis >= FIRST_EDGE_AXIS:
                put(out, case, 2, edge_point(axis, normal, first, second))
                put(out, case, 6, vec(separation, 0, 0))
            elif separation <= 0.0:
                faces = FaceOnFace(axis, normal, first, second)
                polygon, count = clip_faces(faces)
                chosen = spread_vertices(faces, polygon, count)
                for slot in range(ti.min(count, 4)):
                    point, gap = face_point(faces, int(polygon[chosen[slot], 2]), int(polygon[chosen[slot], 3]))
                    put(out, case, 2 + slot, point - gap * normal * float(axis >= 3))
                    put(out, case, 6 + slot, vec(gap, 0, 0))
            put(out, case, 0, vec(axis, separation, count))
            put(out, case, 1, normal)

    rng = np.random.default_rng(2)
    turns = rng.normal(size=(CASES, 3)) * np.repeat([[2, 2, 2], [0.02, 0.02, 2], [0, 0, 0]], CASES // 3, axis=0)
    axes, centres = Rotation.from_rotvec(turns).as_matrix().swapaxes(1, 2), rng.normal(size=(CASES, 3)) * (50, 40, 25)
    out = run(job, np.concatenate([centres[:, None], axes], axis=1), 10, device)

    assert (out[:, 0, 2] > 4).sum() > 10, "no polygon needed reducing"
    for case, (axis, separation, count) in enumerate(out[:, 0]):
        truth = signed_distance(SIGNS * HALF, centres[case] + SIGNS * HALF @ axes[case])
        assert (separation > 0) == (truth > 0)
        if truth < 0:
            assert truth * EDGE_HANDICAP - 0.01 <= separation <= truth + 0.01
            kept = int(min(count, 4))
            on_second, gaps = out[case, 2 : 2 + kept], out[case, 6 : 6 + kept, :1]
            assert len(np.unique(on_second.round(2), axis=0)) == kept
            assert (separation - 0.01 <= gaps).all()
            assert (gaps <= 0.01).all()
            if axis < FIRST_EDGE_AXIS:
                assert kept > 0
                np.testing.assert_allclose(outside_box((on_second - centres[case]) @ axes[case].T), 0, atol=0.02)
                np.testing.assert_allclose(outside_box(on_second + gaps * out[case, 1]), 0, atol=0.02)


def test_clipping_leaves_the_intersection_of_the_half_planes(device):
    @kernel
    def job(lines: Floats, out: Floats) -> None:
        for case in range(out.shape[0]):
            polygon, count = square(), 4
            for line in range(4):
                polygon, count = clip(polygon, count, get(lines, case, line), 4 + line)
            for vertex in range(count):
                put(out, case, vertex, vec(polygon[vertex, 0], polygon[vertex, 1], 1))

    lines = 1000 * np.random.default_rng(3).normal((0, 0, -0.8), (1, 1, 0.6), (CASES, 4, 3))
    sides = np.array([(1, 0, -1), (-1, 0, -1), (0, 1, -1), (0, -1, -1)])
    for cutting, vertices in zip(lines, run(job, lines, 8, device), strict=True):
        bounds = np.vstack([sides, cutting / 1000])
        crossings = np.array([np.cross(a, b) for a, b in itertools.combinations(bounds, 2)])
        crossings = crossings[crossings[:, 2] != 0]
        crossings = crossings / crossings[:, 2:]
        truth, found = crossings[(crossings @ bounds.T <= 1e-9).all(axis=1)], vertices[vertices[:, 2] == 1]
        assert len(found) == len(truth)
        for vertex in truth:
            assert np.abs(found - vertex).sum(axis=1).min() < 1e-3


def test_closest_point_on_a_triangle(device):
    @kernel
    def job(triangles: Floats, out: Floats) -> None:
        for case in range(out.shape[0]):
            a, b, c = get(triangles, case, 0), get(triangles, case, 1), get(triangles, case, 2)
            put(out, case, 0, closest_on_triangle(a, b, c, unit(cross(b - a, c - a))))

    triangles = np.random.default_rng(4).normal(0, 100, (CASES, 3, 3))
    truth = trimesh.triangles.closest_point(triangles, np.zeros((CASES, 3)))
    np.testing.assert_allclose(run(job, triangles, 1, device)[:, 0], truth, atol=0.01)


def test_ray_against_box(device):
    @kernel
    def job(rays: Floats, out: Floats) -> None:
        for case in range(out.shape[0]):
            distance, normal = ray_to_box(get(rays, case, 0), get(rays, case, 1), vec(*HALF))
            put(out, case, 0, vec(distance, 0, 0))
            put(out, case, 1, normal)

    rng = np.random.default_rng(5)
    origins = trimesh.unitize(rng.normal(size=(CASES, 3))) * 120
    directions = trimesh.unitize(rng.normal(0, 40, (CASES, 3)) - origins)
    out, steps = run(job, np.stack([origins, directions], axis=1), 2, device), np.arange(0, 250, 0.05)
    for origin, direction, ((distance, _, _), normal) in zip(origins, directions, out, strict=True):
        inside = outside_box(origin + steps[:, None] * direction) <= 0
        assert min(distance, 999) == pytest.approx(steps[inside.argmax()] if inside.any() else 999, abs=0.06)
        if inside.any():
            assert (origin + distance * direction) @ normal == pytest.approx(HALF @ np.abs(normal), abs=0.01)


def test_a_wheel_ray_stops_just_short_of_the_ball(device):
    radius, length = 91.25, 49.0

    @kernel
    def job(rays: Floats, out: Floats) -> None:
        for case in range(out.shape[0]):
            origin = get(rays, case, 0)
            distance, normal = drop_to_sphere(origin, radius, length)
            put(out, case, 0, vec(distance, 0, 0))
            put(out, case, 1, normal)
            put(out, case, 2, origin + unpack_point(pack_point(radius * normal - origin)))

    origins = np.random.default_rng(6).uniform((-80, -80, 0), (80, 80, 150), (4 * CASES, 3))
    out = run(job, origins[:, None], 3, device)
    distance, normal, hits = out[:, 0, 0], out[:, 1], out[:, 0, 0] < length
    path = origins[:, None] - np.linspace(0, length, 200)[:, None] * (0, 0, 1)
    heights = np.linalg.norm(path, axis=-1) - radius
    assert hits[(heights[:, 0] > 1) & (heights.min(axis=1) < -0.1)].all()
    assert not hits[(heights[:, 0] < 0) | (heights.min(axis=1) > 2 * CAST_TOLERANCE)].any()
    ends = (origins - distance[:, None] * (0, 0, 1))[hits]
    short_by = np.linalg.norm(ends, axis=1) - radius
    assert short_by.min() > -1e-3
    assert 0.05 < np.quantile(short_by, 0.9) < CAST_TOLERANCE
    assert short_by.max() < 5  # the simplex's old corners may end the search sooner
    np.testing.assert_allclose((ends * normal[hits]).sum(axis=1), radius, atol=0.01)
    np.testing.assert_allclose(out[hits, 2], radius * normal[hits], atol=0.04)
