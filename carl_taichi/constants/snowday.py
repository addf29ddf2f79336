"""The puck's numbers, from RocketSim 2.2.1. Lengths are in uu."""

RADIUS, HALF_HEIGHT, SIDES = 114.25, 31.25, 20  # of the prism at its core
MARGIN = 2.0  # by which that is rounded outward
MASS = 50.0
ON_ARENA = (0.1, 0.3)  # friction, restitution
# Bullet takes a hull's bounds and its inertia from boxes that count the margin more than once.
BOUNDS_PADDING, INERTIA_PADDING = 2 * MARGIN, 3 * MARGIN
REACH_PADDING = 12.0  # a puck's contacts lie within those of a ball whose radius is this much greater
STICKING_FORCE = 70.0 * MASS  # toward a surface that it touches
WAKING_SPEED = 1e-7  # uu/s at kickoff, so that it does not sleep in the air
