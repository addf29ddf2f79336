"""Detection against the arena's triangles: a walk through one cell's list, skipping groups that are clear."""

from carl_taichi.collide.box_triangle import find_box_triangle
from carl_taichi.collide.boxes import PackedBox
from carl_taichi.collide.grid import bounds_within, overlaps
from carl_taichi.collide.manifold import keep_mesh_point
from carl_taichi.collide.raycast import drop_meets_triangle, drop_to_plane
from carl_taichi.collide.sphere import closest_on_triangle
from carl_taichi.config.modes import SEEKER_WALL_FROM_Y, SEEKER_WALL_NORMAL_Y
from carl_taichi.core.backend import ti
from carl_taichi.core.linalg import dot, norm, vec
from carl_taichi.core.tracing import Static, Vec, bind, func, traced
from carl_taichi.fields.arena import Face, Header
from carl_taichi.fields.bodies import NONE, WHEELS_PER_CAR, Ball, Body, Car, Surface, Wheel
from carl_taichi.fields.contacts import Kind
from carl_taichi.fields.match import Match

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
    """World-aligned boxes round a car's chassis, round each wheel's ray, and round them all."""

    def __init__(self, car: Car) -> None:
        self.axes, self.centre, self.half_size = car.axes(), bind(car.box_centre), bind(car.half_size)
        self.chassis = bind(self.axes.extent(self.half_size))
        depth = bind(car.ray_depth)
        sag = bind(0.5 * (depth - car.half_size.z))
        hull = bind(self.axes.extent(self.half_size + vec(0, 0, sag)))
        self.hull = PackedBox(Header(car), bind(self.centre - sag * self.axes.up), hull)
        self.ray = bind(0.5 * depth * abs(self.axes.up) + RAY_BOUNDS_SLACK)
        middle = bind(car.position - 0.5 * depth * self.axes.up)
        self.ray_centres = [
            bind(middle + self.axes.to_world(car.wheel(corner).mount)) for corner in range(WHEELS_PER_CAR)
        ]

    @traced
    def rays_near(self, face: Face) -> int:
        """A bit for each wheel."""
        return sum(
            ti.cast(overlaps(face, centre, self.ray), ti.i32) << corner
            for corner, centre in enumerate(self.ray_centres)
        )


@func
def _meet_triangle(car: Car, bounds: CarBounds, manifold: Manifold, face: Face, rays: int, chassis: bool) -> int:
    """The chassis's contact, or NONE."""
    axes, centre, kept = bounds.axes, bounds.centre, NONE
    a, b, c = axes.to_local(face.a - centre), axes.to_local(face.b - centre), axes.to_local(face.c - centre)
    normal = axes.to_local(face.normal)
    for corner in range(WHEELS_PER_CAR):
        if rays >> corner & 1:
            wheel = car.wheel(corner)
            origin = wheel.mount - car.box_offset
            if drop_meets_triangle(origin, a, b, c):
                offer_face(wheel, drop_to_plane(origin, a, normal), face)
    if chassis:
        within = car.margin + car.contact_range
        feature, on_core, away, distance = find_box_triangle(car.core(), a, b, c, normal, within)
        if distance < within:
            point = on_core - car.margin * away
            kept = _keep(car, manifold, Kind.CAR_TRIANGLE, face, feature, point, distance - car.margin)
    return kept


@func
def find_car_on_mesh(car: Car) -> None:
    header = Header(car)
    first, end = header.grid(car.cell), header.grid(car.cell, 1)
    if first < end:
        bounds, manifold, on_plane = CarBounds(car), Manifold(), car.world_contact != NONE
        for entry in range(first, end):
            index = header.grid(entry)
            last = bounds.hull.last_member(index)
            while index <= last:
                face = Face(car, index)
                index = bounds.hull.last_member(face.index) + 1
                if bounds.hull.may_meet(face.index):
                    rays = bounds.rays_near(face)
                    height = abs(dot(face.normal, bounds.centre - face.a)) - face.thickness
                    gap = height - dot(bounds.half_size, abs(bounds.axes.to_local(face.normal)))
                    chassis = gap < car.contact_range and overlaps(face, bounds.centre, bounds.chassis)
                    if rays != 0 or chassis:
                        index = face.index + 1
                        if face.members == 0.0 and face.ball_only == 0.0:
                            kept = _meet_triangle(car, bounds, manifold, face, rays, chassis)
                            if kept != NONE and not on_plane:
                                car.world_contact = kept


@func
def find_ball_on_mesh(ball: Ball, radius: float, reach: float) -> None:
    match, header, centre, manifold = Match(ball), Header(ball), ball.position, Manifold()
    cell, box = match.ball_cell, PackedBox(header, centre, reach)
    for entry in range(header.grid(cell), header.grid(cell, 1)):
        index = header.grid(entry)
        last = box.last_member(index)
        while index <= last:
            face = Face(ball, index)
            index = box.last_member(face.index) + 1
            if box.may_meet(face.index):
                near_plane = abs(dot(face.normal, centre - face.a)) < reach + face.thickness
                if near_plane and bounds_within(face, centre, reach):
                    index = face.index + 1
                    if face.members == 0.0:
                        closest = closest_on_triangle(face.a - centre, face.b - centre, face.c - centre, face.normal)
                        distance = norm(closest)
                        if distance < reach:
                            point = closest * (radius / distance)
                            _keep(ball, manifold, Kind.BALL_TRIANGLE, face, 0, point, distance - radius)
                            side = match.seeker_side
                            facing = side * closest.y >= SEEKER_WALL_NORMAL_Y * distance
                            match.seeker_meets_wall |= facing and side * centre.y >= SEEKER_WALL_FROM_Y
