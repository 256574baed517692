"""The scores as the columns of tables, with angles in degrees."""

import math
from typing import NamedTuple

from hsiforge.metrics import Score


class Column(NamedTuple):
    field: str  # of a Score
    label: str
    more_is_better: bool = False


COLUMNS = {
    "spectral_angle_degrees": Column("spectral_angle", "mean spectral angle (degrees)"),
    "abundance_rmse": Column("abundance_rmse", "abundance RMSE"),
    "sre_db": Column("sre", "SRE (dB)", True),
    "reconstruction_rmse": Column("reconstruction_rmse", "reconstruction RMSE"),
    "endmember_rmse": Column("endmember_rmse", "endmember RMSE"),
    "pixel_angle_degrees": Column("pixel_angle", "per-pixel angle (degrees)"),
    "pixel_rmse": Column("pixel_rmse", "per-pixel RMSE"),
    "support_precision": Column("support_precision", "support precision", True),
    "support_recall": Column("support_recall", "support recall", True),
}
MAIN = (
    "spectral_angle_degrees",
    "abundance_rmse",
    "pixel_angle_degrees",
    "pixel_rmse",
    "reconstruction_rmse",
)
LABELS = {name: column.label for name, column in COLUMNS.items()}


def columns(score: Score) -> dict[str, float]:
    return {name: _in_unit(name, getattr(score, each.field)) for name, each in COLUMNS.items()}


def by_material(score: Score) -> dict[str, list[float]]:
    return {
        name: [_in_unit(name, value) for value in score.by_material[each.field]]
        for name, each in COLUMNS.items()
    }


def _in_unit(name: str, value: float) -> float:
    return math.degrees(value) if name.endswith("_degrees") else value
