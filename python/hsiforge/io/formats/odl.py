"""The labels of PDS3 and ISIS: `KEY = value` lines in nested objects and groups."""

import re
from collections.abc import Iterator
from pathlib import Path

from hsiforge.core.arrays import Values
from hsiforge.io.formats.companions import head_of, numbers_in

_MOST_BYTES = 1 << 20
_DEEPEST = 32
_TOKEN = re.compile(
    r"""/\*.*?(?:\*/|$)|^[ \t]*\#[^\n]*|("[^"]*"?|'[^'\n]*'|<[^<>\n]*>|[=(){}]|(?:(?!/\*)[^\s=(){},<"])+)""",
    re.MULTILINE,
)


class Label:
    """One object. Keys and names are in lower case; a value is a list of its words."""

    def __init__(self, source: Path, name: str = "", parent: "Label | None" = None) -> None:
        self.source, self.name, self.parent = source, name, parent
        self.entries: dict[str, list[str]] = {}
        self.children: list[Label] = []

    @classmethod
    def read(cls, path: Path) -> "Label":
        text = head_of(path, _MOST_BYTES).decode("utf-8", "replace")
        tokens = (match[1] for match in _TOKEN.finditer(text) if match[1])
        root = inside = cls(path)
        previous, value, depth = "", list[str](), 0
        for token in tokens:
            word = token.lower().strip("\0")
            if token == "=":
                value = inside.entries[previous] = _value(tokens)
                if previous in ("object", "group") and value:
                    if (depth := depth + 1) > _DEEPEST:
                        raise ValueError(f"{path} is damaged: its objects do not end")
                    inside.children.append(inside := cls(path, value[0].lower(), inside))
            elif token.startswith("<"):
                value.append(token)
            elif word in ("end_object", "end_group", "endobject", "endgroup"):
                inside, depth = inside.parent or root, max(0, depth - 1)
            elif word == "end":
                break
            previous = word
        return root

    def objects(self) -> Iterator["Label"]:
        for child in self.children:
            yield child
            yield from child.objects()

    def inner(self, name: str) -> "Label":
        """The first object of that name at any depth, or an empty one."""
        return next((each for each in self.objects() if each.name == name), Label(self.source))

    def nearest(self, key: str) -> "Label":
        """Itself or the closest object around it that has the key."""
        return self if key in self.entries or not self.parent else self.parent.nearest(key)

    def words(self, key: str) -> list[str]:
        words = (" ".join(w.strip("\"'").split()) for w in self.entries.get(key, ()) if w[0] != "<")
        return [word for word in words if word.upper() not in ("N/A", "NULL", "UNK", "")]

    def text(self, key: str) -> str:
        return " ".join(self.words(key))

    def unit(self, key: str) -> str:
        return next((w[1:-1].lower() for w in self.entries.get(key, ()) if w[0] == "<"), "")

    def numbers(self, key: str) -> Values | None:
        words = self.words(key)
        return numbers_in(words, key.upper(), self.source) if words else None

    def integer(self, key: str, least: int, default: int | None = None) -> int:
        word = self.text(key) or str(default)
        if not re.fullmatch(r"\+?[0-9]{1,18}", word) or int(word) < least:
            raise ValueError(
                f"{self.source} must give {key.upper()} as a whole number from {least}"
            )
        return int(word)


def _value(tokens: Iterator[str]) -> list[str]:
    words, depth = [], 0
    for token in tokens:
        if token in ("(", "{", ")", "}"):
            depth += 1 if token in "({" else -1
        else:
            words.append(token)
        if depth <= 0:
            break
    return words
