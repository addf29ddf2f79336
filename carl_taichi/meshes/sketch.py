"""A line drawing of an arena, from above and from the side, with its pads, spots and holes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from carl_taichi.meshes.arena import Arena
from carl_taichi.util.files import replacing

WIDTH, BORDER = 1400, 30  # pixels
PAPER, INK, PAD, BLUE, ORANGE, HOLE = "white", "#56606e", "#e0b000", "#2060e0", "#f07818", "#e01020"


def write_sketch(arena: Arena, holes: Sequence[Sequence[float]], path: Path) -> None:
    from PIL import Image, ImageDraw

    corners = np.concatenate([part.corners for part in arena.parts])
    lower, span = corners.min(axis=(0, 1)), np.ptp(corners, axis=(0, 1))
    zoom = (WIDTH - 2 * BORDER) / max(span[1], span[0] + span[2])
    image = Image.new(
        "RGB", (round(zoom * span[1]) + 2 * BORDER, round(zoom * (span[0] + span[2])) + 3 * BORDER), PAPER
    )
    draw = ImageDraw.Draw(image)
    spots = [(x, y, 17.0) for x, y, _ in arena.layout.kickoff_spots]
    marks = [
        *((pad, 8, PAD) for pad in arena.layout.big_pads),
        *((pad, 4, PAD) for pad in arena.layout.small_pads),
        *((spot, 5, BLUE) for spot in spots),
        *(((-x, -y, z), 5, ORANGE) for x, y, z in spots),
        *((hole, 14, HOLE) for hole in holes),
    ]
    # y runs to the right in both views. x runs up the first, as in the game seen from above, and z up the second.
    for axis, bottom in ((0, BORDER + zoom * span[0]), (2, image.height - BORDER)):
        scale, shift = np.array([zoom, -zoom]), np.array([BORDER, bottom])
        for triangle in ((corners - lower)[:, [0, 1, 2, 0]][..., [1, axis]] * scale + shift).reshape(-1, 8).tolist():
            draw.line(triangle, INK)
        for place, radius, colour in marks:
            centre = (place - lower)[[1, axis]] * scale + shift
            draw.ellipse([*(centre - radius), *(centre + radius)], colour)
    with replacing(path) as file:
        image.save(file, "PNG")
