"""The actors of a game's replay: the things that the server told the client about, each with its history.

subtr-actor parses the file into a list of network frames, in which actors appear, change and vanish. A number stands
for an actor only while that one lives, and every keyframe announces the living ones and their values again.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Update = tuple[int, Any]  # a frame, and the value from then on


@dataclass(eq=False)
class Actor:
    archetype: str
    first: int
    end: int  # the frame after its last
    history: dict[str, list[Update]] = field(default_factory=lambda: defaultdict(list), repr=False)

    def updates(self, *attributes: str) -> list[Update]:
        """Of an attribute that has had several names over the game's versions."""
        return next((self.history[name] for name in attributes if name in self.history), [])

    def changes(self, *attributes: str) -> Iterator[Update]:
        """The updates, without those that only repeat the value."""
        previous = None
        for frame, value in self.updates(*attributes):
            if value != previous:
                yield frame, value
            previous = value

    def last(self, attribute: str, before: int | None = None) -> Any:
        """The last value, or the last before a frame. None if it never had one."""
        updates = self.updates(attribute)
        count = len(updates) if before is None else bisect.bisect_left(updates, before, key=lambda update: update[0])
        return updates[max(count - 1, 0)][1] if updates else None


class Actors:
    def __init__(self, replay: Mapping[str, Any]) -> None:
        self.objects: list[str] = replay["objects"]
        self.net_version: int = replay["net_version"] or 0
        frames = replay["network_frames"]["frames"]
        self.times = np.array([frame["time"] for frame in frames], np.float64)
        self.all: list[Actor] = []
        self._by_number: dict[int, list[Actor]] = defaultdict(list)
        living: dict[int, Actor] = {}
        for index, frame in enumerate(frames):
            for number in frame["deleted_actors"]:
                if number in living:
                    living.pop(number).end = index
            for new in frame["new_actors"]:
                number, archetype = new["actor_id"], self.objects[new["object_id"]]
                if number in living and living[number].archetype != archetype:
                    living.pop(number).end = index
                if number not in living:
                    living[number] = actor = Actor(archetype, index, len(frames))
                    self.all.append(actor)
                    self._by_number[number].append(actor)
            for update in frame["updated_actors"]:
                attribute = update["attribute"]  # {its type: its value}
                if update["actor_id"] in living and isinstance(attribute, dict):
                    (value,) = attribute.values()
                    living[update["actor_id"]].history[self.objects[update["object_id"]]].append((index, value))

    def of_kind(self, text: str) -> list[Actor]:
        """Those with the text in their archetype's name, in the order of their coming."""
        return [actor for actor in self.all if text in actor.archetype]

    def having(self, attribute: str) -> list[Actor]:
        return [actor for actor in self.all if attribute in actor.history]

    def updates(self, attribute: str, of_kind: str = "") -> list[Update]:
        """Those of all the actors, in the order of the frames."""
        every = [update for actor in self.of_kind(of_kind) for update in actor.updates(attribute)]
        return sorted(every, key=lambda update: update[0])

    def named_by(self, reference: Any, frame: int) -> Actor | None:
        """The actor that a value refers to. A reference may arrive a little before its actor does."""
        if isinstance(reference, dict):
            reference = reference["actor"] if reference["active"] else None
        lives = self._by_number.get(reference, [])
        place = bisect.bisect_right(lives, frame, key=lambda actor: actor.end)
        return lives[place] if place < len(lives) else None

    def links(self, actor: Actor, attribute: str) -> list[tuple[int, Actor | None]]:
        return [(frame, self.named_by(value, frame)) for frame, value in actor.updates(attribute)]


def held(updates: list[Update], frames: NDArray[np.intp], default: Any) -> NDArray[Any]:
    """The value in force at each of the frames."""
    values = np.array([default, *(value for _, value in updates)])
    return values[np.searchsorted([frame for frame, _ in updates], frames, side="right")]
