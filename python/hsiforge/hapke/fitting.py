"""Photometry from several views of one surface."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, as_tensor, in_kind
from hsiforge.hapke import model
from hsiforge.hapke.least_squares import Solution, Views
from hsiforge.hapke.parameters import (
    ISOTROPIC,
    PHOTOMETRY,
    WIDTHS,
    Geometry,
    PerBand,
    Photometry,
    limits_of,
)
from hsiforge.hapke.selection import spread_evenly
from hsiforge.hapke.terms import Variant, check_maps
from hsiforge.ops.hapke_terms import ANGLES

_log = logging.getLogger("hsiforge")

USUAL_FREE = ("b", "c", "h", "b0", "roughness")
MOST_REGIONS = 10_000

_BOUNDS = {
    "h": (1e-3, 1.0),
    "b0": (0.0, 6.0),
    "roughness": (0.0, 60.0),
    "porosity": (1.0, 3.0),
    "bc0": (0.0, 3.0),
    "hc": (1e-4, 0.5),
}
# Between the bounds. Lobes and roughness can stand in for each other, so there are several minima.
_STARTS = {"b": (0.3, 0.55, 0.45), "c": (0.75, 0.25, 0.5), "roughness": (0.2, 0.3, 0.55)}
_USUAL_START = (0.1, 0.15, 0.1)
_TRIAL_STEPS = 12
_PART_VALUES = 1 << 20


@dataclass(frozen=True, eq=False)
class PhotometryFit:
    """What `fit_photometry` finds."""

    photometry: Photometry
    """Ready for `albedo` or `corrected` on one view. With regions it holds maps, NaN outside them."""
    values: Mapping[str, Array]
    """Each free parameter: a number, [B] by band, [K] for K regions, or [K, B] for both."""
    errors: Mapping[str, Array]
    """Their standard errors, in those shapes: [K, B] at most. One that is as large as the
    parameter's range says that the views do not determine it."""
    albedo: Array
    """[..., B]: each pixel's own."""
    misfit: float
    """The root mean square of the residuals, in reflectance."""
    regions: tuple[int, ...]
    """The K labels in rising order, if there are regions."""


