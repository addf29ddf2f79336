"""Writes a picture or a film of a match, with no display."""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from carl_taichi.util.files import check_writable, replacing
from carl_taichi.viewer.options import DEFAULT_SIZE, LARGEST_SIDE
from carl_taichi.viewer.scene import AnyScene, View
from carl_taichi.viewer.screen import Screen
from carl_taichi.viewer.track import Timeline

Image = NDArray[np.uint8]

INSTALL_VIDEO = "pip install av"
DEFAULTS = {".png": (DEFAULT_SIZE, 1), ".gif": ((640, 360), 20), ".mp4": (DEFAULT_SIZE, 30)}  # size, frames a second
MOST_FRAMES = 500_000  # over four hours of film
MOST_OVERSAMPLED_FILM_PIXELS = 960 * 540  # edges are smoothed by drawing twice as large, which is slow
PALETTE_SAMPLES = 12


def check_destination(path: Path, size: tuple[int, int] | None) -> None:
    kind = path.suffix.lower()
    if kind not in DEFAULTS:
        raise ValueError(f"--export must name a .png, .gif or .mp4 file, got {str(path)!r}")
    if kind == ".mp4" and size is not None and (size[0] % 2 or size[1] % 2):
        raise ValueError(f"an .mp4 needs an even width and height, got {size[0]}x{size[1]}")
    if kind != ".png":
        _video_library()
    check_writable(path)


def export(
    path: Path,
    scene: AnyScene,
    track: Timeline,
    view: View,
    span: tuple[float, float],
    size: tuple[int, int] | None,
    rate: int | None,
    progress: Callable[[float], None],
) -> int:
    """A picture is of the span's start. Gives the number of frames."""
    kind = path.suffix.lower()
    (width, height), rate = size or DEFAULTS[kind][0], rate or DEFAULTS[kind][1]
    count = 1 if kind == ".png" else max(1, math.ceil(round((span[1] - span[0]) * rate, 6)))
    if count > MOST_FRAMES:
        raise ValueError(f"the film would have {count:,} frames, and the limit is {MOST_FRAMES:,}: use --end")
    times = span[0] + np.arange(count) / rate
    is_cheap = count == 1 or width * height <= MOST_OVERSAMPLED_FILM_PIXELS
    oversampling = 2 if is_cheap and 2 * max(width, height) <= LARGEST_SIDE else 1
    drawn_size = (oversampling * width, oversampling * height)

    with Screen(drawn_size, visible=False) as screen, replacing(path) as file:

        def draw(time: float) -> Image:
            return screen.capture(scene.picture(track, time, view, drawn_size, oversampling), oversampling)

        def film() -> Iterable[Image]:
            for done, time in enumerate(times, 1):
                yield draw(time)
                progress(done / count)

        if kind == ".png":
            PIL.Image.fromarray(draw(span[0])).save(file, "PNG")
        elif kind == ".gif":
            samples = [draw(time) for time in times[:: math.ceil(count / PALETTE_SAMPLES)]]
            _write_gif(file, film(), samples, rate)
        else:
            _write_mp4(file, film(), (width, height), rate)
    return count


def _video_library() -> Any:
    try:
        import av
    except ImportError:
        raise ValueError(f"GIF and MP4 need PyAV: {INSTALL_VIDEO}") from None
    return av


def _frame(image: Image, number: int, rate: int) -> Any:
    frame = _video_library().VideoFrame.from_ndarray(image, format="rgb24")
    frame.pts, frame.time_base = number, Fraction(1, rate)
    return frame


def _write_mp4(file: BinaryIO, images: Iterable[Image], size: tuple[int, int], rate: int) -> None:
    with _video_library().open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", rate=rate, options={"crf": "20", "preset": "veryfast"})
        stream.width, stream.height, stream.pix_fmt = *size, "yuv420p"
        for number, image in enumerate(images):
            container.mux(stream.encode(_frame(image, number, rate)))
        container.mux(stream.encode(None))


def _filter(name: str, arguments: str, *examples: Any) -> tuple[Any, list[Any]]:
    """One of FFmpeg's filters, and an input for frames like each example."""
    graph = _video_library().filter.Graph()
    node, sink = graph.add(name, arguments), graph.add("buffersink")
    inputs = []
    for place, each in enumerate(examples):
        inputs.append(
            graph.add_buffer(width=each.width, height=each.height, format=each.format, time_base=each.time_base)
        )
        inputs[-1].link_to(node, 0, place)
    node.link_to(sink)
    graph.configure()
    return graph, inputs


def _write_gif(file: BinaryIO, images: Iterable[Image], samples: list[Image], rate: int) -> None:
    """The palette is chosen from the samples, so that the film need not be held in memory."""
    av, together = _video_library(), _frame(np.concatenate(samples), 0, rate)
    chooser, (source,) = _filter("palettegen", "", together)
    source.push(together)
    source.push(None)
    palette = chooser.pull()
    palette.pts, palette.time_base = 0, Fraction(1, rate)
    painter, (source, palette_source) = _filter("paletteuse", "dither=none", _frame(samples[0], 0, rate), palette)
    palette_source.push(palette)
    palette_source.push(None)
    with av.open(file, "w", format="gif") as container:
        stream = container.add_stream("gif", rate=rate)
        stream.height, stream.width, stream.pix_fmt = *samples[0].shape[:2], "pal8"

        def write_what_is_ready() -> None:
            try:
                while True:
                    container.mux(stream.encode(painter.pull()))
            except (av.BlockingIOError, av.EOFError):
                pass

        for number, image in enumerate(images):
            source.push(_frame(image, number, rate))
            write_what_is_ready()
        source.push(None)
        write_what_is_ready()
        container.mux(stream.encode(None))
