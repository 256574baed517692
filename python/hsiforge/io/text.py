"""Finds the table of numbers in a text file, whatever separates its cells and surrounds it."""

import csv
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.io.tables import as_written

MAX_TEXT_BYTES = 1 << 28
_SEPARATORS = ",;\t| "
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?\s*%?", re.IGNORECASE)
_MISSING = re.compile(r"|nan|n/?a|#n/a|null|none|[-*]+", re.IGNORECASE)
_SAMPLE = 200  # lines that decide the separator


class Table(NamedTuple):
    above: list[str]  # the lines before the numbers
    headings: list[str]  # one for each column, or none
    numbers: Values  # [rows, columns]; NaN where a cell is empty
    percent: bool  # whether cells had that sign


def read_lines(path: Path) -> list[str]:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"{path} is over the limit of 256 MB for a text file")
    try:
        # Instruments' files have stray bytes in their descriptions; in a CSV they would be names.
        strictness = "strict" if path.suffix.lower() in (".csv", ".tsv") else "replace"
        return path.read_text(encoding="utf-8-sig", errors=strictness).splitlines()
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as that") from None


def read_table(path: Path) -> Table:
    """A table whose rows begin with names is turned, so that names always head columns."""
    lines = read_lines(path)
    sample = [line for line in lines if line.strip()]
    sample = sample[:: max(1, len(sample) // _SAMPLE)]
    separator = max(_SEPARATORS, key=lambda each: _count(_split(sample, each)))
    rows = {at: row for at, row in enumerate(_split(lines, separator)) if any(row)}
    rows = {
        at: row for at, row in rows.items() if row[0][:1] != "#" or _is_data(row) or at == min(rows)
    }
    margin = min(
        (next(i for i, cell in enumerate(row) if cell) for row in rows.values() if _is_data(row)),
        default=0,
    )
    rows = {at: row[margin:] for at, row in rows.items() if any(row[margin:])}
    plain = [at for at, row in rows.items() if _is_data(row) and _NUMBER.fullmatch(row[0])]
    named = [at for at, row in rows.items() if _is_data(row) and not _NUMBER.fullmatch(row[0])]
    turned = len(named) > max(1, len(plain))
    if not (found := named if turned else plain):
        raise ValueError(f"{path} holds no table of numbers in UTF-8 text")
    body = [row for at, row in rows.items() if found[0] <= at <= found[-1]]
    width = max(max(i for i, cell in enumerate(row) if cell) + 1 for row in body)
    _check_rows(path, lines, rows, found, width)
    body = [(row + [""] * width)[:width] for row in body]
    before = [row for at, row in rows.items() if at < found[0] and sum(map(bool, row)) >= width - 1]
    if turned:
        headings, *body = map(list, zip(*body, strict=True))
    else:
        headings = _headings(before, width)
    percent = any(cell.endswith("%") for row in body for cell in row)
    return Table(
        lines[: found[0]], [as_written(h) for h in headings], _numbers(path, body), percent
    )


def _split(lines: list[str], separator: str) -> list[list[str]]:
    def cells(line: str) -> list[str]:
        line = " ".join(line.split()) if separator == " " else line
        try:
            return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        except csv.Error:
            return [line]

    rows = [[cell.strip().replace("\N{MINUS SIGN}", "-") for cell in cells(line)] for line in lines]
    return _without_notes(rows)


def _without_notes(rows: list[list[str]]) -> list[list[str]]:
    """Less any column, after the first, that is text in every row with numbers."""
    numeric = [row for row in rows if sum(bool(_NUMBER.fullmatch(cell)) for cell in row) > 1]
    if len(numeric) < 2 or len(set(map(len, numeric))) > 1:
        return rows
    notes = {
        at
        for at, column in enumerate(zip(*numeric, strict=True))
        if at
        and not any(map(_NUMBER.fullmatch, column))
        and not all(map(_MISSING.fullmatch, column))
    }
    return (
        [[cell for at, cell in enumerate(row) if at not in notes] for row in rows]
        if notes
        else rows
    )


def _is_data(row: list[str]) -> bool:
    """At least two cells, of which all but the first are numbers or missing."""
    return (
        len(row) > 1
        and any(map(_NUMBER.fullmatch, row))
        and all(_NUMBER.fullmatch(cell) or _MISSING.fullmatch(cell) for cell in row[1:])
    )


def _count(rows: list[list[str]]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for row in rows if _is_data(row) for cell in row)


def _check_rows(
    path: Path, lines: list[str], rows: dict[int, list[str]], found: list[int], width: int
) -> None:
    """A row that is nearly one of the table's must not be lost as if it were a title or a note."""
    table = set(found)
    for at, row in rows.items():
        if at in table:
            faulty = len(row) < width
        else:
            beside = at in (found[0] - 1, found[-1] + 1) and len(row) >= width - (at > found[0])
            # Headings may be whole numbers, but no heading has a fraction.
            fractions = (_NUMBER.fullmatch(cell) and re.search("[.,]", cell) for cell in row[1:])
            numeric = bool(_NUMBER.fullmatch(row[0])) or any(fractions)
            faulty = found[0] < at < found[-1] or (beside and numeric)
        if faulty:
            raise ValueError(
                f"line {at + 1} of {path} is not a row of {width} numbers: {lines[at][:80]!r}"
            )


def _headings(before: list[list[str]], width: int) -> list[str]:
    """The last row above the numbers; but the one above that, if the last holds only units."""
    fitting = [row[:width] for row in before[-2:] if len(row) >= width]
    if len(fitting) == 2 and all(
        re.fullmatch(r"[(\[]?(|nm|.m|%|-|1)[)\]]?", c) for c in fitting[1]
    ):
        return [f"{name} (%)" if "%" in unit else name for name, unit in zip(*fitting, strict=True)]
    return fitting[-1] if fitting and fitting[-1] == before[-1][:width] else []


def _numbers(path: Path, body: list[list[str]]) -> Values:
    cells = [cell for row in body for cell in row]
    commas = [cell for cell in cells if "," in cell]
    if commas and any("." in cell for cell in cells):
        raise ValueError(f"{path} has both decimal points and commas, as in {commas[0]!r}; use one")
    values = [
        math.nan if _MISSING.fullmatch(cell) else float(cell.rstrip("% ").replace(",", "."))
        for cell in cells
    ]
    return np.array(values).reshape(len(body), -1)
