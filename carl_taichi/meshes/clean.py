"""Makes the same surface the same mesh, however it was saved."""

from collections.abc import Sequence

import numpy as np

from carl_taichi.meshes.layout import Triple
from carl_taichi.meshes.mesh import Indices, Mesh, Points, connected_labels, distinct_rows, has_area, twin_sides, welded

ON_PLANE = 0.1  # uu
IN_PLAY = np.array([0.3, 0.7, 100.0])  # the ball's place at kickoff, moved off any plane of symmetry


def cleaned(corners: Points, planes: Sequence[tuple[Triple, Triple]]) -> Mesh | None:
    """Welded, without slivers or repeats, sorted, and wound to face play. None if nothing is left.

    A triangle on or behind a plane goes too: it would count that surface twice in the ball's bounce.
    """
    mesh = welded(corners)
    triangles = mesh.triangles[has_area(mesh.corners)]
    if len(triangles) == 0:
        return None
    triangles = _facing_play(mesh.vertices, distinct_rows(np.sort(triangles, axis=1))[0])
    for point, normal in planes:
        triangles = triangles[((mesh.vertices - point) @ normal)[triangles].max(axis=1) > ON_PLANE]
    used, places = np.unique(triangles, return_inverse=True)
    return Mesh(mesh.vertices[used], places.reshape(-1, 3)) if len(triangles) else None


def _facing_play(vertices: Points, triangles: Indices) -> Indices:
    count = len(triangles)
    # Triangle t stands for its own winding, and t + count for the reverse. Neighbours run their shared side oppositely.
    first, second = twin_sides(triangles)
    clash = (triangles.ravel()[first] == triangles.ravel()[second]) * count
    ours, theirs = first // 3, second // 3
    labels = connected_labels(
        2 * count, np.concatenate([ours, ours + count]), np.concatenate([theirs + clash, theirs + count - clash])
    )
    reverse, piece = labels[count:] < labels[:count], np.minimum(labels[:count], labels[count:])

    # Seen from play, a room or a ramp should show its front. A closed solid shows as much back, and faces outward.
    a, b, c = (vertices[triangles] - IN_PLAY).swapaxes(0, 1)
    la, lb, lc = (np.linalg.norm(corner, axis=1) for corner in (a, b, c))
    volumes = np.where(reverse, -1, 1) * (a * np.cross(b, c)).sum(axis=1)
    spread = la * lb * lc + (a * b).sum(axis=1) * lc + (b * c).sum(axis=1) * la + (c * a).sum(axis=1) * lb
    back_in_view, volume = np.bincount(piece, np.arctan2(volumes, spread)), np.bincount(piece, volumes)
    turn_over = np.where(np.abs(back_in_view) > 1e-7, back_in_view > 0, volume < 0)
    return np.where((reverse ^ turn_over[piece])[:, None], triangles[:, ::-1], triangles)
