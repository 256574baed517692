"""From reflectance to the fractions of minerals, which mix linearly in albedo."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, as_tensor, device_of, in_kind
from hsiforge.hapke import mixtures, model, selection
from hsiforge.hapke.fractions import mass_per_area, per_material
from hsiforge.hapke.parameters import (
    ISOTROPIC,
    LABORATORY,
    PHOTOMETRY,
    Geometry,
    PerBand,
    Photometry,
)
from hsiforge.hapke.terms import Variant
from hsiforge.unmix.abundances import checked, fcls, solutions
from hsiforge.unmix.classes import Classes

SMALL_LIBRARY = 10  # spectra, all of which are taken to be present
SAMPLED_PIXELS = 1024  # that decide which spectra an image holds

_MOST_TURNS, _SETTLED = 20, 1e-4
_MOST_UNSOLVED = 0.5  # of the library's values; fewer are those of grains too bright, and get 1


@dataclass(frozen=True, eq=False)
class Minerals:
    """What `minerals` finds, for each spectrum of the library or each of its groups."""

    fractions: Array
    """[..., R], summing to 1: of mass if `by_mass`, and else of cross-section."""
    errors: Array
    """[..., R]: their standard errors, judged from the misfit, and NaN for a mineral that the search
    left out. They do not cover a wrong density, grain size or choice among like spectra."""
    misfit: Array
    """[...]: the root mean square of what the mixture leaves of the albedo."""
    names: tuple[Hashable, ...]
    """The R groups in order of first mention, or else the spectra's numbers."""
    rows: tuple[int, ...]
    """The numbers of the spectra that the pixels could hold: all, or those found to be shared."""
    by_mass: bool
    """Whether a density or a grain size was given."""


@runtime.isolated
@torch.no_grad()
def minerals(
    reflectance: ArrayLike,
    spectra: ArrayLike,
    geometry: Geometry = LABORATORY,
    photometry: Photometry = ISOTROPIC,
    h_function: str | None = None,
    *,
    density: ArrayLike | None = None,
    grain_size: ArrayLike | None = None,
    groups: Iterable[Hashable] | None = None,
    most: int | None = None,
    significance: float | None = None,
    shared: bool | None = None,
    mask: ArrayLike | None = None,
    laboratory: Geometry = LABORATORY,
    radiance_factor: bool = False,
) -> Minerals:
    """The fractions of minerals in intimate mixtures [..., B], with their standard errors.

    `spectra` [N, B] are the minerals' reflectance factors at the `laboratory` geometry. `density`,
    `grain_size` and the arrays of `photometry` hold one value for each, as in `intimate`; with
    either of the first two, the fractions are of mass. Spectra of one of the `groups` are summed.

    A library of over 10 spectra is searched: a pixel keeps at `most` so many, and only those whose
    fraction is `significance` standard errors or more, by default √(2 ln N). Either setting makes a
    small library be searched too. With `shared`, as is the default for an image, a sample of the
    pixels first picks the few spectra that all may hold, which is quicker and far more exact.
    A pixel with a NaN, or False in `mask`, gives NaN.
    """
    parameters = model.parameters_of(geometry, photometry)
    inputs = reflectance, spectra, *model.arrays_in(parameters)
    values = model.values_of("reflectance", reflectance, {})[0].to(device_of(*inputs))
    library = checked(values, spectra, None)[1]
    variant = Variant.of(photometry.phase_function, h_function, radiance_factor)
    in_laboratory = model.parameters_of(laboratory, photometry)
    pure = _albedos_of(library, in_laboratory, variant._replace(radiance=False))
    report = _Report(pure, density, grain_size, groups)
    if most is not None:
        checks.integer("most", most, 1)
    if significance is not None:
        checks.number("significance", significance, 0, 1e6)

    def least_for(spectra: Tensor) -> float | None:
        is_searched = len(spectra) > SMALL_LIBRARY or most is not None
        usual = math.sqrt(2 * math.log(len(spectra))) if is_searched else None
        return usual if significance is None else significance

    albedos = _mixed_albedos(values, pure, parameters, variant)
    rows, least = list(range(len(pure))), least_for(pure)
    if shared or (shared is None and albedos.ndim > 2 and len(pure) > SMALL_LIBRARY):
        sample = _sample_of(albedos, mask)
        rows = selection.shared_rows(sample, pure, least or 3) if len(sample) else rows
        pure, least = pure[rows], least_for(pure[rows])
        report.keep(rows)
    blocks, gram = checked(albedos, pure, mask)[0], selection.gram_of(pure)
    found = blocks.gathered(
        report.of(*each)
        for part in zip(blocks.parts(len(pure)), solutions(blocks, pure, True), strict=True)
        for each in selection.members_of(*part, pure, gram, least, most or len(pure))
    )
    fractions, errors, misfit = found.split(len(report.names), -1)
    return Minerals(
        fractions=in_kind(fractions.contiguous(), *inputs),
        errors=in_kind(errors.contiguous(), *inputs),
        misfit=in_kind(misfit[..., 0].contiguous(), *inputs),
        names=report.names,
        rows=tuple(rows),
        by_mass=report.weights is not None,
    )


