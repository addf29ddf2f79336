import numpy as np
import pytest
import torch
import trimesh

import carl_taichi
from carl_taichi.bench.mesh import subdivided
from carl_taichi.bench.situations import MECHANICS
from carl_taichi.collide.boxes import LOW_HALF, WORDS, packed_boxes
from carl_taichi.collide.walk import LARGE_GROUP, SPAN_BITS, packed_lists
from carl_taichi.game.scene import prepare_arena
from carl_taichi.meshes import faces
from carl_taichi.meshes.arena import Arena, soccar
from carl_taichi.meshes.order import BLOCK, _partition, arrival_order

REACH = 93.155


def loose(corners, **options):
    return Arena([(corners.reshape(-1, 3), np.arange(corners.size // 3).reshape(-1, 3))], **options)


@pytest.mark.parametrize(("size", "spread"), [(15, 400), (200, 3000), (5000, 20_000)])
def test_a_cell_lists_every_triangle_in_reach_once_and_in_order(size, spread):
    rng = np.random.default_rng(size)
    corners = rng.uniform(-spread, spread, (400, 1, 3)) + rng.normal(0, size, (400, 3, 3))
    prepared = prepare_arena(loose(corners, planes=[]), 91.25)
    rows, grid = prepared.faces, prepared.grid
    triangles = np.flatnonzero(rows["members"] == 0)
    stored = np.stack([rows[corner][triangles] for corner in "abc"], axis=1)
    assert len(stored) == len(corners)

    hits = 0
    for point in corners.mean(axis=1)[:200] + rng.normal(0, 60, (200, 3)):
        cell = np.ravel_multi_index(
            ((point - grid.cells.origin) // grid.cells.size).astype(int), grid.cells.shape, "clip", "F"
        )
        listed = grid.faces[grid.starts[cell] : grid.starts[cell + 1]]
        walked = [row for first in listed for row in range(first, first + int(rows["members"][first]) + 1)]
        near = (
            np.linalg.norm(trimesh.triangles.closest_point(stored, np.tile(point, (len(stored), 1))) - point, axis=1)
            < REACH
        )
        assert set(triangles[near]) <= set(walked)
        assert walked == sorted(set(walked))
        hits += near.sum()
    assert hits > 100


@pytest.mark.parametrize("size", [4, 15, 200])
def test_the_packed_lists_have_every_listed_row_in_order_inside_its_entrys_box(size):
    rng = np.random.default_rng(size)
    prepared = prepare_arena(loose(rng.uniform(-300, 300, (900, 1, 3)) + rng.normal(0, size, (900, 3, 3))), 91.25)
    grid, boxes = prepared.grid, packed_boxes(prepared.faces, prepared.grid.cells)
    table, lengths = packed_lists(grid, boxes), np.diff(grid.starts)
    assert np.array_equal(table[table[: len(lengths)]] > 0, lengths > 0)
    for cell in rng.choice(np.flatnonzero(lengths), 40):
        count, box_of = table[table[cell]], {}
        for *box, word in table[table[cell] + 1 :][: WORDS * count].reshape(WORDS, count).T:
            first, span = word >> SPAN_BITS, word & LARGE_GROUP
            assert first > max(box_of, default=-1)
            box_of |= dict.fromkeys(range(first, (boxes[first, 3] if span == LARGE_GROUP else first + span) + 1), box)
        for face in grid.faces[grid.starts[cell] : grid.starts[cell + 1]]:
            assert boxes[face, 3] in box_of
            for half in (LOW_HALF, ~LOW_HALF):
                assert (np.array(box_of[face]) & half >= boxes[face, :3] & half).all()


def test_groups_change_no_contact(device, monkeypatch):
    corners = subdivided(np.concatenate([part.corners for part in soccar().parts]), 60_000)
    ends = []
    for largest_group in (faces.LARGEST_GROUP, 0):
        monkeypatch.setattr(faces, "LARGEST_GROUP", largest_group)
        prepare_arena.cache_clear()
        with carl_taichi.Simulation(40, arena=loose(corners), device=device) as sim:
            assert prepare_arena(sim.arena, 91.25).faces["members"].any() == bool(largest_group)
            for name in ("ball_up_ramps", "wall_rides", "crashes_on_goal_frame"):
                stage = MECHANICS[name].staged(sim.n_sim, 0)
                sim.reset()
                sim.set_state(**stage.start)
                sim.step(torch.from_numpy(stage.controls[0]).to(device), 120)
                ends.append(torch.cat([sim.get_state().ball_position, sim.get_state().car_position[:, 0]]))
    prepare_arena.cache_clear()
    assert torch.equal(torch.cat(ends[:3]), torch.cat(ends[3:]))


def test_partition_equals_a_scan_with_swaps():
    rng = np.random.default_rng(0)
    counts = rng.integers(2, 60, 50)
    centres = np.c_[rng.normal(size=counts.sum()), np.zeros((counts.sum(), 2))]
    result, _ = _partition(np.arange(len(centres)), counts, centres)
    for run in np.split(np.arange(len(centres)), np.cumsum(counts)[:-1]):
        items, front = list(run), 0
        for place in range(len(items)):
            if centres[items[place], 0] > centres[run, 0].mean():
                items[front], items[place], front = items[place], items[front], front + 1
        assert result[run].tolist() == items


@pytest.mark.parametrize("count", [1, 2, BLOCK, BLOCK + 1, 1000])
def test_arrival_order_is_a_permutation(count):
    order, _ = arrival_order(np.random.default_rng(count).normal(0, 500, (count, 3, 3)))
    assert sorted(order) == list(range(count))


def test_a_long_thin_triangle_is_listed_only_along_its_length():
    """Its bounding box, with the reach, meets 66 x 66 cells of each layer."""
    grid = prepare_arena(loose(np.array([[[-4000, -4000, 500], [4000, 4000, 500], [4000, 3990, 500]]])), 91.25).grid
    x, y, _ = np.unravel_index(np.flatnonzero(np.diff(grid.starts)), grid.cells.shape, order="F")
    centres = grid.cells.origin[:2] + (np.c_[x, y] + 0.5) * grid.cells.size
    assert np.abs(centres[:, 0] - centres[:, 1]).max() < 3 * grid.cells.size
    assert len(set(x)) >= 8000 / grid.cells.size
