"""Text for people to read. Names come from files and folders that anyone may have made."""

import re
import shlex

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_PLAIN_ON_WINDOWS = re.compile(r"[\w.:=+/\\-]+")


def printable(text: str) -> str:
    """Spells out control characters, which would steer a terminal, and the bytes of a name that is not UTF-8."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def shell_word(word: str, system: str) -> str:
    """For a command to copy, by `os.name`. cmd.exe takes a single quote for a part of the word."""
    if system != "nt":
        return shlex.quote(word)
    return word if _PLAIN_ON_WINDOWS.fullmatch(word) else f'"{word}"'