@runtime.isolated
@torch.no_grad()
def fit_photometry(
    reflectance: ArrayLike,
    geometry: Geometry,
    photometry: Photometry = ISOTROPIC,
    h_function: str | None = None,
    *,
    free: Sequence[str] | None = None,
    by_band: bool = False,
    regions: ArrayLike | None = None,
    pixels: int = 256,
    radiance_factor: bool = False,
) -> PhotometryFit:
    """The photometry that best explains V views [V, ..., B] of the same pixels, by least squares.

    `geometry` broadcasts against [V, ...], and NaN values are left out. Each pixel has its own albedo
    in each band. The `free` parameters, by default b, c, h, b0 and roughness, are shared by all
    bands unless `by_band`, and by all pixels unless `regions` [...] labels them with numbers above
    0. `photometry` gives the phase function and the other parameters. Of each region, at most
    `pixels` evenly spread ones decide its parameters.
    """
    given = model.parameters_of(geometry, photometry)
    inputs = reflectance, *model.arrays_in(given)
    values, _ = model.values_of("reflectance", reflectance, {name: given[name] for name in ANGLES})
    if values.ndim < 2 or len(values) < 2 or not values.numel():
        raise ValueError(
            f"reflectance must be [views, ..., bands] with 2 views or more, not {list(values.shape)}"
        )
    checks.integer("pixels", pixels, 1)
    shape, bands = values.shape[1:-1], values.shape[-1]
    variant = Variant.of(photometry.phase_function, h_function, radiance_factor)
    bounds = _bounds(free, photometry)
    surface = _Surface(values, given, variant, bounds)
    labels, members = _regions(regions, shape, values.device)

    albedo = values.new_full((math.prod(shape), bands), torch.nan)
    found, errors, squares, count = [], [], 0.0, 0
    for label, places in zip(labels or [0], members, strict=True):
        views = surface.views(surface.sample(places, pixels))
        solution = _best(views, bands if by_band else 1)
        if (views.freedom(solution.places) < 0).all():
            _refuse_too_few(label, len(labels))
            solution = Solution(*(torch.full_like(each, torch.nan) for each in solution))
        found.append(views.values_at(solution.places))
        errors.append(views.errors(solution).where(~solution.places.isnan(), torch.nan))
        for part in places.split(max(1, _PART_VALUES // (len(values) * bands))):
            own, residuals = (views := surface.views(part)).albedos(solution.places)
            if not solution.cost.isnan().any():
                albedo[part] = own.to(albedo)
                squares += float(residuals.square().sum())
                count += int(views.observed.isfinite().sum())

    def by_name(rows: list[Tensor]) -> dict[str, Tensor]:
        table = torch.stack(rows).to(values)[:, slice(None) if by_band else 0]
        return dict(zip(bounds, (table if labels else table[0]).unbind(-1), strict=True))

    fitted, uncertain = by_name(found), by_name(errors)
    _warn_of_undetermined(uncertain, bounds)
    spread = {
        name: _on_pixels(each, members, shape) if labels else each for name, each in fitted.items()
    }
    parameters = {
        name: PerBand(in_kind(each, *inputs))
        if by_band
        else in_kind(each, *inputs)
        if labels
        else float(each)
        for name, each in spread.items()
    }
    return PhotometryFit(
        _with(photometry, parameters),
        {name: in_kind(each, *inputs) for name, each in fitted.items()},
        {name: in_kind(each, *inputs) for name, each in uncertain.items()},
        in_kind(albedo.view(*shape, bands), *inputs),
        math.sqrt(squares / count) if count else math.nan,
        tuple(labels),
    )


class _Surface:
    """The views, with their pixels in a row."""

    def __init__(
        self,
        values: Tensor,
        parameters: model.Parameters,
        variant: Variant,
        bounds: Mapping[str, Sequence[float]],
    ) -> None:
        angles = {name: as_tensor(name, parameters[name]).to(values.device) for name in ANGLES}
        for name, each in angles.items():
            if 0 < each.ndim < values.ndim - 1:
                if each.shape != values.shape[:1]:
                    raise ValueError(
                        f"{name} {list(each.shape)} must have a value for each of the {len(values)} "
                        f"views, or for each view and pixel {list(values.shape[:-1])}"
                    )
                angles[name] = each.view(-1, *[1] * (values.ndim - 2))
        check_maps({name: each.shape for name, each in angles.items()}, values.shape[:-1])
        self._values = values.reshape(len(values), -1, values.shape[-1])
        self._angles = {
            name: each.expand(values.shape[:-1]).reshape(len(values), -1)
            for name, each in angles.items()
        }
        self._rest = {name: parameters[name] for name in PHOTOMETRY}
        for name, each in self._rest.items():
            is_banded = isinstance(each, PerBand)
            if (
                name not in bounds
                and as_tensor(name, each.values if is_banded else each).ndim > is_banded
            ):
                raise ValueError(f"{name} is not free, so it must be a number or per_band of [B]")
        self._model = variant, bounds

    def sample(self, places: Tensor, most: int) -> Tensor:
        """Of those pixels that two views see."""
        if len(places) <= most:
            return places
        seen = self._is_possible(places) & self._values.isfinite().any(-1)[:, places]
        usable = places[seen.sum(0) > 1]
        return spread_evenly(usable, most) if len(usable) else places[:1]

    def views(self, places: Tensor) -> Views:
        observed = self._values[:, places].double()
        usable = self._is_possible(places)[..., None] & observed.isfinite()
        angles = {name: each[:, places].double() for name, each in self._angles.items()}
        return Views(observed.where(usable, torch.nan), self._rest | angles, *self._model)

    def _is_possible(self, places: Tensor) -> Tensor:
        i, e, azimuth = (each[:, places] for each in self._angles.values())
        return (i >= 0) & (i < 90) & (e >= 0) & (e < 90) & azimuth.isfinite()


def _bounds(free: Sequence[str] | None, photometry: Photometry) -> dict[str, tuple[float, float]]:
    form = photometry.phase_function
    usual = [name for name in USUAL_FREE if (name, form) != ("c", "hg")]
    names = usual if free is None else [free] if isinstance(free, str) else list(free)
    if not names:
        raise ValueError("free must name a parameter to fit")
    for name in names:
        checks.one_of("a free parameter", name, [*usual, "porosity", "bc0", "hc"])
    for pair in WIDTHS.items():
        for one, other in pair, pair[::-1]:
            fixed = getattr(photometry, other)
            if one in names and other not in names and isinstance(fixed, int | float) and not fixed:
                raise ValueError(
                    f"{one} does nothing while {other} is 0; free both, or give {other}"
                )
    low, high = limits_of("b", form)
    least, most = limits_of("c", form)
    # The margin leaves room for the step that finds a slope.
    lobes = {"b": (0.99 * low, 0.99 * high), "c": (least, most - 1e-6 * (most - least))}
    return {name: (_BOUNDS | lobes)[name] for name in names}


def _regions(
    regions: ArrayLike | None, shape: Sequence[int], device: torch.device
) -> tuple[list[int], Sequence[Tensor]]:
    """The labels, and each one's pixels."""
    if regions is None:
        return [], [torch.arange(math.prod(shape), device=device)]
    labels = as_tensor("regions", regions).to(device, torch.float64).nan_to_num(0)
    checks.shape("regions", labels, *shape)
    ordered, places = labels.flatten().sort(stable=True)
    found, counts = ordered[ordered > 0].unique_consecutive(return_counts=True)
    if (found % 1).any() or not 0 < len(found) <= MOST_REGIONS:
        raise ValueError(f"regions must hold from 1 to {MOST_REGIONS:,} whole numbers above 0")
    return list(map(int, found.tolist())), places[ordered > 0].split(counts.tolist())


def _best(views: Views, rows: int) -> Solution:
    """A few steps from each start, and on from the best."""
    starts = views.observed.new_tensor([_STARTS.get(name, _USUAL_START) for name in views.bounds]).T
    tried = [views.solved(start.expand(rows, -1), _TRIAL_STEPS) for start in starts]
    places, costs = (torch.stack(each) for each in zip(*tried, strict=True))
    return views.solved(places[costs.argmin(0), torch.arange(rows, device=costs.device)])


def _refuse_too_few(label: int, regions: int) -> None:
    problem = "too few values from two views or more to fit so many parameters"
    if regions < 2:
        raise ValueError(f"there are {problem}")
    _log.warning("region %s has %s; it is NaN", label, problem)


def _on_pixels(values: Tensor, members: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
    """From [K, ...]."""
    spread = values.new_full((math.prod(shape), *values.shape[1:]), torch.nan)
    for own, places in zip(values, members, strict=True):
        spread[places] = own
    return spread.view(*shape, *values.shape[1:])


def _with(photometry: Photometry, parameters: Mapping[str, object]) -> Photometry:
    return replace(photometry, **parameters)  # type: ignore[arg-type]


def _warn_of_undetermined(
    errors: Mapping[str, Tensor], bounds: Mapping[str, Sequence[float]]
) -> None:
    vague = [
        name for name, (low, high) in bounds.items() if (errors[name] > (high - low) / 2).any()
    ]
    if vague:
        _log.warning(
            "the views do not determine %s; fix what is known, or add views at other phase angles",
            ", ".join(vague),
        )
