"""Multiple endmember spectral mixture analysis."""

import itertools
import math
from collections.abc import Hashable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, as_tensor, in_kind, on_device
from hsiforge.ops.mesma import MAX_LEVELS, best_models
from hsiforge.ops.spectral_gaps import spectral_gaps
from hsiforge.unmix.abundances import checked
from hsiforge.unmix.classes import Classes, new_pixel_endmembers
from hsiforge.unmix.result import Unmixing, unmixes_in_kind

MAX_MODELS = 10**8
_ROUNDING = 1e-7  # of the spectra's spread; a model must gain this on a smaller one
_TRIES_AT_ONCE = 10**9  # models times pixels, so that Ctrl-C is heard


@unmixes_in_kind
@runtime.isolated
def mesma(
    cube: ArrayLike,
    spectra: ArrayLike,
    groups: Iterable[Hashable],
    mask: ArrayLike | None = None,
    *,
    max_materials: int = 3,
    shade: bool | ArrayLike = False,
    max_shade: float = 0.8,
    min_gain: float = 0.0,
    max_rmse: float = math.inf,
) -> Unmixing[Array]:
    """MESMA (Roberts et al. 1998): for each pixel of a cube [..., B], the best of all models that
    take one of the spectra [N, B] from each of up to `max_materials` classes, with fractions that
    sum to 1 and are not negative.

    `groups` names each spectrum's class. The abundances are the classes', in order of first mention,
    and the endmembers their means. With `shade`, which is True for black or else a spectrum, a model
    may also hold up to `max_shade` of that; the abundances then leave it out, and the per-pixel
    endmembers hold it. A model counts only if its RMSE is `min_gain` below the best with one class
    fewer. A pixel whose RMSE exceeds `max_rmse`, or with a NaN, or False in `mask`, gives NaN.
    """
    blocks, library = checked(cube, spectra, mask)
    classes = Classes(groups, library := library.detach())
    levels = min(checks.integer("max_materials", max_materials, 1), len(classes.rows))
    checks.integer("max_materials", levels, 1, MAX_LEVELS)
    checks.number("max_shade", max_shade, 0, 1), checks.number("max_rmse", max_rmse, 0)
    checks.number("min_gain", min_gain, 0)
    if (models := count_models(map(len, classes.rows), levels)) > MAX_MODELS:
        raise ValueError(
            f"{len(library)} spectra in {len(classes.rows)} classes make {models:.1e} models, over "
            "the limit of 10^8; lower max_materials, prune the library, or use sunsal"
        )
    dark = _shade_spectrum(shade, library)
    shaded, count = len(dark), len(classes.rows)

    # The kernel's rows are shade and then class after class. Shade is class `count`.
    order = [len(library)] * shaded + list(itertools.chain(*classes.rows))
    sizes = [1] * shaded + list(map(len, classes.rows))
    ends = [
        end
        for end, size in zip(itertools.accumulate(sizes), sizes, strict=True)
        for _ in range(size)
    ]
    owners = [count] * shaded + sorted(classes.numbers)
    rows, next_class, owner = (
        on_device(each, torch.int64, blocks.device) for each in (order, ends, owners)
    )
    centre = library.mean(0)
    axes = torch.cat([library, dark])[rows] - centre
    unit = float(axes.square().sum(1).max()) or 1.0
    gram, offset, axes = axes @ axes.T / unit, axes @ centre[:, None] / -unit, axes / unit
    gain = max(min_gain, _ROUNDING * math.sqrt(unit / blocks.bands))

    def searched(part: Tensor) -> Tensor:
        part = part.detach().double()
        products = torch.addmm(offset, axes, part.T)
        best = best_models(products, gram, next_class, levels, bool(shaded), max_shade)
        squares = best[:, 0] * unit + spectral_gaps(part, centre)[:, 2]
        level, rmse = _chosen_level((squares.clamp_(min=0) / blocks.bands).sqrt_(), gain)
        members, fractions = best[:, 1:].take_along_dim(level[None, None], 0)[0].T.chunk(2, 1)
        # An empty slot goes to a column that is then dropped.
        columns = owner[members.long()].where(fractions > 0, count + 1)
        shares = fractions.new_zeros(len(part), count + 2).scatter_(1, columns, fractions)
        taken = torch.full_like(shares, -1).scatter_(1, columns, rows[members.long()].double())
        modelled = (rmse.isfinite() & (rmse <= max_rmse))[:, None]
        shares, taken = shares[:, :-1].where(modelled, torch.nan), taken[:, :-2].where(modelled, -1)
        return torch.cat([shares, taken], 1)

    run = max(1024, _TRIES_AT_ONCE // models) if blocks.device.type == "cpu" else 1 << 30
    pieces = (piece for part in blocks.parts(len(library) + 100) for piece in part.split(run))
    found = blocks.gathered(map(searched, pieces))
    shares, darkness, members = (
        found[..., :count],
        found[..., count],
        found[..., count + 1 :].long(),
    )
    shares = shares / shares.sum(-1, keepdim=True)
    table, dark = torch.cat([library, classes.means]).to(found), dark.to(found)
    places = members.where(members >= 0, len(library) + torch.arange(count, device=found.device))
    is_tensor = isinstance(cube, Tensor) or isinstance(spectra, Tensor)
    return Unmixing(
        in_kind(table[len(library) :].clone(), cube, spectra),
        in_kind(shares, cube, spectra),
        partial(_pixel_endmembers, table, places, darkness.clone(), dark, is_tensor),
        members=in_kind(members, cube, spectra),
        shade=in_kind(darkness.contiguous(), cube, spectra) if shaded else None,
    )


def count_models(sizes: Iterable[int], levels: int) -> int:
    counts = [1] + [0] * levels  # by number of classes
    for size in sizes:
        counts[1:] = [own + size * fewer for fewer, own in itertools.pairwise(counts)]
    return sum(counts[1:])


def _shade_spectrum(shade: bool | ArrayLike, library: Tensor) -> Tensor:
    """[1, B], or [0, B] for none."""
    if (given := as_tensor("shade", shade)).dtype == torch.bool and not given.ndim:
        return torch.zeros_like(library[: int(given)])
    checks.shape("shade, if it is not True or False,", given, library.shape[1])
    if not given.isfinite().all():
        raise ValueError("shade holds NaN or infinity")
    return given.detach().to(library)[None]


def _chosen_level(rmse: Tensor, gain: float) -> tuple[Tensor, Tensor]:
    """And its RMSE, from that of each level's best model [levels, n]."""
    counts = pad(rmse[:-1] - rmse[1:] >= gain, (0, 0, 1, 0), value=True)
    least, level = rmse.where(counts, torch.inf).min(0)
    return level, least


@runtime.isolated
def _pixel_endmembers(
    table: Tensor, places: Tensor, darkness: Tensor, dark: Tensor, is_tensor: bool
) -> Any:
    whole = new_pixel_endmembers(table, *places.shape, table.shape[1])
    torch.index_select(table, 0, places.flatten(), out=whole.view(-1, table.shape[1]))
    if len(dark):
        whole.lerp_(dark[0], darkness[..., None, None])
    else:
        whole[darkness.isnan()] = torch.nan
    return whole if is_tensor else whole.numpy()
