"""Makes stored scenes again from their recipe, and checks that they come out as they were."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.fields import PIXEL_ENDMEMBERS
from hsiforge.core.pixel_endmembers import Held, PixelEndmembers
from hsiforge.core.scene import rows_of
from hsiforge.recipe import Recipe

if TYPE_CHECKING:
    from hsiforge.archive.reading import Archive

# All else shapes these, and other fields, such as angles, can differ more between devices.
WITNESSES = ("cube", "abundances", "endmembers")
SCENES_TRIED = 3
_FEWEST_PIXELS = 256  # among which one may differ


def witness_rows(recipe: Recipe, height: int) -> range:
    """The first rows, which are enough to tell whether the recipe made a scene."""
    return range(height)[: 16 * recipe.row_multiple]


def remade(recipe: Recipe, index: int, rows: range, names: Iterable[str]) -> dict[str, Tensor]:
    """Those rows of a scene's arrays."""
    if len(rows) == recipe.size[0] and recipe.values <= checks.MAX_VALUES:
        return {name: each[0] for name, each in recipe.arrays([index], fields=names).items()}
    height = len(rows) + -len(rows) % recipe.row_multiple
    makers = recipe.array_strips(index, height, "cpu", names)
    strips = [make() for make in makers[rows.start // height : rows[-1] // height + 1]]
    own, fields = slice(rows.start % height, rows.start % height + len(rows)), recipe.fields
    covered = sum(strip["cube"].shape[1] for strip in strips)

    def joined(name: str) -> Tensor:
        if name not in fields or not fields[name].has_rows:
            return strips[0][name][0]
        whole = torch.cat([strip[name][0] for strip in strips])
        return whole[rows_of(name, own, covered, len(whole))]

    return {name: joined(name) for name in strips[0]}


def alike(stored: Mapping[str, Tensor], made: Mapping[str, Tensor], halved: bool) -> bool:
    """To the rounding by which devices differ, and that of float16 if the spectra were `halved`."""
    return all(
        values.shape == made[name].shape and _close(name, values, made[name], halved)
        for name, values in stored.items()
    )


def _close(name: str, stored: Tensor, made: Tensor, halved: bool) -> bool:
    close = torch.isclose(
        stored.double(), made.double(), 1e-3 if halved else 5e-4, 2e-5, equal_nan=True
    )
    if (
        name not in ("cube", PIXEL_ENDMEMBERS)
        or (pixels := stored.shape[:2].numel()) < _FEWEST_PIXELS
    ):
        return bool(close.all())
    # About one learned pixel in a million lies so near a tie that another processor gives it another mode.
    return int((~close).flatten(2).any(2).sum()) <= 1 + pixels // 10_000


@dataclass(frozen=True, eq=False)
class FromArchive(PixelEndmembers):
    """Of one stored scene: read if they are stored, and else made again."""

    archive: "Archive"
    index: int
    rows: range

    def whole(self) -> Tensor:
        return self.archive.arrays_of(self.index, [PIXEL_ENDMEMBERS], self.rows)[PIXEL_ENDMEMBERS][
            None
        ]

    def cut(self, scenes: slice, rows: slice) -> "FromArchive":
        return replace(self, rows=self.rows[rows])

    def settled(self) -> Held:
        return Held(self.whole())
