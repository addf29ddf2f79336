"""The viewer's own process, for `render_mode`. It ends with its window, or when the simulator's pipe closes."""

import contextlib
import os
import pickle
import queue
import sys
import threading
from collections.abc import Iterator
from typing import IO, Any

from carl_taichi.viewer.live import LivePlayer, take_in
from carl_taichi.viewer.remote import Pictures, Setup, Update
from carl_taichi.viewer.scene import View
from carl_taichi.viewer.screen import Screen
from carl_taichi.viewer.subjects import scene_of
from carl_taichi.viewer.track import Timeline, Track

HISTORY_SECONDS = 3.0  # as far as cameras, trails and explosions look back
MOST_WAITING_UPDATES = 200


def _messages(pipe: IO[bytes]) -> Iterator[Any]:
    with contextlib.suppress(EOFError, pickle.UnpicklingError):  # the simulator has gone, perhaps in mid-message
        while True:
            yield pickle.load(pipe)


def _show(setup: Setup, updates: Iterator[Update]) -> None:
    inbox: queue.Queue[Update | None] = queue.Queue(MOST_WAITING_UPDATES)

    def receive() -> None:
        for update in updates:
            inbox.put(update)
        inbox.put(None)

    with Screen(setup.size, visible=True) as screen:
        threading.Thread(target=receive, daemon=True).start()
        if (first := inbox.get()) is not None:
            LivePlayer(inbox, first, setup.settings, View(setup.camera)).run(screen, scene_of(setup.stage))


def _draw_on_request(setup: Setup, updates: Iterator[Update], answers: IO[bytes]) -> None:
    scene, tracks = scene_of(setup.stage), dict[int, Timeline]()
    with Screen(setup.size, visible=False) as screen:

        def by_car(track: Timeline) -> list[Any]:
            views = [View(setup.camera, car) for car in range(len(track.bodies) if isinstance(track, Track) else 1)]
            shared, latest = views[0].followed is None, float(track.frames["shown_at"][-1])
            drawn = [
                screen.capture(scene.picture(track, latest, view, setup.size))
                for view in views[: 1 if shared else None]
            ]
            return drawn * len(views) if shared else drawn

        for update in updates:
            take_in(tracks, update, setup.settings)
            for track in tracks.values():
                track.forget_before(track.end - HISTORY_SECONDS)
            if update.wants_pictures:
                _answer(answers, {match: by_car(track) for match, track in tracks.items()})


def _answer(answers: IO[bytes], answer: Pictures | str) -> None:
    with contextlib.suppress(BrokenPipeError):
        pickle.dump(answer, answers)
        answers.flush()


def main() -> None:
    # The pipes get descriptors of their own, so that nothing a driver prints can land in them.
    answers, messages = os.fdopen(os.dup(1), "wb"), _messages(os.fdopen(os.dup(0), "rb"))
    os.dup2(2, 1)
    if (setup := next(messages, None)) is None:
        return
    try:
        if setup.visible:
            _show(setup, messages)
        else:
            _draw_on_request(setup, messages, answers)
    except OSError as error:
        if setup.visible:
            print(f"carl_taichi: nothing is shown: {error}", file=sys.stderr)
        else:
            _answer(answers, str(error))


if __name__ == "__main__":
    main()
