"""Spectra in text: a column for each beside the wavelengths, or a row for each under them."""

import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.core.scene import QUANTITIES
from hsiforge.io.formats.cells import MISSING, NUMBER, Block, Cells, is_numeric, number_of
from hsiforge.io.scale import level_of
from hsiforge.io.stated import Spectra, quantity_in, without_fill
from hsiforge.io.tables import as_written
from hsiforge.io.units import are_band_numbers, in_nanometres, unit_in

Labels = dict[str, tuple[str, ...]]

AXIS = re.compile(
    r"^\W*(band.?)?(cent(er|re|ral).?)?(wave?.?(len|num)|waves?\b|wl\b|wl_|wvl|lambda|λ|nm\b|[uµμ]m\b"
    r"|nanomet|micro(ns?\b|met))|^(band.?)?cent(er|re)s?\W*(nm|.m)?\W*$",
    re.IGNORECASE,
)
_USGS_TITLE = re.compile(r"\s*\S+\s+Record=\s*\d+:\s*(.*)")
_COUNTER = re.compile(r"\W*(band|channel|index|)\W*(no|number)?\W*", re.IGNORECASE)
_NOT_A_SPECTRUM = re.compile(
    r"(.*[\W_])?(sd|std|stdev|std.?dev|standard.?dev\w*|error|uncertainty|fwhm|bbl)\W*(\(.*)?",
    re.IGNORECASE,
)
_LIGHT = re.compile(
    r"(?<![a-z])((ir)?radiance|(ir)?rad\.|dn\b|white.?ref)|\((ref\.?|target)\)", re.IGNORECASE
)
_PERCENT = re.compile(r"percent|[(\[]\s*%\s*[)\]]|\s%$", re.IGNORECASE)
_UNIT = re.compile(r"[(\[]?(|nm|.m|%|percent|-|1|reflectance|unitless)[)\]]?", re.IGNORECASE)
BAND_HEADING = re.compile(
    r"(?:(?:x|r|b|band|wl|wvl|wave\w*?|nm|refl?)[_ ]?)?(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?)[_ ]?(nm|[uµμ]m)?",
    re.IGNORECASE,
)
_NAME = re.compile(r"((spectr(a|um)|sample|file)[_ ]?)?names?", re.IGNORECASE)
_OWN_QUANTITY = re.compile(rf" of ({'|'.join(QUANTITIES)})$")
_PREAMBLE = 400  # lines


def spectra(path: Path, stack: ExitStack, variable: str | None) -> Spectra:
    cells = Cells.read(path)
    if cells.lines and (title := _USGS_TITLE.fullmatch(cells.lines[0])):
        return _usgs(cells, " ".join(title[1].split()))
    found = _in_rows(cells) or _in_columns(cells)
    if len(found.values) == 1 and _is_nameless(found.names):
        return replace(found, names=(path.name.partition(".")[0],))
    return found


def looks_like_wavelengths(values: Values) -> bool:
    """Sensors of several spectrometers step back here and there, but a spectrum does so all along."""
    steps = np.sign(np.diff(values))
    back = (len(steps) - abs(steps.sum())) / 2
    return bool(
        (values >= 0.1).all()
        and back <= (0.05 * len(steps) if len(steps) < 12 else max(1, 0.05 * len(steps)))
    )


def check_thousands(path: Path, centres: Values) -> None:
    """1,010 reads as 1.01."""
    known = centres[centres > 0]
    if (leaps := np.abs(np.diff(np.log10(known))) > 2.5).any():
        raise ValueError(
            f"the wavelengths of {path} leap from {known[:-1][leaps][0]:g} to {known[1:][leaps][0]:g}; "
            "write them in one unit, without separators of thousands"
        )


