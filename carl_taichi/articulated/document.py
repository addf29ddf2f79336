"""From a file's bytes to XML elements that know their place in it."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn
from xml.parsers import expat

MAX_FILE_BYTES = 4 << 20
MAX_ELEMENTS = 50_000
MAX_DEPTH = 200

_DECLARED_ENCODING = re.compile(rb"""<\?xml\s[^>]{0,100}?encoding\s*=\s*["']([\w.-]{1,40})["']""")


@dataclass(eq=False)
class Element:
    tag: str
    attributes: dict[str, str]
    line: int
    children: list["Element"] = field(default_factory=list)

    def refuse(self, reason: str) -> NoReturn:
        name = f' name="{self.attributes["name"][:60]}"' if "name" in self.attributes else ""
        raise ValueError(f"line {self.line}, <{self.tag[:60]}{name}>: {reason}")

    def all(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag == tag]

    def allow_children(self, *tags: str) -> None:
        for child in self.children:
            if child.tag not in tags:
                child.refuse(f"this element is not supported in <{self.tag}>")


def read_text(path: Path) -> str:
    """In the encoding that a byte-order mark shows, or else the one that the file declares."""
    if not path.is_file():
        raise ValueError("it is not a file" if path.exists() else "there is no such file")
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    declared = _DECLARED_ENCODING.match(data)
    encoding = declared[1].decode() if declared else json.detect_encoding(data)
    try:
        if declared and "<?xml".encode(encoding) != b"<?xml":
            encoding = "utf-8"  # .NET declares UTF-16 in files that are not
        return data.decode(encoding)
    except LookupError:
        raise ValueError(f"it declares the unknown encoding {encoding!r}") from None
    except UnicodeError as error:
        raise ValueError(f"it is not {encoding} text; save it as UTF-8, or declare its encoding ({error})") from None


def parse(text: str) -> Element:
    parser, open_elements, count = expat.ParserCreate(), [Element("", {}, 0)], 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count
        element, count = Element(tag, attributes, parser.CurrentLineNumber), count + 1
        if count > MAX_ELEMENTS or len(open_elements) > MAX_DEPTH:
            element.refuse(f"a file may have {MAX_ELEMENTS:,} elements, nested {MAX_DEPTH} deep")
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def refuse_doctype(*_: Any) -> None:
        raise ValueError(f"line {parser.CurrentLineNumber}: a DOCTYPE is refused, since it could define entities")

    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: open_elements.pop()
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(text.replace("<?xml", "<?old", 1) if text[:1].isspace() else text, True)  # MuJoCo allows that
    except expat.ExpatError as error:
        raise ValueError(f"line {error.lineno}: malformed XML ({expat.ErrorString(error.code)})") from None
    return open_elements[0].children[0]
