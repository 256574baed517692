"""Several views of one surface, and the photometry that is fitted to them."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import storage
from hsiforge.core.arrays import Values, as_tensor
from hsiforge.hapke import Geometry, PerBand, PhotometryFit
from hsiforge.hapke.parameters import PHOTOMETRY, usual_values
from hsiforge.io import formats, terrain
from hsiforge.io.formats.cells import number_of
from hsiforge.io.formats.tables import BAND_HEADING, check_thousands
from hsiforge.io.image_writer import image_files, write_image
from hsiforge.io.layouts import Variables
from hsiforge.io.lazy import Image, check_size
from hsiforge.io.observation import Observation, check_covers, layers_at
from hsiforge.io.photometry import heading_of
from hsiforge.io.records import Records, key_of
from hsiforge.io.scale import BRIGHTEST
from hsiforge.io.scene_file import SceneFile
from hsiforge.io.stated import Placement
from hsiforge.io.tables import write_csv
from hsiforge.io.units import in_nanometres

_ANGLES = {
    "incidence": r"i|inc(idence)?(angle)?",
    "emergence": r"e|emi|(emergence|emission)(angle)?",
    "azimuth": r"azi?|psi|(relative)?azimuth(angle)?",
    "phase": r"g|phase(angle)?",
}
_ONE_BAND = re.compile(r"r|refl(ectance)?(factor)?|reff|i(o)?f|radiancefactor")


@dataclass(frozen=True, eq=False)
class Views:
    values: Values  # [V, ..., B]
    geometry: Geometry  # [V, ...]
    wavelengths: Values | None
    radiance_factor: bool
    inputs: Sequence[Path]
    regions: Values | None = None
    placement: Placement = field(default_factory=dict)

    def on(self, device: str) -> Tensor:
        return torch.from_numpy(self.values).to(runtime.usable_device(device))


def read_view_table(path: storage.PathLike, radiance_factor: bool) -> Views:
    """A goniometer's: columns of angles, and one of reflectance under each wavelength."""
    kind, file = formats.identify(path)
    if kind is not None and kind.cube is not None:
        raise ValueError(f"{file} is one view; give two cubes or more, or a table of views")
    table = Records.read(path, lambda heading: _angle_of(heading) is not None)
    places = {name: at for at, each in enumerate(table.headings) if (name := _angle_of(each))}
    last = "azimuth" if "azimuth" in places else "phase"
    if not places.keys() >= {"incidence", "emergence", last}:
        raise ValueError(f"{file} needs the columns incidence, emergence, and azimuth or phase")
    i, e, third = (table.numbers(places[name]) for name in ("incidence", "emergence", last))
    # In the principal plane, an angle below 0 is one on the other side.
    turned = third + 180 * ((i < 0) != (e < 0))
    geometry = (
        Geometry(abs(i), abs(e), turned)
        if last == "azimuth"
        else Geometry.from_phase(abs(i), abs(e), third)
    )
    for row in np.flatnonzero(
        (abs(i) >= 90) | (abs(e) >= 90) | np.isnan(np.asarray(geometry.azimuth))
    )[:1]:
        raise ValueError(f"{table.place(int(row))}: no view has those angles")

    columns, centres = _bands_of(table, {*places.values()})
    values = np.stack([table.numbers(at, np.nan) for at in columns], -1)
    if not np.nanmedian(values) <= BRIGHTEST:
        raise ValueError(f"the values of {file} are not reflectance on a 0 to 1 scale")
    is_iof = radiance_factor or key_of(table.headings[columns[0]]) in (
        "if",
        "iof",
        "radiancefactor",
    )
    return Views(values, geometry, centres, is_iof, [file])


def read_views(
    files: Sequence[SceneFile],
    angles: Sequence[Path] | None,
    angle_bands: Sequence[int] | None,
    third: str | None,
    regions: Path | None,
    radiance_factor: bool,
) -> Views:
    """Cubes of the same pixels, on the bands that all of them have data in."""
    if angles and len(angles) != len(files):
        raise ValueError(f"there are {len(files)} cubes but {len(angles)} files of angles")
    first, inputs = files[0], [each for file in files for each in file.inputs]
    bands = first.bands
    for file in files:
        _check_alike(first, file)
        bands = np.intersect1d(bands, file.bands)
    check_size("the views", shape := (len(files), *first.shape[:2], len(bands)))
    whole = slice(0, shape[1]), slice(0, shape[2])
    values, geometries, kinds = np.empty(shape, np.float32), [], set()
    with ExitStack() as stack:
        for at, file in enumerate(files):
            image = terrain.angles_in(file.truth.maps)
            if angles:
                image, own = terrain.open_angles(angles[at], stack, angle_bands, third)
                inputs += own
            if image is None:
                raise ValueError(
                    f"{file.source} has no angle maps of its own; give --angles for each cube"
                )
            seen = Observation.of(file, image, radiance_factor)
            for place, part in file.blocks(1 << 22):
                cube = part.cube.where(part.mask[..., None], torch.nan).numpy()
                values[at][place] = cube[..., np.isin(file.bands, bands)]
            geometries.append(seen.geometry_at(whole).values())
            kinds.add(seen.radiance_factor)
        labels = (
            None
            if regions is None
            else layers_at(_labels(regions, first, stack), first, whole)[..., 0]
        )
    if len(kinds) > 1:
        raise ValueError("some of the cubes are reflectance and some I/F; convert one kind")
    centres = None if first.stated.wavelengths is None else first.stated.wavelengths[bands]
    geometry = Geometry(*np.array(geometries).swapaxes(0, 1))
    return Views(values, geometry, centres, kinds.pop(), inputs, labels, first.placement)


