"""Detection against the arena's triangles: a walk through one cell's list, skipping groups that are clear."""

from carl_taichi.collide.box_triangle import find_box_triangle
from carl_taichi.collide.boxes import PackedBox, box_words
from carl_taichi.collide.grid import bounds_within, overlaps
from carl_taichi.collide.manifold import keep_mesh_point
from carl_taichi.collide.packets import PackedTriangle, packet_size
from carl_taichi.collide.ranks import INDEX_BITS, NO_RANK, ranked, ranked_distance, ranked_index
from carl_taichi.collide.raycast import drop_to_triangle
from carl_taichi.collide.sphere import closest_on_triangle
from carl_taichi.collide.walk import Walk, enter_group, goes_on, has_entries
from carl_taichi.constants.modes import SEEKER_WALL_DEPTH, SEEKER_WALL_NORMAL_Y
from carl_taichi.fields.arena import Face, Header
from carl_taichi.fields.bodies import NONE, WHEELS_PER_CAR, Ball, Body, Car, Surface, Wheel
from carl_taichi.fields.contacts import Kind
from carl_taichi.fields.group import lowest_bit
from carl_taichi.fields.match import Match
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import FAR, dot, least, norm, vec
from carl_taichi.runtime.tracing import Static, Vec, bind, components, func, traced

RAY_BOUNDS_SLACK = 0.5  # uu, for the tolerance at a triangle's edges


@func
def offer_hit(wheel: Wheel, distance: float, surface: int, target: int) -> None:
    nearer = distance < wheel.ray_distance
    wheel.ray_distance = ti.select(nearer, distance, wheel.ray_distance)
    wheel.surface, wheel.target = ti.select(nearer, surface, wheel.surface), ti.select(nearer, target, wheel.target)


@func
def offer_face(wheel: Wheel, distance: float, normal: Vec, point: Vec) -> None:
    if distance < wheel.ray_distance:
        wheel.ray_distance, wheel.surface = distance, Surface.ARENA
        wheel.face_normal, wheel.face_offset = normal, dot(normal, point)


class Manifold(Static):
    """The part that a body last touched, and the first of the contacts that it has with that part."""

    def __init__(self) -> None:
        self.part, self.first = bind(-1.0), bind(0)


@func
def _keep(body: Body, manifold: Manifold, kind: int, face: Face, feature: int, point: Vec, gap: float) -> int:
    if face.part != manifold.part:
        manifold.part, manifold.first = face.part, Match(body).contact_count
    return keep_mesh_point(body, manifold.first, kind, face.index, feature, point, gap)


class CarBounds(Static):
    """A car as the walk sees it. Its wheels' mounts are level with its box's centre."""

    def __init__(self, car: Car) -> None:
        self.axes, self.centre, self.half_size = car.axes(), bind(car.box_centre), bind(car.half_size)
        self.contact_range, self.depth = bind(car.contact_range), bind(car.ray_depth)
        mounts = [components(car.wheel(corner).mount - car.box_offset) for corner in range(WHEELS_PER_CAR)]
        self.mounts = [bind(vec(x, y, 0)) for x, y, _ in mounts]

    @traced
    def seen(self, point: Vec) -> Vec:
        return self.axes.to_local(point - self.centre)

    @traced
    def chassis_overlaps(self, face: Face) -> bool:
        return overlaps(face, self.centre, bind(self.axes.extent(self.half_size)))


@func
def _may_meet_group(bounds: CarBounds, group: Face) -> bool:
    height = abs(dot(group.normal, bounds.centre - group.a)) - group.thickness
    gap = height - dot(bounds.half_size, abs(bounds.axes.to_local(group.normal)))
    near = (gap < bounds.contact_range) & bounds.chassis_overlaps(group)
    ray = 0.5 * bounds.depth * abs(bounds.axes.up) + RAY_BOUNDS_SLACK
    for mount in ti.static(bounds.mounts):
        near |= overlaps(group, bounds.centre + bounds.axes.to_world(mount - vec(0, 0, 0.5 * bounds.depth)), ray)
    return near


