"""Edge correction, which keeps a body from catching on the seams between triangles."""

from carl_taichi.collide.sphere import closest_on_segment
from carl_taichi.fields.arena import Face
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.linalg import cross, dot, norm, squared, unit, vec, zero
from carl_taichi.runtime.tracing import Vec, func

EDGE_REACH = 5.0  # uu; a point further from every seam is left alone
FLAT_SINE = 0.01


@func
def corrected_normal(face: Face, normal: Vec, origin: Vec, arm: Vec) -> Vec:
    """A normal that the surface really has, for a contact at `origin + arm` on a triangle."""
    corners = (face.a - origin - arm, face.b - origin - arm, face.c - origin - arm)
    cosines, sines = face.bend_cosines, face.bend_sines
    nearest, along, cosine, sine = EDGE_REACH**2, zero(), 0.0, 0.0
    for edge in ti.static(range(3)):
        start, end = corners[edge], corners[(edge + 1) % 3]
        distance_squared = squared(closest_on_segment(start, end))
        if distance_squared < nearest and abs(cosines[edge]) + abs(sines[edge]) > 0.0:
            nearest, along, cosine, sine = distance_squared, end - start, cosines[edge], sines[edge]
    if nearest < EDGE_REACH**2:
        flat = face.normal
        outward = unit(cross(along, flat))
        neighbour = cosine * flat + sine * outward
        rise, lean = dot(normal, flat), dot(normal, outward)
        if abs(sine) < FLAT_SINE:
            if rise >= 0.0:
                normal = flat
        elif sine < 0.0:
            if rise > 0.0 and dot(normal, neighbour) > 0.0:
                normal = flat
        elif lean >= 0.0 and lean * cosine > rise * sine and cosine > 0.0:  # turned further than the neighbour is
            normal += norm(vec(rise, lean)) * neighbour - rise * flat - lean * outward
    return normal
