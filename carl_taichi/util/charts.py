"""What the charts that hold users' names share. matplotlib is imported only when one is drawn."""

import warnings
from pathlib import Path
from typing import Any

from carl_taichi.util.files import replacing

# For the Chinese, Japanese and Korean that matplotlib's own font lacks: Windows', macOS's and Linux's.
CJK_FONTS = ("Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS", "Noto Sans CJK JP", "WenQuanYi Zen Hei")


def plain_text() -> dict[str, Any]:
    """The options of a text that is not to be read as mathematics."""
    from matplotlib.font_manager import get_font_names

    return {"parse_math": False, "fontfamily": ["sans-serif", *sorted({*CJK_FONTS} & {*get_font_names()})]}


def save_chart(chart: Any, path: Path) -> None:
    with replacing(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # one for each letter, which the chart shows as a box
        chart.savefig(file, format=path.suffix.lower()[1:], dpi=100)