def _sample_of(albedos: Tensor, mask: ArrayLike | None) -> Tensor:
    usable = albedos.sum(-1).isfinite()
    if mask is not None:
        checks.shape("mask", kept := as_tensor("mask", mask), *usable.shape)
        usable &= kept.to(usable.device) != 0
    places = selection.spread_evenly(usable.flatten().nonzero()[:, 0], SAMPLED_PIXELS)
    return albedos.reshape(-1, albedos.shape[-1])[places]


class _Report:
    """Turns the members' shares of cross-section into the fractions that were asked for."""

    def __init__(
        self,
        pure: Tensor,
        density: ArrayLike | None,
        grain_size: ArrayLike | None,
        groups: Iterable[Hashable] | None,
    ) -> None:
        self.bands, self.weights = pure.shape[1], None
        if density is not None or grain_size is not None:
            density, grain_size = (1.0 if each is None else each for each in (density, grain_size))
            self.weights = mass_per_area(density, grain_size, pure[:, 0])
        self.names: tuple[Hashable, ...] = tuple(range(len(pure)))
        self.group_of = torch.arange(len(pure), device=pure.device)
        if groups is not None:
            classes = Classes(groups, pure)
            self.names, self.group_of = classes.labels, classes.of

    def keep(self, rows: list[int]) -> None:
        """From now on the library is those of its spectra."""
        self.group_of = self.group_of[rows]
        self.weights = None if self.weights is None else self.weights[rows]

    def of(self, members: selection.Members, variance: Tensor) -> Tensor:
        """[n, 2 R + 1]: fractions, errors and the misfit."""
        weights = members.present.double()
        if self.weights is not None:
            weights *= self.weights[members.rows]
        weights /= (members.shares * weights).sum(1, keepdim=True)
        group, count = self.group_of[members.rows], len(self.names)
        found = weights.new_zeros(len(weights), 2 * count + 1)
        fractions = found[:, :count].scatter_add_(1, group, members.shares * weights)
        # How the fraction of each member's group moves with each member's share.
        is_alike = (group[:, :, None] == group[:, None]).double()
        slopes = is_alike.sub_(fractions.gather(1, group)[:, :, None]).mul_(weights[:, None])
        spread = torch.linalg.vecdot(slopes @ members.spread, slopes).clamp_(min=0)
        own = found[:, count:-1].fill_(-1)
        own.scatter_reduce_(1, group, spread.where(members.present, -1), "amax")
        own.mul_(variance.clamp(min=1e-300)[:, None]).sqrt_()
        found[:, -1] = (members.misfit / self.bands).sqrt()
        return found.masked_fill_(members.misfit.isnan()[:, None], torch.nan)


def _albedos_of(library: Tensor, parameters: model.Parameters, variant: Variant) -> Tensor:
    for name in PHOTOMETRY:
        if not isinstance(parameters[name], PerBand):
            per_material(name, parameters[name], library[:, 0])
    unsolved = model.converted(library, parameters, variant, inverse=True).isnan()
    pure = model.converted(library, parameters, variant, inverse=True, clip=True)
    if pure.isnan().any():
        raise ValueError("the photometry or the laboratory's geometry is out of range")
    if unsolved.double().mean() > _MOST_UNSOLVED:
        raise ValueError(
            f"{unsolved.double().mean():.0%} of the spectra's values are those of no albedo; they "
            "must be reflectance factors on a scale of 0 to 1"
        )
    return pure


def _mixed_albedos(
    values: Tensor, pure: Tensor, parameters: model.Parameters, variant: Variant
) -> Tensor:
    """Where the minerals' photometry differs, a pixel's depends on its fractions: they take turns."""
    shares = values.new_full((len(pure),), 1 / len(pure))
    differs = any(
        as_tensor(name, own).ndim > isinstance(parameters[name], PerBand)
        for name, own in zip(parameters, model.arrays_in(parameters), strict=True)
        if name in PHOTOMETRY
    )
    for _ in range(_MOST_TURNS):
        own = mixtures.in_pixels(shares, parameters)
        albedos = model.converted(values, own, variant, inverse=True, clip=True)
        if not differs:
            break
        shares, before = fcls(albedos, pure), shares
        if not ((shares - before).abs() > _SETTLED).any():
            break
    return albedos
