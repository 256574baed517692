"""Finds the numbers in a text file, whatever separates its cells and surrounds them."""

import contextlib
import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.io.formats.companions import text_of

_SEPARATORS = ",;\t| "
_BLANK = ' \t,;|"\r\x1a\xa0'
_DIGITS = r"[-+−]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?"
NUMBER = re.compile(rf"{_DIGITS}\s*%?")
MISSING = re.compile(r"|[-+]?(nan|inf)|n/?a|#n/a|#div/0!|null|none|[-*]+", re.IGNORECASE)
_SAMPLE = 12  # lines that decide the separator and the columns; all are then held to those
_SAMPLE_LETTERS = 600


class Block(NamedTuple):
    """Neighbouring rows, and those of their columns that hold numbers."""

    first: int
    stop: int
    columns: list[int]
    width: int


class Cells:
    """The lines of a file that are not empty."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self._all = path, text.split("\n")
        self.lines = [line for line in self._all if line.strip(_BLANK)]
        count = len(self.lines)
        later = range(count // 2 if count > 8 * _SAMPLE else 0, count)  # past any long preamble
        self.sample = later if count <= 8 * _SAMPLE else later[:: len(later) // _SAMPLE]
        self._rows: dict[int, list[str]] = {}
        self.separator = self._likeliest_separator()

    @classmethod
    def read(cls, path: Path) -> "Cells":
        return cls(path, text_of(path))

    def row(self, at: int) -> list[str]:
        if at not in self._rows:
            self._rows[at] = _split(self.lines[at], self.separator)
        return self._rows[at]

    @staticmethod
    def split(line: str, separator: str) -> list[str]:
        return _split(line, separator)

    def labels(self, block: Block, columns: Sequence[int]) -> list[tuple[str, ...]]:
        """The text in those columns."""
        reach = max(columns, default=-1) + 1
        rows = [_split(line, self.separator, reach) + [""] * reach for line in self._body(block)]
        return [tuple(row[at] for row in rows) for at in columns]

    def records(self) -> list[list[str]]:
        """The rows of a table of text, from its headings on and all as long as those."""
        separator = max(_SEPARATORS[:-1], key=lambda each: sum(each in line for line in self.lines))
        rows = [_split(line, separator) for line in self.lines]
        filled = [sum(map(bool, row)) for row in rows]
        rows = list(
            itertools.dropwhile(lambda row: sum(map(bool, row)) < min(2, max(filled)), rows)
        )
        return [(row + [""] * len(rows[0]))[: len(rows[0])] for row in rows]

    def block(self) -> Block:
        """From the first row that is like most of the later ones to the last such."""
        rows = [row for row in map(self.row, self.sample) if is_numeric(row)]
        rows = rows or [
            row for row in map(self.row, self.sample) if any(map(NUMBER.fullmatch, row))
        ]
        if not rows:
            raise ValueError(f"{self.path} holds no table of numbers in UTF-8 text")
        width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
        rows = [row for row in rows if len(row) == width][-_SAMPLE:]
        notes = {at for at, column in enumerate(zip(*rows, strict=True)) if _is_note(column)}
        columns = [at for at in range(width) if at not in notes]
        leading = next((at for at in columns if any(NUMBER.fullmatch(row[at]) for row in rows)), 0)

        def fits(at: int) -> bool:
            row = self.row(at)
            return (
                len(row) > leading
                and bool(NUMBER.fullmatch(row[leading]))
                and self.fits(at, columns)
            )

        places = range(len(self.lines))
        first, last = (next(filter(fits, order), None) for order in (places, reversed(places)))
        if first is None or last is None:
            raise ValueError(f"{self.path} holds no table of numbers in UTF-8 text")
        block = Block(first, last + 1, [at for at in columns if at >= leading], width)
        self.check_edges(block)
        return block

    def fits(self, at: int, columns: Sequence[int]) -> bool:
        row = self.row(at)
        return len(row) > max(columns, default=len(row)) and all(_is_value(row[n]) for n in columns)

    def check_edges(self, block: Block) -> None:
        """A row that is nearly one of the table's must not be lost as if it were a title or a note."""
        for at in block.first - 1, block.stop:
            if 0 <= at < len(self.lines) and not self._is_comment(self.lines[at]):
                first, *rest = (self.row(at) + [""] * block.width)[block.columns[0] : block.width]
                numbers = [cell for cell in rest if NUMBER.fullmatch(cell)]
                if NUMBER.fullmatch(first):
                    is_cut = at == block.stop and all(map(_is_value, rest))
                    faulty = bool(numbers) or is_cut or len(self.row(at)) == block.width
                    is_keyed_last = (
                        numbers and rest[-1].isalpha() and all(map(str.isdigit, rest[:-1]))
                    )
                    faulty &= not (is_keyed_last and 0 < at < block.first)
                else:  # a row of metadata has a word in front, where a slip has a digit or nothing
                    slip = re.search(r"^[OlI]?[\d.]|\s\d[\d.,]{2,}$", first) or MISSING.fullmatch(
                        first
                    )
                    faulty = bool(slip) and any(re.search("[.,]", cell) for cell in numbers)
                    faulty |= not rest and bool(MISSING.fullmatch(first) and first.strip("-*"))
                if faulty:
                    raise self.fault(self.lines[at], block)

    def numbers(self, block: Block) -> Values:
        """[rows, columns], with NaN where a value is missing."""
        lines, separator = self._body(block), self.separator
        some = block.columns != list(range(block.width))
        if some:  # NumPy would pass over a cell too many
            self._check_widths(lines, block)
        options: dict[str, Any] = {
            "delimiter": separator.strip(" ") or None,
            "quotechar": '"',
            "comments": None,
            "ndmin": 2,
        }
        options |= {"usecols": block.columns} if some else {}
        for attempt in (list, self._plain):
            with contextlib.suppress(ValueError):
                numbers = np.loadtxt(attempt(lines), **options)
                if numbers.shape == (len(lines), len(block.columns)):
                    return numbers
        return self._cell_by_cell(lines, block)

    def is_percent(self, block: Block) -> bool:
        """Whether its numbers carry that sign."""
        rows = (self.row(at) for at in (block.first, block.stop - 1) if "%" in self.lines[at])
        return any(row[at].endswith("%") for row in rows for at in block.columns if at < len(row))

    def _body(self, block: Block) -> list[str]:
        return [
            line
            for line in self.lines[block.first : block.stop]
            if line[0] != "#" or not self._is_comment(line)
        ]

    def _is_comment(self, line: str) -> bool:
        """Unlike a name such as #12, or a spreadsheet's #N/A."""
        if line[0] != "#" or line[1:2].isspace():
            return line[0] == "#"
        row = _split(line, self.separator)
        return not (is_numeric(row) or MISSING.fullmatch(row[0]))

    def _plain(self, lines: list[str]) -> list[str]:
        """With the commonest spellings changed to NumPy's, which is far faster than by cell."""
        text, separator = "\n".join(["", *lines, ""]).replace("%", ""), self.separator
        if separator != "," and "." not in text:
            text = text.replace(",", ".")
        if separator != " ":
            for before, after in (separator, separator), (separator, separator), (separator, "\n"):
                text = text.replace(before + after, f"{before}nan{after}")
        return text.replace("NA", "nan").split("\n")[1:-1]

    def _cell_by_cell(self, lines: list[str], block: Block) -> Values:
        numbers, marks = np.empty((len(lines), len(block.columns))), dict[str, str]()
        for values, line in zip(numbers, lines, strict=True):
            row = _split(line, self.separator)
            cells = [row[at] for at in block.columns if at < len(row)]
            if (
                len(cells) < len(values)
                or any(row[block.width :])
                or not all(map(_is_value, cells))
            ):
                raise self.fault(line, block)
            marks |= {mark: cell for cell in cells for mark in ".," if mark in cell}
            values[:] = [number_of(cell) for cell in cells]
        if len(marks) > 1:
            raise ValueError(
                f"{self.path} has both decimal points and commas, as in {marks[',']!r}; use one"
            )
        return numbers

    def _check_widths(self, lines: list[str], block: Block) -> None:
        for line in lines:
            suspect = self.separator == " " or line.count(self.separator) >= block.width
            if suspect and any(_split(line, self.separator)[block.width :]):
                raise self.fault(line, block)

    def fault(self, line: str, block: Block) -> ValueError:
        return ValueError(
            f"line {self._all.index(line) + 1} of {self.path} is not a row of "
            f"{len(block.columns)} numbers: {line[:80]!r}"
        )

    def _likeliest_separator(self) -> str:
        """The one that gives the most numbers and the fewest other cells."""
        ends = [self.lines[at][-_SAMPLE_LETTERS:] for at in self.sample]
        present = [each for each in _SEPARATORS if any(each in line for line in ends)]
        if len(present) < 2:
            return (present or _SEPARATORS)[0]

        def score(separator: str) -> int:
            rows = (_split(line, separator) for line in ends)
            counts = ((sum(map(bool, map(NUMBER.fullmatch, row))), row) for row in rows)
            return sum(
                max(0, 2 * count - sum(map(_is_mixed, row)) * 4) + (count > 1)
                for count, row in counts
            )

        return max(present, key=score)


