"""Band centres from an ENVI header or a list in a text file."""

import os

import numpy as np

from hsiforge.core import storage
from hsiforge.core.arrays import Values, as_tensor
from hsiforge.io.formats.cells import Cells
from hsiforge.io.formats.envi_header import Header
from hsiforge.io.formats.tables import AXIS, check_thousands
from hsiforge.io.units import in_nanometres, unit_in


def given_wavelengths(given: object) -> Values:
    """In nanometres, from numbers or from a file of them."""
    if isinstance(given, str | os.PathLike):
        return read_wavelengths(given)
    return _checked(as_tensor("wavelengths", given).cpu().numpy(), "", "the scene")


def read_wavelengths(path: storage.PathLike) -> Values:
    """In nanometres. A text file holds one row or one column of numbers under any title lines, or a
    table with a column headed as wavelengths."""
    file = storage.existing_file(path)
    if file.suffix.lower() == ".hdr":
        header = Header.read(file)
        if (listed := header.numbers("wavelength")) is None:
            raise ValueError(f"{file} is not an ENVI header with a list of wavelengths")
        return _checked(listed, header.text("wavelength units"), file)
    cells = Cells.read(file)
    block = cells.block()
    numbers = cells.numbers(block)
    above = [cells.row(at) for at in range(max(0, block.first - 2), block.first)]
    filled = np.flatnonzero(~np.isnan(numbers).all(0))
    if len(numbers) == 1 or len(filled) == 1:
        if block.stop < len(cells.lines) and len(numbers) == 1:
            raise cells.fault(cells.lines[block.stop], block)
        listed, heading = numbers[:, filled].ravel(), " ".join(above[-1] if above else ())
    else:
        # Its heading, and any unit below that.
        rows = [
            row
            for row in above
            if len(row) == block.width and (sum(map(bool, row)) > 1 or row is above[-1])
        ]
        headings = [" ".join(row[at] for row in rows) for at in block.columns]
        if (
            at := next((n for n, text in enumerate(headings) if AXIS.search(text)), None)
        ) is None or sum(map(bool, headings)) < 2:
            raise ValueError(
                f"{file} has several columns, or decimal commas; give the wavelengths alone, with "
                "decimal points, or head their column 'wavelength'"
            )
        listed, heading = numbers[:, at], headings[at]
    check_thousands(file, listed)
    return _checked(listed, unit_in(heading), file)


def _checked(values: Values, unit: str, source: object) -> Values:
    centres = in_nanometres(values, unit)[0] if values.ndim == 1 else None
    if centres is None or np.isnan(centres).any():
        raise ValueError(
            f"the wavelengths of {source} must all be positive lengths, and not the bands' numbers"
        )
    return centres
