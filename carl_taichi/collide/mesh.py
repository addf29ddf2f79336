"""Detection against the arena's triangles: a walk through one cell's list, skipping groups that are clear."""

from carl_taichi.collide.box_triangle import find_box_triangle
from carl_taichi.collide.boxes import PackedBox, Shortlist, has_more, take_next
from carl_taichi.collide.grid import bounds_within, overlaps
from carl_taichi.collide.manifold import keep_mesh_point
from carl_taichi.collide.packets import PackedTriangle, packet_size
from carl_taichi.collide.ranks import INDEX_BITS, NO_RANK, lowest_bit, ranked, ranked_distance, ranked_index
from carl_taichi.collide.raycast import drop_meets_triangle, drop_to_plane
from carl_taichi.collide.sphere import closest_on_triangle
from carl_taichi.constants.modes import SEEKER_WALL_DEPTH, SEEKER_WALL_NORMAL_Y
from carl_taichi.fields.arena import Face, Header
from carl_taichi.fields.bodies import NONE, WHEELS_PER_CAR, Ball, Body, Car, Surface, Wheel
from carl_taichi.fields.contacts import Kind
from carl_taichi.fields.match import Match
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import dot, norm, vec
from carl_taichi.runtime.tracing import Static, Vec, bind, func, traced

RAY_BOUNDS_SLACK = 0.5  # uu, for the tolerance at a triangle's edges


@func
def offer_hit(wheel: Wheel, distance: float, surface: int, target: int) -> None:
    nearer = distance < wheel.ray_distance
    wheel.ray_distance = ti.select(nearer, distance, wheel.ray_distance)
    wheel.surface, wheel.target = ti.select(nearer, surface, wheel.surface), ti.select(nearer, target, wheel.target)


@func
def offer_face(wheel: Wheel, distance: float, face: Face) -> None:
    if distance < wheel.ray_distance:
        wheel.ray_distance, wheel.surface, wheel.target = distance, Surface.ARENA, face.index
        wheel.face_normal, wheel.face_offset = face.normal, dot(face.normal, face.a)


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
    """A car as the walk sees it, with a world-aligned box round its chassis and its wheels' rays."""

    def __init__(self, car: Car) -> None:
        self.axes, self.centre, self.half_size = car.axes(), bind(car.box_centre), bind(car.half_size)
        self.contact_range, self.depth = bind(car.contact_range), bind(car.ray_depth)
        self.mounts = [bind(car.wheel(corner).mount - car.box_offset) for corner in range(WHEELS_PER_CAR)]
        sag = bind(0.5 * (self.depth - car.half_size.z))
        hull = bind(self.axes.extent(self.half_size + vec(0, 0, sag)))
        self.hull = PackedBox(Header(car), bind(self.centre - sag * self.axes.up), hull)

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
        a, b, c = bounds.seen(triangle.a), bounds.seen(triangle.b), bounds.seen(triangle.c)
        normal = bounds.axes.to_local(triangle.normal)
        for corner, mount in ti.static(enumerate(bounds.mounts)):
            rank = ranked(drop_to_plane(mount, a, normal), lane)
            nearest[corner] = ti.min(nearest[corner], ti.select(drop_meets_triangle(mount, a, b, c), rank, NO_RANK))
        gap = abs(dot(normal, a)) - dot(bounds.half_size, abs(normal))
        near_planes |= int(gap < bounds.contact_range) << lane
    return nearest, near_planes


@func
def _meet_triangle(car: Car, bounds: CarBounds, manifold: Manifold, face: Face) -> int:
    """The chassis's contact, or NONE."""
    a, b, c, normal = bounds.seen(face.a), bounds.seen(face.b), bounds.seen(face.c), bounds.axes.to_local(face.normal)
    within, kept = car.margin + car.contact_range, NONE
    feature, on_core, away, distance = find_box_triangle(car.core(), a, b, c, normal, within)
    if distance < within:
        point = on_core - car.margin * away
        kept = _keep(car, manifold, Kind.CAR_TRIANGLE, face, feature, point, distance - car.margin)
    return kept


@func
def find_car_on_mesh(car: Car) -> None:
    if car.first_entry < car.end_entry:
        bounds, manifold, on_plane = CarBounds(car), Manifold(), car.world_contact != NONE
        size, untested = ti.static(packet_size(car)), 0
        nearest, hit_faces = ti.Vector([NO_RANK] * WHEELS_PER_CAR), ti.Vector([0] * WHEELS_PER_CAR)
        shortlist = Shortlist(bounds.hull, car.first_entry, car.end_entry)
        while has_more(shortlist):
            index = take_next(shortlist)
            last = bounds.hull.last_member(index)
            index = ti.max(index, untested)
            while index <= last:
                face = Face(car, index)
                index = bounds.hull.last_member(face.index) + 1
                if bounds.hull.may_meet(face.index):
                    if index - face.index > size:  # a group that is worth a test of its own
                        if _may_meet_group(bounds, face):
                            index = face.index + 1
                    else:
                        first = face.index & -size
                        index = untested = first + size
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
        if untested > 0:
            for corner in ti.static(range(WHEELS_PER_CAR)):
                offer_face(car.wheel(corner), ranked_distance(nearest[corner]), Face(car, hit_faces[corner]))


@func
def find_ball_on_mesh(ball: Ball, radius: float, reach: float) -> None:
    match, centre, manifold = Match(ball), ball.position, Manifold()
    box = PackedBox(Header(ball), centre, reach)
    shortlist = Shortlist(box, ball.first_entry, ball.end_entry)
    while has_more(shortlist):
        index = take_next(shortlist)
        last = box.last_member(index)
        while index <= last:
            face = Face(ball, index)
            index = box.last_member(face.index) + 1
            if box.may_meet(face.index):
                near_plane = abs(dot(face.normal, centre - face.a)) < reach + face.thickness
                if near_plane & bounds_within(face, centre, reach):
                    index = face.index + 1
                    if face.members == 0.0:
                        closest = closest_on_triangle(face.a - centre, face.b - centre, face.c - centre, face.normal)
                        distance = norm(closest)
                        if distance < reach:
                            point = closest * (radius / distance)
                            _keep(ball, manifold, Kind.BALL_TRIANGLE, face, 0, point, distance - radius)
                            side = match.seeker_side
                            facing = side * closest.y >= SEEKER_WALL_NORMAL_Y * distance
                            wall_from = Header(match).goal_centre.y - SEEKER_WALL_DEPTH
                            match.seeker_meets_wall |= facing and side * centre.y >= wall_from
