"""Small tables in text whose columns have headings, such as parameters by mineral."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hsiforge.core import storage
from hsiforge.core.arrays import Values
from hsiforge.io.formats.cells import MISSING, NUMBER, Cells, number_of
from hsiforge.io.formats.tables import AXIS, check_thousands
from hsiforge.io.tables import as_written
from hsiforge.io.units import in_nanometres, unit_in

_NAME = re.compile(r"(mineral|material|sample|spectrum|mixture|endmember)?(name)?s?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def key_of(heading: str) -> str:
    """Its letters and digits in lower case, without a unit in brackets."""
    return re.sub(r"[(\[].*|[\W_]", "", heading.casefold())


@dataclass(frozen=True, eq=False)
class Records:
    path: Path
    headings: list[str]
    rows: list[list[str]]

    @classmethod
    def read(cls, path: storage.PathLike, is_known: Callable[[str], bool]) -> "Records":
        """From the first row that has a known heading."""
        cells = Cells.read(file := storage.existing_file(path))
        for line in (remaining := iter(cells.lines)):
            # Only the headings tell the separator: below them a comma may be a decimal one.
            separator = next((each for each in "\t;|," if each in line), " ")
            headings = cells.split(line.lstrip("# "), separator)
            if any(map(is_known, headings)) and (
                separator != " " or _are_words(headings, is_known)
            ):
                break
        else:
            raise ValueError(f"{file} has no row of headings that name what is wanted of it")
        while not headings[-1]:
            headings.pop()
        lines = [each for each in remaining if not each.startswith("# ")]
        rows = [cells.split(each, separator) for each in lines]
        for row in rows:
            if any(row[len(headings) :]):
                raise ValueError(f"a row of {file} has more cells than there are headings: {row}")
        if not rows:
            raise ValueError(f"{file} has no rows under its headings")
        return cls(file, headings, [(row + [""] * len(headings))[: len(headings)] for row in rows])

    @property
    def key_columns(self) -> set[int | None]:
        return {self._name_column, self._wavelength_column}

    @property
    def names(self) -> list[str]:
        """Of its rows, if they have any."""
        column = self._name_column
        return [] if column is None else [as_written(row[column]) for row in self.rows]

    def wavelengths(self) -> Values | None:
        """Of its rows, in nanometres."""
        if (column := self._wavelength_column) is None:
            return None
        check_thousands(self.path, centres := self.numbers(column))
        return in_nanometres(centres, unit_in(self.headings[column]))[0]

    def texts(self, key: str) -> list[str] | None:
        keys = list(map(key_of, self.headings))
        return [row[keys.index(key)].casefold() for row in self.rows] if key in keys else None

    def is_numeric(self, column: int) -> bool:
        return all(NUMBER.fullmatch(row[column]) for row in self.rows)

    def numbers(self, column: int, blank: float | None = None) -> Values:
        """An empty cell is refused, or stands for `blank`."""
        cells = [row[column] for row in self.rows]
        written = "".join(cell for row in self.rows for cell in row if NUMBER.fullmatch(cell))
        has_both_marks = "." in written and "," in written
        for at, cell in enumerate(cells):
            if not (NUMBER.fullmatch(cell) or (blank is not None and MISSING.fullmatch(cell))):
                raise ValueError(
                    f"{self.place(at)}: {self.headings[column]} is {cell!r}, not a number"
                )
            if has_both_marks and _THOUSANDS.fullmatch(cell):
                raise ValueError(
                    f"{self.place(at)}: write {cell!r} without a separator of thousands"
                )
        values = np.array([number_of(cell) / (100 if "%" in cell else 1) for cell in cells])
        return values if blank is None else np.nan_to_num(values, nan=blank)

    def rows_of(self, names: Sequence[str], groups: Sequence[str] = ()) -> list[int]:
        """Each name's, or else its group's. Letter case does not matter."""
        own = [name.casefold() for name in self.names]
        if repeated := [name for name in own if own.count(name) > 1]:
            raise ValueError(f"{self.path} has several rows for {repeated[0]!r}")
        rows = []
        for at, name in enumerate(names):
            keys = [
                each.casefold() for each in (name, *groups[at : at + 1]) if each.casefold() in own
            ]
            if not keys:
                raise ValueError(
                    f"{self.path} has no row for {name!r}; it has {', '.join(own[:8])}"
                )
            rows.append(own.index(keys[0]))
        return rows

    def place(self, row: int) -> str:
        return f"row {row + 1} under the headings of {self.path}"

    @property
    def _wavelength_column(self) -> int | None:
        return next((at for at, each in enumerate(self.headings) if AXIS.search(each)), None)

    @property
    def _name_column(self) -> int | None:
        """One that is headed so, or else the first of words."""
        columns = range(len(self.headings))
        headed = [
            at for at in columns if (key := key_of(self.headings[at])) and _NAME.fullmatch(key)
        ]
        worded = [at for at in columns[:1] if not any(NUMBER.fullmatch(r[at]) for r in self.rows)]
        return next(iter(headed + worded), None)


def _are_words(headings: Sequence[str], is_known: Callable[[str], bool]) -> bool:
    """Whether they are headings apart by spaces, and not a title that mentions one."""
    return 2 * sum(map(is_known, headings)) >= len(headings)