def is_numeric(row: Sequence[str]) -> bool:
    """Whether it has two numbers, or one and no text."""
    numbers = sum(1 for _ in itertools.islice(filter(NUMBER.fullmatch, row), 2))
    return numbers > 1 or (numbers == 1 and all(map(_is_value, row)))


def number_of(cell: str) -> float:
    if not NUMBER.fullmatch(cell):
        return math.nan
    return float(cell.rstrip("%").replace(",", ".").replace("−", "-"))


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or MISSING.fullmatch(cell))


def _is_note(column: Sequence[str]) -> bool:
    return 2 * sum(not _is_value(cell) for cell in column) > len(column) or (
        not any(map(NUMBER.fullmatch, column)) and not all(map(MISSING.fullmatch, column))
    )


def _is_mixed(cell: str) -> bool:
    """Whether it is numbers that another separator would part."""
    return bool(re.fullmatch(r"[-+.,0-9eE]+[;\t| ][-+.,0-9eE;\t| ]+", cell))


def _split(line: str, separator: str, reach: int = -1) -> list[str]:
    """Its cells, or at least the first `reach` of them."""
    if '"' not in line:
        cells = line.split(separator.strip(" ") or None, reach)
    else:
        line = " ".join(line.split()) if separator == " " else line
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            cells = [line]
    return [cell.strip() for cell in cells]