def _check_unheaded(cells: Cells, top: int, columns: list[int]) -> None:
    """A band whose heading is mistyped must not be lost as if it were a trait."""
    headings, below = cells.row(top), cells.row(top + 1)
    for at in sorted(
        set(range(max(1, columns[0] - 1), min(columns[-1] + 2, len(headings), len(below))))
        - set(columns)
    ):
        slip = MISSING.fullmatch(headings[at]) or re.search(
            r"^[OlI]?\d|\s\d{3}[\d.,]*$", headings[at]
        )
        if slip and NUMBER.fullmatch(below[at]) and not below[at].isdigit():
            raise ValueError(
                f"column {at + 1} of {cells.path} is headed {headings[at]!r}, not by a wavelength"
            )


def _in_rows(cells: Cells) -> Spectra | None:
    """None unless the first row of numbers is the bands' headings."""
    for top in range(min(_PREAMBLE, len(cells.lines) - 1)):
        row = cells.row(top)
        matches = {
            at: found for at, text in enumerate(row) if (found := BAND_HEADING.fullmatch(text))
        }
        is_title = sum(map(bool, row)) + 1 < sum(map(bool, cells.row(top + 1)))
        if len(matches) > 1 and is_numeric(cells.row(top + 1)) and not is_title:
            break
    else:
        return None
    columns = list(matches)
    centres = np.array([number_of(match[1]) for match in matches.values()])
    if not (are_band_numbers(centres) or looks_like_wavelengths(centres)) or not _heads_bands(
        cells, top, columns, centres
    ):
        return None
    # A row that was cut after its first value is still one, and is then named as faulty.
    ends = ((at, cells.row(at)) for at in range(len(cells.lines) - 1, top, -1))
    last = next(
        at
        for at, each in ends
        if is_numeric(each) or any(map(NUMBER.fullmatch, each[columns[0] :][:1]))
    )
    block = Block(top + 1, last + 1, columns, len(row))
    values = cells.numbers(block)
    check_thousands(cells.path, centres)
    _check_unheaded(cells, top, columns)
    others = [at for at in range(len(row)) if at not in matches]
    labels = _labels([row[at] for at in others], cells.labels(block, others))
    first = next(iter(labels.values()), ("",) * len(values))
    kept = np.array([not _NOT_A_SPECTRUM.fullmatch(text) for text in first])
    kept[-1] &= not any(texts[-1].lower() in ("total", "sum") for texts in labels.values())
    labels = {key: tuple(np.array(texts, object)[kept]) for key, texts in labels.items()}
    said = {key.lower(): texts[0] for key, texts in labels.items() if texts}
    unit = said.get("wavelength units") or matches[columns[0]][2] or unit_in(row[0])
    # EcoSIS's tables say percent of fractions too.
    in_percent = cells.is_percent(block) or (
        bool(_PERCENT.search(said.get("measurement units", "")))
        and level_of(without_fill(values)) > 1
    )
    return Spectra(
        values[kept],
        in_nanometres(centres, unit)[0],
        _names(labels),
        labels,
        100 if in_percent else None,
    )


def _heads_bands(cells: Cells, top: int, columns: list[int], centres: Values) -> bool:
    """Whether that row's numbers are wavelengths, and not the names or metadata of columns."""
    row = cells.row(top)
    margin = min(
        next((at for at, text in enumerate(each) if text), 0) for each in (row, cells.row(top + 1))
    )
    axis = next((at for at in range(columns[0]) if AXIS.search(row[at])), margin)
    below = sorted({*range(top + 1, min(top + 4, len(cells.lines))), *cells.sample})
    rows = [cells.row(at) for at in below if at > top and is_numeric(cells.row(at))]
    down = np.array([number_of(each[axis]) if axis < len(each) else np.nan for each in rows])
    if columns[0] == margin:  # no names: the row is either all wavelengths, or the first of a table
        first = np.r_[centres[0], down]
        return len(columns) > 2 and not (
            looks_like_wavelengths(first) or are_band_numbers(first[:3])
        )
    numbered = down[np.isfinite(down)]
    if np.isnan(down[-1]) and 2 * len(numbered) <= len(down):
        return True
    if AXIS.search(row[axis]) or np.isnan(down[0]) or are_band_numbers(centres):
        return False
    if not looks_like_wavelengths(numbered) or len(numbered) < 2 or are_band_numbers(numbered[:3]):
        return not (row[axis] and _COUNTER.fullmatch(row[axis]) and row[axis].lower() != "index")
    if top and any(
        _NAME.fullmatch(text) or AXIS.search(text)
        for at in range(top)
        for text in cells.row(at)[axis : axis + 1]
    ):
        return False
    if row[axis] and (len(centres) > 100 or columns[0] > axis + 1 or (np.diff(centres) != 1).any()):
        return True
    raise ValueError(
        f"the first row or the first column of {cells.path} could be its wavelengths; head that "
        "column 'wavelength' if it is, or 'id' if it is not"
    )