def fit_files(output: Path, has_regions: bool) -> list[Path]:
    if output.suffix.lower() == ".csv":
        return [output]
    if not has_regions or output.suffix.lower() == ".npy":
        raise ValueError(f"{output} must end in .csv; with regions it may be a .tif or .img map")
    return image_files(output)


def write_fit(output: Path, fit: PhotometryFit, seen: Views) -> None:
    """With the parameters that were not free, so that `read_photometry` gives the whole model."""
    form = fit.photometry.phase_function
    given = {name: getattr(fit.photometry, name) for name in PHOTOMETRY}
    kept = {
        name: _numbers(each.values if isinstance(each, PerBand) else each)
        for name, each in given.items()
        if name in (*fit.values, "b")
        or not (isinstance(each, int | float) and each == usual_values(form)[name])
    }
    is_banded = {name for name in kept if isinstance(given[name], PerBand)}
    if output.suffix.lower() == ".csv":
        _write_table(output, fit, seen, kept, is_banded)
        return
    assert seen.regions is not None
    bands, layers = seen.values.shape[-1] if is_banded else 1, []
    for name, each in kept.items():
        layers.append(
            np.broadcast_to(
                each if name in is_banded else each[..., None], (*seen.regions.shape, bands)
            )
        )
    known = is_banded and seen.wavelengths is not None
    write_image(
        output,
        np.concatenate(layers, -1, dtype=np.float32),
        names=[heading_of(name, form) for name in kept for _ in range(bands)],
        wavelengths=np.tile(seen.wavelengths, len(kept)) if known else None,
        placement=seen.placement,
    )


def median(values: Any) -> float:
    return float(as_tensor("values", values).nanmedian())


def _write_table(
    output: Path, fit: PhotometryFit, seen: Views, kept: dict[str, Values], is_banded: set[str]
) -> None:
    """A row for each region and band."""
    shape = len(fit.regions) or 1, seen.values.shape[-1] if is_banded else 1
    columns: dict[str, Any] = {"region": np.c_[list(fit.regions)]} if fit.regions else {}
    if is_banded and seen.wavelengths is None:
        columns["band"] = np.arange(shape[1])
    elif is_banded:
        columns["wavelength (nm)"] = seen.wavelengths
    for name, each in kept.items():
        columns[name] = (
            _numbers(fit.values[name]).reshape(shape[0], -1) if name in fit.values else each
        )
    columns |= {
        f"{name} error": _numbers(each).reshape(shape[0], -1) for name, each in fit.errors.items()
    }
    columns["phase function"] = fit.photometry.phase_function
    cells = (np.broadcast_to(each, shape).ravel().tolist() for each in columns.values())
    write_csv(output, list(columns), zip(*cells, strict=True))


def _numbers(values: Any) -> Values:
    return as_tensor("values", values).cpu().numpy()


def _bands_of(table: Records, angles: set[int]) -> tuple[list[int], Values | None]:
    """Their columns and wavelengths. A mistyped heading must not lose a band."""
    matches = [BAND_HEADING.fullmatch(each) for each in table.headings]
    bands = {at: found for at, found in enumerate(matches) if found}
    keys = list(map(key_of, table.headings))
    columns = list(bands) or [at for at, key in enumerate(keys) if _ONE_BAND.fullmatch(key)]
    for at, key in enumerate(keys):
        if at not in (*angles, *columns) and re.search(r"\d", key) and table.is_numeric(at):
            raise ValueError(
                f"{table.path} has a column {table.headings[at]!r}, which is no wavelength"
            )
    if not columns:
        raise ValueError(
            f"{table.path} needs a column headed reflectance, or one under each wavelength"
        )
    if not bands:
        return columns, None
    check_thousands(table.path, listed := np.array([number_of(each[1]) for each in bands.values()]))
    return columns, in_nanometres(listed, bands[columns[0]][2] or "")[0]


def _angle_of(heading: str) -> str | None:
    key = key_of(heading).removesuffix("deg")
    return next((name for name, known in _ANGLES.items() if re.fullmatch(known, key)), None)


def _check_alike(first: SceneFile, other: SceneFile) -> None:
    sizes = [[*file.shape[:2], file.stated.image.shape[2]] for file in (first, other)]
    if sizes[0] != sizes[1]:
        raise ValueError(f"{first.source} is {sizes[0]} but {other.source} is {sizes[1]}")
    mine, theirs = first.stated.wavelengths, other.stated.wavelengths
    if (
        mine is not None
        and theirs is not None
        and not np.allclose(mine, theirs, 5e-3, equal_nan=True)
    ):
        raise ValueError(f"{first.source} and {other.source} have different wavelengths")
    if first.placement and other.placement and first.placement != other.placement:
        raise ValueError(
            f"{first.source} and {other.source} lie differently on the map; resample one"
        )


def _labels(path: Path, cube: SceneFile, stack: ExitStack) -> Image:
    _, file = formats.open_cube(path, stack)
    if isinstance(file, Variables):
        file.has_options = False
        array = file.choose("regions", ("regions", "labels"), lambda a: len(a.shape) == 2, None)
        image = None if array is None else Image.of(array)
    else:
        image = file.values()
    if image is None or image.shape[2] != 1:
        raise ValueError(f"{file.source} must hold one map of labels")
    check_covers("the regions are", image, cube)
    return image
