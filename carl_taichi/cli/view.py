"""`carl-taichi view`."""

import argparse
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from carl_taichi.cli.common import add_command, count, progress, refuse, report
from carl_taichi.cli.players import PLAYERS, add_match_options, load_players, match_line, match_of
from carl_taichi.viewer.options import CAMERAS, DEFAULT_SIZE, LARGEST_SIDE, POSE_CAMERAS, SMALLEST_SIDE

if TYPE_CHECKING:
    from carl_taichi.viewer.track import Timeline


def add_to(commands: Any) -> None:
    parser = add_command(commands, "view", "play a recording, or one of the game's .replay files", run)
    parser.add_argument("file", nargs="?", metavar="FILE")
    parser.add_argument("--camera", choices=CAMERAS, help="default: broadcast, and ball with --play")
    parser.add_argument("--match", type=count(0, 2**31), help="its index in the batch (default: the first recorded)")
    parser.add_argument(
        "--car", type=count(0, 15), help="to explain, and for the chase and ball cameras to follow (default: 0)"
    )
    parser.add_argument("--start", type=_seconds, metavar="SECONDS", help="on the timeline")
    parser.add_argument("--paused", action="store_true", help="open without playing")
    parser.add_argument("--debug", action="store_true", help="show hitboxes, wheel rays and contact points")
    parser.add_argument("--no-explain", action="store_true", help="hide a policy's value, rewards and chances")
    parser.add_argument("--size", type=_size, metavar="WxH", help="default: 1280x720, and 640x360 for a GIF")
    exporting = parser.add_argument_group("export, which needs no display")
    exporting.add_argument("--export", metavar="OUT", help="a .png of the start, or a .gif or .mp4 from there on")
    exporting.add_argument("--end", type=_seconds, metavar="SECONDS")
    exporting.add_argument("--fps", type=count(1, 240), help="default: 30, and 20 for a GIF")
    driving = parser.add_argument_group("driving")
    driving.add_argument("--play", action="store_true", help="drive with the keyboard, instead of opening a file")
    driving.add_argument("--against", metavar="PLAYER", help=f"for the other cars: {PLAYERS} (default: chase)")
    add_match_options(driving)


def _seconds(text: str) -> float:
    """Also as the timeline writes them, such as 1:05."""
    minutes, colon, seconds = text.rpartition(":")
    try:
        parts = (int(minutes) if colon else 0, float(seconds))
    except ValueError:
        parts = (0, math.nan)
    if not all(0 <= part < 1e9 for part in parts):
        raise argparse.ArgumentTypeError(f"must be seconds, such as 12.5 or 1:05, got {text!r}")
    return 60 * parts[0] + parts[1]


def _size(text: str) -> tuple[int, int]:
    if len(sides := text.lower().split("x")) != 2:
        raise argparse.ArgumentTypeError(f"must be a width and a height, such as 1280x720, got {text!r}")
    side = count(SMALLEST_SIDE, LARGEST_SIDE)
    return side(sides[0]), side(sides[1])


def run(options: argparse.Namespace) -> None:
    if options.play == (options.file is not None):
        raise ValueError("view needs either a FILE to open or --play")
    if options.export is None:
        refuse(options, "end fps", "goes with --export")
    if options.play:
        refuse(options, "export match car start", "does not go with --play")
        _drive(options)
    else:
        refuse(options, "against team_size arena physics game_mode match_of config", "goes with --play")
        _open(options)


class _Tracks(Mapping[int, "Timeline"]):
    """Each is made when it is first shown, since a recording may hold a thousand."""

    def __init__(self, recording: Any) -> None:
        self._recording, self._made = recording, dict[int, "Timeline"]()

    def __getitem__(self, match: int) -> "Timeline":
        from carl_taichi.viewer.subjects import track_of

        if match not in self._made:
            self._made[match] = track_of(self._recording.matches[match], self._recording.settings)
        return self._made[match]

    def __iter__(self) -> Iterator[int]:
        return iter(self._recording.matches)

    def __len__(self) -> int:
        return len(self._recording.matches)


def _open(options: argparse.Namespace) -> None:
    from carl_taichi.replay.load import load_recording
    from carl_taichi.replay.poses import PoseRecording
    from carl_taichi.util.files import as_path
    from carl_taichi.viewer.export import check_destination, export
    from carl_taichi.viewer.player import Player
    from carl_taichi.viewer.scene import View
    from carl_taichi.viewer.screen import Screen
    from carl_taichi.viewer.subjects import scene_of
    from carl_taichi.viewer.track import Track

    if options.export is not None:
        check_destination(as_path("--export", options.export), options.size)
    recording = load_recording(options.file)
    if options.match not in (None, *recording.matches):
        raise ValueError(f"--match must be one of those recorded, {list(recording.matches)}, got {options.match}")
    view = View(options.camera or "broadcast", options.car or 0, options.debug, not options.no_explain)
    player = Player(_Tracks(recording), view, options.match)
    if options.car is None:
        player.follow_the_clips_car()
    track, start = player.track, options.start or 0.0
    if not isinstance(track, Track):
        if view.camera not in POSE_CAMERAS or options.car is not None or options.debug:
            raise ValueError("--car, --debug and the chase and ball cameras are for matches, and this is an MJCF model")
    elif view.car >= len(track.bodies):
        raise ValueError(f"--car must be between 0 and {len(track.bodies) - 1}, got {view.car}")
    if start > track.end:
        raise ValueError(f"--start must be within the match's {track.end:.1f} s, got {start:g}")
    if options.end is not None and options.end <= start:
        raise ValueError(f"--end must be after --start, got {options.end:g} and {start:g}")

    scene = scene_of(recording.model if isinstance(recording, PoseRecording) else recording.arena)
    if options.export is None:
        player.time, player.paused = start, options.paused
        with Screen(options.size or DEFAULT_SIZE, visible=True) as screen:
            player.run(screen, scene)
    else:
        path, span = as_path("--export", options.export), (start, min(options.end or math.inf, track.end))
        frames = export(path, scene, track, view, span, options.size, options.fps, progress("drawing"))
        report(
            options, {"file": str(path), "frames": frames}, [f"wrote {path}" + f", {frames:,} frames" * (frames > 1)]
        )


def _drive(options: argparse.Namespace) -> None:
    from carl_taichi.viewer.requirements import require

    require(display=True)  # before the physics is compiled

    from carl_taichi.play.drive import DrivingPlayer
    from carl_taichi.play.matchmaking import simulation_of
    from carl_taichi.runtime import runtime
    from carl_taichi.state.tensors import any_device
    from carl_taichi.viewer.scene import Scene, View
    from carl_taichi.viewer.screen import Screen

    runtime.start(device := any_device())
    (others,) = load_players([options.against or "chase"], options)
    print(match_line(match := match_of([others], options)), flush=True)
    with simulation_of(match, 1, device=device) as simulation:
        player = DrivingPlayer(
            simulation, others, View(options.camera or "ball", 0, options.debug, not options.no_explain)
        )
        player.paused = options.paused
        with Screen(options.size or DEFAULT_SIZE, visible=True) as screen:
            player.run(screen, Scene(simulation.arena))