def _in_columns(cells: Cells) -> Spectra:
    path, block = cells.path, cells.block()
    numbers, blank = cells.numbers(block), [""] * len(block.columns)
    entries = (line.partition(":") for line in cells.lines[: block.first])
    said = {key.strip().lower(): " ".join(text.split()) for key, colon, text in entries if colon}
    is_ecostress = "y units" in said
    rows = [] if is_ecostress else _rows_above(cells, block, said)
    units = rows.pop() if len(rows) > 1 and all(map(_UNIT.fullmatch, rows[-1])) else blank
    headed = next((row for row in reversed(rows) if any(map(AXIS.search, row))), None)
    headings = headed or (rows[0] if len(rows) == 1 else blank)

    axis = next((at for at, heading in enumerate(headings) if AXIS.search(heading)), 0)
    if (deleted := numbers[:, axis] < -1e30).any():  # as the USGS marks a channel
        numbers = numbers[~deleted]
    axis = axis if headed else _unheaded_axis(path, numbers)
    check_thousands(path, numbers[:, axis])
    columns = _spectral_columns(path, headings, axis, numbers)
    if path.suffix.lower() in (".tab", ".asc") and numbers.shape[1] == 3 and not headed:
        columns, rows = [1], []  # RELAB's and the USGS's third column is the uncertainty
    values = numbers.T[columns]

    texts = [tuple(row[at] for at in columns) for row in rows]
    labels = _labels([row[axis] for row in rows], texts)
    names = _names(labels, headed[axis] if headed else None)
    if len(values) == 1 and said.get("name") and _is_nameless(names):
        names = (said["name"],)
    if is_ecostress:  # the colon keeps its "Class", which is broad, from being taken unasked
        labels = {f"{key}:": (text,) * len(values) for key, text in said.items()}
    described = [f"{headings[at]} {units[at]} {said.get('y units', '')}".strip() for at in columns]
    is_percent = _is_headed_percent(path, described, values) or cells.is_percent(block)
    unit = unit_in(said.get("x units") or units[axis] or headings[axis])
    return Spectra(
        values,
        in_nanometres(numbers[:, axis], unit)[0],
        names and tuple(map(_without_percent, names)),
        labels,
        100 if is_percent else None,
        _quantity(headings[axis], described),
    )


def _unheaded_axis(path: Path, numbers: Values) -> int:
    """The first column, unless that counts the bands before a column of nanometres."""
    if are_band_numbers(numbers[:, 0]):
        second = numbers[:, 1] if numbers.shape[1] > 2 else np.zeros(1)
        return int(second.min() > 150 and looks_like_wavelengths(second))
    if not looks_like_wavelengths(numbers[:, 0]):
        raise ValueError(
            f"the first column of {path} is not wavelengths; head the one that is 'wavelength'"
        )
    return 0


def _is_headed_percent(path: Path, headings: list[str], values: Values) -> bool:
    said = np.array([bool(_PERCENT.search(heading)) for heading in headings])
    if said.any() and not said.all() and level_of(without_fill(values[~said])) <= 1:
        raise ValueError(
            f"only some columns of {path} are headed as percent; put them all on one scale"
        )
    return bool(said.any())


def _without_percent(name: str) -> str:
    return _PERCENT.sub("", name).strip(" ()") if _PERCENT.search(name) else name


def _is_nameless(names: tuple[str, ...] | None) -> bool:
    return not names or not names[0] or names[0].lower().startswith("refl")


