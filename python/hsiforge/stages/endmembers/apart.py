"""Draws spectra of a library that are a least angle apart."""

import numpy as np
import torch
from torch import Tensor

from hsiforge.core.transfers import resident
from hsiforge.ops import draw

MAX_SPECTRA = 10_000
_TRIALS = 256


class Apart:
    """Goes through the spectra in a random order, and takes each that is far enough from those taken.

    That can come to a dead end. Such a scene takes one of the sets that were found beforehand, so that
    no stream fails at its millionth scene.
    """

    def __init__(self, spectra: Tensor, count: int, largest_angle: float) -> None:
        if len(spectra) > MAX_SPECTRA:
            raise ValueError(f"min_angle takes a library of at most {MAX_SPECTRA:,} spectra")
        units = torch.nn.functional.normalize(spectra.double(), dim=1).numpy()
        cosines = np.einsum("ib,jb->ij", units, units)  # in one order at any thread count
        self._angles = torch.from_numpy(np.degrees(np.arccos(cosines.clip(-1, 1)))).float()
        self._angles.fill_diagonal_(-1)
        self._count = count
        trials = draw.uniform(torch.arange(_TRIALS), 0, draw.Stream.LIBRARY, len(spectra))
        rows, found = self._taken(trials, self._angles.new_full((1, 1), largest_angle))
        if not found.any():
            raise ValueError(
                f"no {count} of the {len(spectra)} spectra were found that are {largest_angle:g}° "
                "apart; lower min_angle or count"
            )
        self._spare = rows[found]

    def rows(self, ranks: Tensor, least: Tensor) -> Tensor:
        """[N, count] from a uniform draw for each spectrum [N, K] and the angles [N, 1]."""
        rows, found = self._taken(ranks, least)
        spare = resident(self._spare, ranks.device)[draw.below(ranks[:, 0], len(self._spare))]
        return rows.where(found[:, None], spare)

    def _taken(self, ranks: Tensor, least: Tensor) -> tuple[Tensor, Tensor]:
        angles, rows = resident(self._angles, ranks.device), []
        for _ in range(self._count):
            lowest, row = ranks.min(1)
            rows.append(row)
            ranks = ranks.masked_fill(angles[row] < least, torch.inf)
        return torch.stack(rows, 1), lowest.isfinite()
