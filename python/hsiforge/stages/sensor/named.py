"""The bands of real instruments. data/README.md says where each table is from."""

import tomllib
from functools import cache

import numpy as np

from hsiforge.core import checks, storage
from hsiforge.core.arrays import Floats
from hsiforge.sensor.bands import nearest_gap


@cache
def _tables() -> dict[str, dict[str, list[float]]]:
    return tomllib.loads(storage.bundled("", ".toml")["sensors"].read_text(encoding="utf-8"))


def sensor_names() -> list[str]:
    """The instruments that a recipe's `bands` can name."""
    return list(_tables())


def named_bands(name: str) -> tuple[Floats, Floats]:
    """Centres and full widths at half maximum, in nanometres."""
    table = _tables()[checks.one_of("bands", name.lower(), _tables())]
    centres = np.array(table["centres"], np.float64)
    return centres, np.array(table["widths"], np.float64) if "widths" in table else nearest_gap(
        centres
    )
