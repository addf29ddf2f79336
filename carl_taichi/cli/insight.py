"""What `carl-taichi eval` says of why a player wins or loses, and `carl-taichi stats`."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from carl_taichi.cli.common import add_command, count, refuse, report, table
from carl_taichi.util.files import as_path, check_writable
from carl_taichi.util.text import printable

if TYPE_CHECKING:
    from carl_taichi.play.series import Watcher

SERIES_OPTIONS = "conceded out lead picture"
LEAD_SECONDS = 3
SHARES = ("_share", "_rate", "possession")  # the endings of the statistics that are printed as percentages


def add_to(commands: Any) -> None:
    summary = "count the goals, shots, saves and demolitions in recordings, or in the game's .replay files"
    add_command(commands, "stats", summary, run_stats).add_argument("files", nargs="+", metavar="FILE")


def add_series_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("why the player wins or loses")
    group.add_argument("--conceded", metavar="PACK.toml", help="write the moments before its conceded goals as a pack")
    group.add_argument("--out", metavar="FILE.npz", help="write those moments as clips, for view")
    about = f"how long before a goal they begin (default: {LEAD_SECONDS})"
    group.add_argument("--lead", type=count(1, 10), metavar="SECONDS", help=about)
    group.add_argument("--picture", metavar="FILE", help="draw where each side drives and shoots: .png, .svg or .pdf")


class Insight:
    """Its files are checked before the series is played."""

    def __init__(self, options: argparse.Namespace) -> None:
        from carl_taichi.bench.plots import plot_path
        from carl_taichi.play.conceded import Conceded
        from carl_taichi.play.pitch_picture import PitchPicture
        from carl_taichi.play.statistics import SeriesStatistics

        self._pack, self._clips = (
            _output("--conceded", options.conceded, ".toml"),
            _output("--out", options.out, ".npz"),
        )
        self._picture, self._statistics = plot_path(options.picture, "--picture"), SeriesStatistics()
        self._pitch = PitchPicture(self._statistics)
        self._conceded = Conceded(options.lead or LEAD_SECONDS, options.seed, explained=bool(self._clips))
        self.watchers: list[Watcher] = [self._statistics, *[self._pitch] * bool(self._picture)]
        if self._pack or self._clips:
            self.watchers.append(self._conceded)
        else:
            refuse(options, "lead", "goes with --conceded or --out")

    def finish(self, names: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
        """Writes the files. Gives its part of the result, and of the lines."""
        player, against = self._statistics.by_side()
        result: dict[str, Any] = {"statistics": {"player": player, "against": against}}
        rows = [
            (name.replace("_per_", " a ").replace("_", " "), _figure(player, name), _figure(against, name))
            for name in player
            if not name.endswith("_error") and (player[name], against[name]) != (None, None)
        ]
        lines = ["", *table(("", *map(printable, names)), rows)]
        if self._pack or self._clips:
            goals, files = len(self._conceded), {"pack": self._pack, "recording": self._clips}
            if goals and self._pack:
                self._conceded.pack(printable(f"conceded by {names[0]} to {names[1]}")).save(self._pack)
            if goals and self._clips:
                self._conceded.recording().save(self._clips)
            written = {name: str(path) if goals and path else None for name, path in files.items()}
            result["conceded"], paths = (
                {"goals": goals, **written},
                " and ".join(str(path) for path in files.values() if path),
            )
            lines.append(
                f"wrote {goals:,} conceded goals to {paths}"
                if goals
                else f"no goal was conceded, so nothing was written to {paths}"
            )
        if self._picture:
            self._pitch.save(self._picture, names)
            result["picture"] = str(self._picture)
            lines.append(f"wrote {self._picture}")
        return result, lines


def _output(flag: str, given: str | None, suffix: str) -> Path | None:
    if given is None:
        return None
    if (path := as_path(flag, given)).suffix.lower() != suffix:
        raise ValueError(f"{flag} must end in {suffix}, got {path.name!r}")
    check_writable(path)
    return path


def _figure(statistics: Mapping[str, float | None], name: str) -> str:
    if (value := statistics[name]) is None:
        return "-"
    form = ".1%" if name.endswith(SHARES) else ".2f" if value < 100 else ",.0f"
    return " +- ".join(format(each, form) for each in (value, statistics[f"{name}_error"]) if each is not None)


def run_stats(options: argparse.Namespace) -> None:
    from carl_taichi.play.statistics import IN_RECORDINGS, counts_in
    from carl_taichi.replay.load import caveats_of, read_recording
    from carl_taichi.replay.recording import Recording

    files, rows = [], []
    for name in options.files:
        if not isinstance(recording := read_recording(as_path("FILE", name)), Recording):
            raise ValueError(f"{name} is a recording of an MJCF model, and stats is for matches")
        counts, header = counts_in(recording), recording.settings.get("header_counts")
        files.append({"file": name, **counts, "header": header, "caveats": caveats_of(recording)})
        for label, pairs in ((printable(name), counts), ("  in its header", header)):
            if isinstance(pairs, dict):
                cells = (pairs.get(each) for each in IN_RECORDINGS)
                rows.append((label, *(" - ".join(map(str, each)) if isinstance(each, list) else "" for each in cells)))
    caveats = [f"{each['file']}: {caveat}" for each in files for caveat in each["caveats"]]
    report(options, {"files": files}, [*table(("blue - orange", *IN_RECORDINGS), rows), *caveats])
