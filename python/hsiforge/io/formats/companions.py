"""The files that go with one another, and the text in them."""

import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from hsiforge.core.arrays import Values

MAX_TEXT_BYTES = 1 << 28


def sibling(path: Path, *names: str) -> Path | None:
    """The first of those files in its folder, in any letter case."""
    listed = siblings(path)
    for name in names:
        found = [each for each in listed if each.lower() == name.lower()]
        if found and (file := path.with_name(name if name in found else found[0])).is_file():
            return file
    return None


def siblings(path: Path) -> list[str]:
    return sorted(os.listdir(path.parent))  # noqa: PTH208 (paths are ten times as slow)


def head_of(path: Path, size: int = 1024) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def text_of(path: Path) -> str:
    _check_size(path)
    try:
        # Instruments' files have stray bytes in their descriptions; in a CSV they would be names.
        strictness = "strict" if path.suffix.lower() in (".csv", ".tsv") else "replace"
        return path.read_text(encoding="utf-8-sig", errors=strictness)
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as that") from None


def xml_of(path: Path) -> ElementTree.Element:
    _check_size(path)
    try:
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{path} is damaged XML: {error}") from None


def numbers_in(cells: object, what: str, source: object) -> Values:
    """Of a header's list."""
    try:
        return np.array(cells, np.float64).ravel()
    except (ValueError, TypeError) as error:
        raise ValueError(f"the {what} of {source} must be numbers: {error}") from None


def _check_size(path: Path) -> None:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"{path} is over the limit of 256 MB for a text file")
