"""Libraries whose spectra belong to classes, and each class's share of a pixel."""

from collections.abc import Hashable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, as_floats, in_kind, on_device
from hsiforge.ops.memory import new_output
from hsiforge.unmix.result import Unmixing, unmixes_in_kind


class Classes:
    """In order of first mention."""

    def __init__(self, groups: Iterable[Hashable], spectra: Tensor) -> None:
        if isinstance(groups, str) or not isinstance(groups, Iterable):
            raise TypeError(f"groups must list a class for each spectrum, not {groups!r}")
        labels = groups.tolist() if hasattr(groups, "tolist") else list(groups)
        if len(labels) != len(spectra):
            raise ValueError(
                f"groups has {len(labels)} labels but there are {len(spectra)} spectra"
            )
        if any(label != label or not isinstance(label, Hashable) for label in labels):
            raise ValueError("groups must hold a name or a number for each spectrum, and no NaN")
        places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
        self.labels = tuple(places)
        self.numbers = [places[label] for label in labels]
        self.of = on_device(self.numbers, torch.int64, spectra.device)
        self.rows: list[list[int]] = [[] for _ in places]
        for row, number in enumerate(self.numbers):
            self.rows[number].append(row)
        self.means = torch.stack([spectra[rows].mean(0) for rows in self.rows])


def new_pixel_endmembers(like: Tensor, *shape: int) -> Tensor:
    if torch.Size(shape).numel() > checks.MAX_VALUES:
        raise ValueError(
            f"per-pixel endmembers of {list(shape)} are over the limit of 2^32 values; unmix a part"
        )
    return new_output(like, shape)


@unmixes_in_kind
@runtime.isolated
def by_class(
    abundances: ArrayLike, spectra: ArrayLike, groups: Iterable[Hashable]
) -> Unmixing[Array]:
    """Abundances [..., N] of a library's spectra, summed for each class in order of first mention.

    The endmembers are the classes' means. A pixel's own is the mixture of the class's spectra that
    it holds, or the mean if it holds none.
    """
    shares, library = (each.detach() for each in as_floats(abundances=abundances, spectra=spectra))
    checks.shape("spectra", library, shares.shape[-1] if shares.ndim else "spectra", "bands")
    classes = Classes(groups, library)
    sums = torch.stack([shares[..., rows].sum(-1) for rows in classes.rows], -1)
    is_tensor = isinstance(in_kind(sums, abundances, spectra), Tensor)
    return Unmixing(
        in_kind(classes.means.clone(), abundances, spectra),
        in_kind(sums, abundances, spectra),
        partial(_mixtures, shares.clone(), library.clone(), classes, is_tensor),
    )


@runtime.isolated
def _mixtures(shares: Tensor, library: Tensor, classes: Classes, is_tensor: bool) -> Any:
    whole = new_pixel_endmembers(library, *shares.shape[:-1], *classes.means.shape)
    for number, rows in enumerate(classes.rows):
        own = shares[..., rows]
        total = own.sum(-1, keepdim=True)
        whole[..., number, :] = (own / total).where(total != 0, 1 / len(rows)) @ library[rows]
    return whole if is_tensor else whole.numpy()
