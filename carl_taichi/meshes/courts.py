"""The built-in arenas, each with the layout that its game modes give to any other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from carl_taichi.constants import dropshot, hoops
from carl_taichi.meshes.dropshot import dropshot_parts
from carl_taichi.meshes.hoops import hoops_parts
from carl_taichi.meshes.layout import Layout, Triple
from carl_taichi.meshes.mesh import Mesh, connected_labels, welded
from carl_taichi.meshes.soccar import soccar_parts

SAME_PLANE_SHARE = 0.002  # of a plane's distance: RocketSim's Dropshot ceiling is 4 uu above the game's


@dataclass(frozen=True)
class Court:
    parts: Callable[[], list[Mesh]]
    layout: Layout
    open_space: Triple


def _between(axis: int, low: float, high: float) -> tuple[tuple[Triple, Triple], ...]:
    def along(length: float) -> Triple:
        return length * (axis == 0) + 0.0, length * (axis == 1) + 0.0, length * (axis == 2) + 0.0

    return (along(low), along(1)), (along(high), along(-1))


COURTS = {
    "soccar": Court(soccar_parts, Layout(), (3300.0, 4200.0, 1600.0)),
    "hoops": Court(
        hoops_parts,
        Layout(
            planes=_between(2, 0, hoops.CEILING_Z)
            + _between(0, -hoops.SIDE_WALL_X, hoops.SIDE_WALL_X)
            + _between(1, -hoops.END_WALL_Y, hoops.END_WALL_Y),
            big_pads=hoops.BIG_PADS,
            small_pads=hoops.SMALL_PADS,
            kickoff_spots=hoops.KICKOFF_SPOTS,
            respawn_spots=hoops.RESPAWN_SPOTS,
            goal_centre=(0.0, hoops.RIM_Y, hoops.RIM_Z),
        ),
        (2600.0, 1900.0, 1500.0),
    ),
    "dropshot": Court(
        dropshot_parts,
        Layout(
            planes=_between(2, dropshot.CAR_FLOOR_Z, dropshot.CEILING_Z),
            big_pads=(),
            small_pads=(),
            kickoff_spots=dropshot.KICKOFF_SPOTS,
            respawn_spots=dropshot.RESPAWN_SPOTS,
            goal_centre=(0.0, dropshot.FIRST_ROW_Y + 3 * dropshot.ROW_SPACING, 0.0),
        ),
        (2850.0, 3250.0, 1600.0),
    ),
}


def court_of(layout: Layout) -> str:
    """The built-in arena with these planes, or else soccar. RocketSim keeps its meshes in a folder of that name."""
    for name, court in COURTS.items():
        own = court.layout.planes
        if len(own) == len(layout.planes) and np.allclose(own, layout.planes, rtol=SAME_PLANE_SHARE):
            return name
    return "soccar"


def ball_only_parts(parts: Sequence[Mesh], court: str) -> list[Mesh]:
    """Hoops' nets; and whatever lies under Dropshot's floor, which would push down a car that sinks into that.

    An arena of one part has none.
    """
    if court == "hoops" and len(parts) > 1:
        return [part for part in parts if len(part.vertices) == hoops.NET_VERTICES]
    return [part for part in parts if court == "dropshot" and len(parts) > 1 and _under_floor(part).all()]


def _under_floor(mesh: Mesh) -> NDArray[np.bool_]:
    return mesh.corners[..., 2].max(axis=1) <= dropshot.CAR_FLOOR_Z


def has_floor_for_cars_only(layout: Layout, court: str) -> bool:
    """In Dropshot the ball passes through the first plane, if that is a floor."""
    return court == "dropshot" and bool(layout.planes) and layout.planes[0][1] == (0, 0, 1)


def solid_planes(layout: Layout) -> tuple[tuple[Triple, Triple], ...]:
    """Those that the ball meets too, so that no triangle is needed in them."""
    return layout.planes[has_floor_for_cars_only(layout, court_of(layout)) :]


def with_ball_only_parts_apart(mesh: Mesh, court: str) -> list[Mesh]:
    """A mesh file has no parts, so there a net is a connected piece with a net's number of vertices."""
    if court == "hoops":
        pieces = connected_labels(len(mesh.vertices), mesh.triangles[:, :2].ravel(), mesh.triangles[:, 1:].ravel())
        parts = np.where(np.bincount(pieces)[pieces] == hoops.NET_VERTICES, pieces, -1)[mesh.triangles[:, 0]]
    elif court == "dropshot":
        parts = _under_floor(mesh)
    else:
        return [mesh]
    return [welded(mesh.corners[parts == part]) for part in np.unique(parts)]