def _quantity(axis: str, headings: list[str]) -> str | None:
    """As hsiforge writes it over the wavelengths, or as every column's heading has it."""
    if own := _OWN_QUANTITY.search(axis):
        return own[1]
    first = quantity_in(headings[0])
    return first if first and all(quantity_in(each) == first for each in headings) else None


def _rows_above(cells: Cells, block: Block, said: dict[str, str]) -> list[list[str]]:
    """Those that have a cell for each column of numbers, unlike a title."""
    plotted = [said.get(f"column {at + 1}") for at in block.columns]  # as ENVI saves a plot
    if all(plotted):
        return [[re.sub(r"~~\d+.*", "", text or "") for text in plotted]]
    rows = []
    for at in range(max(0, block.first - _PREAMBLE), block.first):
        row = cells.row(at)
        row = row[1:] if row[0] == "#" and len(row) > block.width else row
        row = ["", *row] if len(row) == block.width - 1 > 1 and AXIS.search(row[0]) else row  # R's
        if len(row) > block.columns[-1] and not any(row[block.width :]):
            rows.append([row[column] for column in block.columns])
    filled = [sum(map(bool, row[1:])) for row in rows]
    return [
        row
        for row, count in zip(rows, filled, strict=True)
        if count and (2 * count > max(filled) or row is rows[-1])
    ]


def _spectral_columns(path: Path, headings: list[str], axis: int, numbers: Values) -> list[int]:
    columns = []
    for at in np.flatnonzero(~np.isnan(numbers).all(0)).tolist():
        if at == axis or (_COUNTER if at < axis else _NOT_A_SPECTRUM).fullmatch(headings[at]):
            continue
        if not headings[at] or headings[at].split(".")[0] != headings[axis].split(".")[0]:
            columns.append(at)
        elif not np.array_equal(numbers[:, at], numbers[:, axis]):
            raise ValueError(
                f"{path} has several columns of different wavelengths; save each spectrum apart"
            )
    if not columns:
        raise ValueError(f"{path} has wavelengths but no spectrum")
    has_ratio = any(headings[at].lower().startswith("refl") for at in columns)
    measured = ("reference", "target") if has_ratio else ()
    ratios = (at for at in columns if headings[at].lower() not in measured)
    return [at for at in ratios if not _LIGHT.search(headings[at])] or columns


def _labels(keys: list[str], texts: list[tuple[str, ...]]) -> Labels:
    return {
        key: tuple(map(as_written, each))
        for key, each in zip(keys, texts, strict=True)
        if any(each)
    }


def _names(labels: Labels, headed: str | None = None) -> tuple[str, ...] | None:
    """The labels that best tell the spectra apart: those called names, or else the first words."""

    def merit(key: str) -> tuple[bool, ...]:
        texts = labels[key]
        distinct = len(set(texts)) == len(texts) and not all(
            t.lower().startswith("refl") for t in texts
        )
        named, worded = (
            key == headed or bool(_NAME.fullmatch(key)),
            not any(map(NUMBER.fullmatch, texts)),
        )
        counted = bool(key) and all(map(str.isdigit, texts))
        return (
            named and distinct,
            key == headed and distinct,
            worded and distinct,
            named,
            worded,
            counted,
        )

    return labels[max(labels, key=merit)] if labels else None


def _usgs(cells: Cells, name: str) -> Spectra:
    """Version 7's text files hold values alone. Their wavelengths are in a file nearby."""

    def values_of(own: Cells) -> Values:
        if len(own.lines) < 2:
            raise ValueError(f"{own.path} has a USGS title but no values")
        return own.numbers(Block(1, len(own.lines), [0], 1))[:, 0]

    values, folders = values_of(cells), cells.path.resolve().parents[:2]
    files = (file for folder in folders for file in sorted(folder.glob("*Wavelengths*.txt")))
    fitting = [
        listed for file in files if len(listed := values_of(Cells.read(file))) == len(values)
    ]
    agreed = fitting and all(np.allclose(listed, fitting[0]) for listed in fitting)
    return Spectra(values[None], in_nanometres(fitting[0], "µm")[0] if agreed else None, (name,))
