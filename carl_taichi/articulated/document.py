"""From files to one tree of XML elements that know their place, and the causes for which it is refused."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn
from xml.parsers import expat
from xml.sax.saxutils import quoteattr

MAX_FILE_BYTES = 4 << 20  # with all that it includes, as are the next two
MAX_ELEMENTS = 50_000
MAX_DEPTH = 200
MAX_CAUSES_SHOWN = 100
LONGEST_QUOTE = 60  # characters of the user's text in a message


class Refusals:
    """Reading goes on after a refusal, so that one message can name every cause. Causes of a kind share a line."""

    def __init__(self) -> None:
        self._kinds: dict[Hashable, dict[str, None]] = {}

    def add(self, kind: Hashable, message: str) -> None:
        self._kinds.setdefault(kind, {})[message] = None

    def check(self) -> None:
        lines = [
            first + (f" (and {len(others):,} more like it)" if others else "")
            for first, *others in self._kinds.values()
        ]
        if len(lines) > 1:
            shown = lines[:MAX_CAUSES_SHOWN] + ["..."] * (len(lines) > MAX_CAUSES_SHOWN)
            raise ValueError("\n  ".join([f"{len(lines):,} causes", *shown]))
        if lines:
            raise ValueError(lines[0])


@dataclass(eq=False)
class Element:
    tag: str
    attributes: dict[str, str]
    place: str  # its line, and its file if that was included
    refusals: Refusals
    children: list["Element"] = field(default_factory=list)

    def refuse(self, reason: str, kind: Hashable = None) -> None:
        name = f' name="{self.attributes["name"][:LONGEST_QUOTE]}"' if "name" in self.attributes else ""
        self.refusals.add((self.tag, kind or reason), f"{self.place}, <{self.tag[:LONGEST_QUOTE]}{name}>: {reason}")

    def all(self, *tags: str) -> list["Element"]:
        return [child for child in self.children if child.tag in tags]

    def allow_children(self, *tags: str) -> None:
        for child in self.children:
            if child.tag not in tags:
                child.refuse(f"this element is not supported in <{self.tag}>")

    def xml(self) -> Iterator[str]:
        yield f"<{self.tag}{''.join(f' {name}={quoteattr(value)}' for name, value in self.attributes.items())}>"
        for child in self.children:
            yield from child.xml()
        yield f"</{self.tag}>"


def read_document(path: Path) -> Element:
    reader = _Reader(path.parent)
    return reader.parse(reader.read(path), path)


def parse_document(text: str) -> Element:
    """Text has no folder, so it can include nothing."""
    return _Reader(None).parse(text, None)


class _Reader:
    def __init__(self, folder: Path | None) -> None:
        self._folder, self._refusals, self._files = folder, Refusals(), set[Path]()
        self._bytes = self._elements = 0

    def read(self, path: Path) -> bytes:
        if not path.is_file():
            raise ValueError("it is not a file" if path.exists() else "there is no such file")
        if path.resolve() in self._files:
            raise ValueError("a file may be included only once")
        self._files.add(path.resolve())
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES - self._bytes + 1)
        if self._bytes + len(data) > MAX_FILE_BYTES:
            raise ValueError(f"the model is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        self._bytes += len(data)
        return data.replace(b"<?xml", b"<?old", 1) if data[:1].isspace() else data  # MuJoCo allows a blank first line

    def parse(self, content: str | bytes, path: Path | None, depth: int = 0, of_file: str = "") -> Element:
        root = self._tree(content, depth, of_file)
        self._expand(root, path, depth + 1)
        return root

    def _tree(self, content: str | bytes, depth: int, of_file: str) -> Element:
        parser, open_elements = expat.ParserCreate(), [Element("", {}, "", self._refusals)]

        def fail(reason: str) -> NoReturn:
            raise _Unreadable(f"line {parser.CurrentLineNumber}{of_file}: {reason}") from None

        def start(tag: str, attributes: dict[str, str]) -> None:
            self._elements += 1
            if self._elements > MAX_ELEMENTS or depth + len(open_elements) > MAX_DEPTH:
                fail(f"a model may have {MAX_ELEMENTS:,} elements, nested {MAX_DEPTH} deep")
            element = Element(tag, attributes, f"line {parser.CurrentLineNumber}{of_file}", self._refusals)
            open_elements[-1].children.append(element)
            open_elements.append(element)

        def refuse_doctype(*_: Any) -> None:
            fail("a DOCTYPE is refused, since it could define entities")

        parser.StartElementHandler, parser.EndElementHandler = start, lambda _: open_elements.pop()
        parser.StartDoctypeDeclHandler = refuse_doctype
        try:
            parser.Parse(content, True)
        except _Unreadable:
            raise
        except expat.ExpatError as error:
            fail(f"malformed XML ({expat.ErrorString(error.code)}); check its syntax, and that it is saved as UTF-8")
        except (LookupError, ValueError) as error:
            fail(f"its declared encoding cannot be read ({error}); save it as UTF-8")
        return open_elements[0].children[0]

    def _expand(self, element: Element, path: Path | None, depth: int) -> None:
        """Puts in place of each <include> what is inside its file's outermost element."""
        children = []
        for child in element.children:
            if child.tag == "include":
                children += self._included(child, path, depth)
            else:
                self._expand(child, path, depth + 1)
                children.append(child)
        element.children = children

    def _included(self, element: Element, including: Path | None, depth: int) -> list[Element]:
        """A name is relative to the model's file, or failing that to the file that includes it."""
        name = element.attributes.get("file", "").replace("\\", "/")
        try:
            if self._folder is None or including is None:
                raise ValueError("only a file can include another")
            path = self._folder / name if (self._folder / name).exists() else including.parent / name
            data = self.read(path)
        except (ValueError, OSError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise _Unreadable(f'{element.place}, <include file="{name[-LONGEST_QUOTE:]}">: {reason}') from None
        return self.parse(data, path, depth, f" of {name[-LONGEST_QUOTE:]}").children


class _Unreadable(ValueError):
    """With a part of the model missing, any further refusal could be a false one."""
