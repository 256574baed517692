"""Writes CSV files in which users' text stays text."""

import csv
import math
from collections.abc import Iterable, Sequence

from hsiforge.core import storage

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(
    path: storage.PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """NaN is an empty cell. Text that a spreadsheet would run gets an apostrophe in front."""
    with (
        storage.replacing(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        csv.writer(file).writerows(map(_cell, row) for row in (header, *rows))


def as_written(text: str) -> str:
    """A cell's text without the apostrophe that `write_csv` put in front."""
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_STARTS) else text


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.9g}"
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
