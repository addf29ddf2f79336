"""What a batch's matches share: the arena's faces and grid, the spawn spots, and the batch's own layout."""

from carl_taichi.config.constants import KICKOFF_SPOTS, RESPAWN_SPOTS
from carl_taichi.core.tracing import traced
from carl_taichi.fields.schema import Integer, Lifetime, Quaternion, Real, Table, Vector, Vector2, View

HEADER = Table("header", Lifetime.SCENE, lambda n_cars: 1)
SPOT = Table("spot", Lifetime.SCENE, lambda n_cars: len(KICKOFF_SPOTS) + len(RESPAWN_SPOTS))
# The lengths of these two depend on the arena, so each comes last in its array.
FACE = Table("face", Lifetime.SCENE, lambda n_cars: 0)
GRID = Table("grid", Lifetime.SCENE, lambda n_cars: 0)


class Header(View):
    tables = (HEADER,)

    n_sim = Integer(HEADER)
    n_blue = Integer(HEADER)
    n_cars = Integer(HEADER)
    first_unit = Integer(HEADER)  # of the batch's share of the store
    stride = Integer(HEADER)  # between one match's rows
    matches_per_lane = Integer(HEADER)

    plane_count = Integer(HEADER)
    cells_x = Integer(HEADER)
    cells_y = Integer(HEADER)
    cells_z = Integer(HEADER)
    grid_origin = Vector(HEADER)
    cells_per_uu = Real(HEADER)

    @traced
    def grid(self, index: int) -> int:
        return GridEntry(self, index).value


class Spot(View):
    """Where a blue car starts: the kickoff spots, then the respawn spots."""

    tables = (SPOT,)

    position = Vector2(SPOT)
    rotation = Quaternion(SPOT)


class Face(View):
    """A plane through `a`, or a triangle. The planes come first."""

    tables = (FACE,)

    lower = Vector(FACE)  # corners of the bounding box
    upper = Vector(FACE)
    normal = Vector(FACE)
    a = Vector(FACE)
    b = Vector(FACE)
    c = Vector(FACE)
    # The angle to the neighbours across ab, bc and ca, positive where convex. Both are 0 without a neighbour.
    bend_cosines = Vector(FACE)
    bend_sines = Vector(FACE)
    part = Real(FACE)  # the mesh that it belongs to


class GridEntry(View):
    tables = (GRID,)

    value = Integer(GRID)