@func
def _test_packet(car: Car, bounds: CarBounds, first: int) -> tuple[Vec, int]:
    """Each wheel's nearest hit, ranked, and a bit for each triangle whose plane the chassis is near."""
    nearest, near_planes = ti.Vector([NO_RANK] * WHEELS_PER_CAR), 0
    for lane in range(packet_size(car)):
        triangle = PackedTriangle(Header(car), first, lane)
        axes, offset = bounds.axes, bounds.centre - triangle.a
        at_centre = vec(dot(triangle.normal, offset), dot(triangle.toward_b, offset), dot(triangle.toward_c, offset))
        normal = axes.to_local(triangle.normal)
        toward_b, toward_c = axes.to_local(triangle.toward_b), axes.to_local(triangle.toward_c)
        for corner, mount in ti.static(enumerate(bounds.mounts)):
            distance = drop_to_triangle(mount, normal, toward_b, toward_c, at_centre)
            nearest[corner] = ti.min(nearest[corner], ranked(distance, lane))
        gap = abs(at_centre.x) - dot(bounds.half_size, abs(normal))
        near_planes |= int(gap < bounds.contact_range) << lane
    return nearest, near_planes


@func
def _meet_triangle(car: Car, bounds: CarBounds, manifold: Manifold, face: Face) -> int:
    """The chassis's contact, or NONE. The box's own axes separate most triangles, and cost little, so they go first."""
    a, b, c, kept = bounds.seen(face.a), bounds.seen(face.b), bounds.seen(face.c), NONE
    if least(bounds.half_size - ti.max(ti.min(a, b, c), -ti.max(a, b, c))) > -bounds.contact_range:
        within, normal = car.margin + car.contact_range, bounds.axes.to_local(face.normal)
        feature, on_core, away, distance = find_box_triangle(car.core(), a, b, c, normal, within)
        if distance < within:
            point = on_core - car.margin * away
            kept = _keep(car, manifold, Kind.CAR_TRIANGLE, face, feature, point, distance - car.margin)
    return kept


@func
def _walk_with_car(car: Car, walk: Walk) -> None:
    bounds, manifold, on_plane, size = (
        CarBounds(car),
        Manifold(),
        car.world_contact != NONE,
        ti.static(packet_size(car)),
    )
    nearest, hit_faces = ti.Vector([ranked(FAR, 0)] * WHEELS_PER_CAR), ti.Vector([0] * WHEELS_PER_CAR)
    while goes_on(walk):
        if walk.next - walk.face > size:  # a group that is worth a test of its own
            if _may_meet_group(bounds, Face(car, walk.face)):
                enter_group(walk)
        else:
            first = walk.face & -size
            walk.next = first + size
            ranks, near_planes = _test_packet(car, bounds, first)
            nearer = (ranks | INDEX_BITS) < nearest
            hit_faces = ti.select(nearer, first + ranked_index(ranks), hit_faces)
            nearest = ti.select(nearer, ranks & ~INDEX_BITS, nearest)
            while near_planes:
                triangle = Face(car, first + lowest_bit(near_planes))
                near_planes &= near_planes - 1
                if bounds.chassis_overlaps(triangle):
                    kept = _meet_triangle(car, bounds, manifold, triangle)
                    if kept != NONE and not on_plane:
                        car.world_contact = kept
    if nearest.min() < ranked(FAR, 0):
        for corner in ti.static(range(WHEELS_PER_CAR)):
            hit = PackedTriangle(Header(car), hit_faces[corner], 0)
            offer_face(car.wheel(corner), ranked_distance(nearest[corner]), hit.normal, hit.a)


@func
def find_car_on_mesh(car: Car) -> None:
    if car.entry_count > 0:
        walk = Walk(
            PackedBox(Header(car), ti.Vector([car.hull_x, car.hull_y, car.hull_z])), car.cell_list, car.entry_count
        )
        if has_entries(walk):
            _walk_with_car(car, walk)


@func
def find_ball_on_mesh(ball: Ball, radius: float, reach: float) -> None:
    match, centre, manifold = Match(ball), ball.position, Manifold()
    walk = Walk(PackedBox(Header(ball), box_words(Header(ball), centre, reach)), ball.cell_list, ball.entry_count)
    while goes_on(walk):
        face = Face(ball, walk.face)
        near_plane = abs(dot(face.normal, centre - face.a)) < reach + face.thickness
        if near_plane & bounds_within(face, centre, reach):
            enter_group(walk)
            if face.members == 0.0:
                closest = closest_on_triangle(face.a - centre, face.b - centre, face.c - centre, face.normal)
                distance = norm(closest)
                if distance < reach:
                    _keep(ball, manifold, Kind.BALL_TRIANGLE, face, 0, closest * (radius / distance), distance - radius)
                    side = match.seeker_side
                    facing = side * closest.y >= SEEKER_WALL_NORMAL_Y * distance
                    wall_from = Header(match).goal_centre.y - SEEKER_WALL_DEPTH
                    match.seeker_meets_wall |= facing and side * centre.y >= wall_from
