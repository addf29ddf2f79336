"""What a batch's matches share: the arena's faces and grid, the spawn spots, and the batch's own layout."""

from carl_taichi.constants import MAX_SPOTS
from carl_taichi.fields.schema import Integer, Lifetime, Quaternion, Real, Table, Vector, Vector2, View
from carl_taichi.runtime.tracing import traced

MAX_GRID_INDEX = (1 << 28) - 1  # as a mask it changes nothing, but lets LLVM fold offsets into addresses
HEADER = Table("header", Lifetime.SCENE, lambda n_cars: 1)
SPOT = Table("spot", Lifetime.SCENE, lambda n_cars: 2 * MAX_SPOTS)
# The lengths of these depend on the arena, so they come last in their arrays. The header says where packets start.
FACE = Table("face", Lifetime.SCENE, lambda n_cars: 0)
PACKETS = Table("packets", Lifetime.SCENE, lambda n_cars: 0)
GRID = Table("grid", Lifetime.SCENE, lambda n_cars: 0)


class Header(View):
    tables = (HEADER,)

    n_sim = Integer(HEADER)
    n_blue = Integer(HEADER)
    n_cars = Integer(HEADER)
    first_unit = Integer(HEADER)  # of the batch's share of the store
    stride = Integer(HEADER)  # between one match's rows
    matches_per_lane = Integer(HEADER)

    as_in_game = Integer(HEADER)  # the physics is "game", and not "rocketsim"
    ball_seeks = Integer(HEADER)  # the game mode is Heatseeker
    goal_centre = Vector(HEADER)  # of the goal that blue attacks
    kickoff_spots = Integer(HEADER)
    respawn_spots = Integer(HEADER)
    plane_count = Integer(HEADER)
    ball_plane_count = Integer(HEADER)  # of those, the first that the ball meets too: in Dropshot, not the floor
    cells_x = Integer(HEADER)
    cells_y = Integer(HEADER)
    cells_z = Integer(HEADER)
    inside_map = Integer(HEADER)  # where, in the grid's table, bits say how much of each cell is inside the arena
    packed_boxes = Integer(HEADER)  # and where the faces' boxes are
    packets = Integer(HEADER)  # among the reals, from the first face
    box_steps_per_uu = Real(HEADER)
    pad_count = Integer(HEADER)
    pad_map_origin = Vector2(HEADER)
    pad_squares_per_uu = Vector2(HEADER)
    grid_origin = Vector(HEADER)
    cells_per_uu = Real(HEADER)

    @traced
    def grid(self, index: int, offset: int = 0) -> int:
        return GridEntry(self, (index & MAX_GRID_INDEX) + offset).value


class Spot(View):
    """Where a blue car starts: the kickoff spots, then the respawn spots."""

    tables = (SPOT,)

    position = Vector2(SPOT)
    rotation = Quaternion(SPOT)


class Face(View):
    """A plane through `a`, a triangle, or a group that bounds the rows after it. The planes come first."""

    tables = (FACE,)

    lower = Vector(FACE)  # corners of the bounding box
    upper = Vector(FACE)
    normal = Vector(FACE)
    a = Vector(FACE)
    thickness = Real(FACE)  # of a group, to either side of its plane
    members = Real(FACE)  # rows in a group; 0 for a triangle
    b = Vector(FACE)
    c = Vector(FACE)
    # The angle to the neighbours across ab, bc and ca, positive where convex. Both are 0 without a neighbour.
    bend_cosines = Vector(FACE)
    bend_sines = Vector(FACE)
    part = Real(FACE)  # the mesh that it belongs to
    ball_only = Real(FACE)  # 1 on a net


class GridEntry(View):
    tables = (GRID,)

    value = Integer(GRID)


class PacketEntry(View):
    tables = (PACKETS,)

    value = Real(PACKETS)
