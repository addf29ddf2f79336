"""Text and rectangles, as triangles in pixels. GGUI's own text comes in one small size, inside a window."""

import functools
import unicodedata
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from carl_taichi.meshes.mesh import unit
from carl_taichi.viewer.shapes import NO_TRIANGLES, Array, painted

# Strokes on a grid 4 wide and 6 high, from the top left. Each pair of digits is a point's x and y.
_GLYPHS = {
    "A": "060110304146 0444", "B": "060030414233 033344453606", "C": "4130100105163645", "D": "00304145360600",
    "E": "40000646 0333", "F": "400006 0333", "G": "41301001051636454323", "H": "0006 4046 0343",
    "I": "1030 2026 1636", "J": "4045361605", "K": "0006 401346 0313", "L": "000646", "M": "0600234046",
    "N": "06004640", "O": "103041453616050110", "P": "06003041423303", "Q": "103041453616050110 2446",
    "R": "06003041423303 2346", "S": "413010010213334445361605", "T": "0040 2026", "U": "000516364540",
    "V": "002640", "W": "0006234640", "X": "0046 4006", "Y": "002340 2326", "Z": "00400646",
    "0": "103041453616050110", "1": "112026 1636", "2": "01103041420646", "3": "01103041423344453616 1605 2333",
    "4": "36300444", "5": "400002324345361605", "6": "30100105163645443303", "7": "004016",
    "8": "103041423313020110 1304051636454433", "9": "16364541301001021343",
    ".": "2626", ",": "2517", ":": "2121 2525", "-": "1333", "+": "0343 2125", "/": "0640", "_": "0646", "'": "2021",
    "!": "2024 2626", "?": "01103041422324 2626", "(": "30212536", ")": "10212516", "<": "310335", ">": "114315",
    "=": "0242 0444", " ": "",
}  # fmt: skip
GRID_WIDTH, GRID_HEIGHT = 4, 6


def rectangle(left: float, top: float, width: float, height: float, colour: ArrayLike) -> Array:
    x0, y0, x1, y1 = round(left), round(top), round(left + width), round(top + height)
    return painted([[(x0, y0, 0), (x1, y0, 0), (x1, y1, 0)], [(x0, y0, 0), (x1, y1, 0), (x0, y1, 0)]], colour)


def _stroke(height: int) -> int:
    return max(1, round(height / 7.5))


def _advance(height: int) -> int:
    return round((height - _stroke(height)) * GRID_WIDTH / GRID_HEIGHT * 0.9) + _stroke(height) + max(2, height // 5)


def text_width(words: str, height: float) -> int:
    return len(_spelled(words)) * _advance(round(height)) - max(2, round(height) // 5)


def text(words: str, x: float, top: float, height: float, colour: ArrayLike, align: float = 0.0) -> Array:
    """In capitals of that height. `align` is the share of the text that lies to the left of x."""
    corner = np.array((round(x - align * text_width(words, height)), round(top), 0), np.float32)
    return painted(_line(words, round(height)) + corner, colour)


@functools.lru_cache(maxsize=1024)
def _spelled(words: str) -> str:
    letters = (each for each in unicodedata.normalize("NFKD", words).upper() if not unicodedata.combining(each))
    return "".join(letter if letter in _GLYPHS else "?" for letter in letters)


@functools.lru_cache(maxsize=1024)
def _line(words: str, height: int) -> Array:
    step = np.array((_advance(height), 0, 0), np.float32)
    glyphs = [_glyph(letter, height) + place * step for place, letter in enumerate(_spelled(words))]
    return np.concatenate([NO_TRIANGLES[..., :3], *glyphs])


@functools.lru_cache(maxsize=1024)
def _glyph(letter: str, height: int) -> Array:
    """Points are put on whole pixels, since GGUI does not smooth edges."""
    stroke, quads = _stroke(height), []
    scale = (height - stroke) / GRID_HEIGHT * np.array([0.9, 1.0])
    for path in _GLYPHS[letter].split():
        points = (np.array(list(path), int).reshape(-1, 2) * scale + 0.01).round() + stroke / 2
        for start, end in pairwise(points):
            along = (unit(end - start) if (end != start).any() else np.array([1.0, 0.0])) * stroke / 2
            side, cap = along[::-1] * (1, -1), along if 0 in along else 0.42 * along
            a, b, c, d = start - cap - side, start - cap + side, end + cap + side, end + cap - side
            quads += [(a, b, c), (a, c, d)]
    return np.pad(np.reshape(quads, (-1, 3, 2)), ((0, 0), (0, 0), (0, 1))).astype(np.float32)
