"""Minerals' fractions for a cube's file or for laboratory spectra, and the files that they go to."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hsiforge import hapke, library
from hsiforge.core import storage
from hsiforge.core.arrays import ArrayLike, Values, as_tensor
from hsiforge.core.progress import progress_bar
from hsiforge.hapke import Geometry, Minerals
from hsiforge.hapke.mineralogy import SAMPLED_PIXELS
from hsiforge.io.image_writer import Description, image_files, writing_image
from hsiforge.io.lazy import Image
from hsiforge.io.manifest import beside
from hsiforge.io.observation import Observation, layers_at
from hsiforge.io.records import Records
from hsiforge.io.tables import write_csv
from hsiforge.library import Library

_log = logging.getLogger("hsiforge")

BUNDLED = ("usgs", "usgs1995")
_BLOCK_VALUES = 1 << 22

# Of reflectances [..., B] at a geometry, with a mask.
Finder = Callable[[ArrayLike, Geometry, ArrayLike | None], Minerals]


class Summary(NamedTuple):
    means: Values  # [R], over the pixels that have an answer
    errors: Values  # [R]: the mean of each one's, where it has any
    pixels: int
    rmse: float | None  # against the file's truth


@dataclass(frozen=True, eq=False)
class Known:
    """Samples whose mass fractions are known."""

    rows: list[int]  # among all the samples
    fractions: Values  # [rows, R]


def bundled(name: str, centres: Values | None) -> Library:
    """Those of its spectra that cover as many of the bands as any does."""
    if centres is None:
        raise ValueError(
            f"to be matched with the library {name}, the data need wavelengths (--wavelengths)"
        )
    whole = library.usgs1995() if name == "usgs1995" else library.usgs()
    counts = np.isfinite(whole.seen_by(centres).spectra).sum(1)
    is_kept = counts >= np.median(counts)
    if name == "usgs":  # whose groups are not minerals
        is_kept &= np.isin(whole.groups, ("mineral", "igneous"))
        whole = replace(whole, groups=())
    return whole.select(np.flatnonzero(is_kept).tolist())


def only(whole: Library, names: Sequence[str]) -> Library:
    """The spectra that have those names, or belong to groups that do."""
    rows: list[int] = []
    for name in names:
        members = [
            at for at, group in enumerate(whole.groups) if group.casefold() == name.casefold()
        ]
        rows += members or whole.rows([name])
    return whole.select(list(dict.fromkeys(rows)))


def on_shared_bands(samples: Library, spectra: Library) -> tuple[Library, Library]:
    """Those of the samples in which every spectrum of both has a value."""
    if samples.wavelengths is not None and spectra.wavelengths is not None:
        spectra = spectra.seen_by(samples.wavelengths)
    elif (own := samples.spectra.shape[1]) != spectra.spectra.shape[1]:
        raise ValueError(
            f"the samples have {own} bands but the minerals {spectra.spectra.shape[1]}; to be "
            "resampled, both need wavelengths"
        )
    shared = np.asarray(np.isfinite(np.vstack([samples.spectra, spectra.spectra])).all(0))
    if shared.sum() < 2:
        raise ValueError("there are no bands in which all the samples and minerals have a value")
    if not shared.all():
        _log.warning(
            "using the %d of %d bands that all the spectra have", shared.sum(), len(shared)
        )
    return samples.on(shared), spectra.on(shared)


def read_known(path: storage.PathLike, samples: Sequence[str], minerals: Sequence[str]) -> Known:
    """A row for each sample and a column for each mineral, in fractions or percent."""
    wanted = [name.casefold() for name in minerals]

    def mineral_of(heading: str) -> str:
        whole = heading.casefold()
        return whole if whole in wanted else whole.partition("(")[0].strip()

    table = Records.read(path, lambda heading: mineral_of(heading) in wanted)
    headed = list(map(mineral_of, table.headings))
    if missing := [name for name in wanted if name not in headed]:
        raise ValueError(f"{table.path} has no column for {missing[0]!r}")
    if not table.names:
        raise ValueError(f"{table.path} needs a column of the samples' names, headed sample")
    values = np.stack([table.numbers(headed.index(name), 0) for name in wanted], 1)
    values /= 100 if values.sum(1).max() > 2 else 1
    for row in np.flatnonzero((abs(values.sum(1) - 1) > 0.02) | (values < 0).any(1))[:1]:
        raise ValueError(f"{table.place(int(row))}: the fractions must sum to 1 or to 100")
    places = {name.casefold(): at for at, name in enumerate(samples)}
    for name in table.names:
        if name.casefold() not in places:
            raise ValueError(
                f"{table.path} names {name!r}, but the samples are {', '.join(samples[:8])}"
            )
    rows = [places[name.casefold()] for name in table.names]
    return Known(rows, values / values.sum(1, keepdims=True))


def calibrated(found: Minerals, known: Known) -> Values:
    """Density times grain size [R]."""
    return hapke.calibrate(_numbers(found.fractions)[known.rows], known.fractions)


def write_table(
    output: Path, samples: Sequence[str], names: Sequence[str], found: Minerals
) -> None:
    """With a column for each mineral that a sample holds, or whose absence has an error."""
    fractions, errors, misfit = map(_numbers, (found.fractions, found.errors, found.misfit))
    kept = np.flatnonzero((fractions > 0).any(0) | ~np.isnan(errors).all(0)).tolist()
    header = [
        "sample",
        *(names[at] for at in kept),
        *(f"{names[at]} error" for at in kept),
        "misfit",
    ]
    numbers = np.column_stack([fractions[:, kept], errors[:, kept], misfit]).tolist()
    write_csv(output, header, ([name, *row] for name, row in zip(samples, numbers, strict=True)))


def sample_of(seen: Observation) -> tuple[ArrayLike, Geometry, ArrayLike]:
    """Every nth row and column, as a `Finder` takes them."""
    height, width, bands = seen.file.shape
    window = seen.file.thinned(4 * SAMPLED_PIXELS * bands)
    scene, step = seen.file.read(window), window[0].step
    return scene.cube, seen.geometry_at((slice(0, height, step), slice(0, width, step))), scene.mask


def map_files(output: Path) -> list[Path]:
    """Of the fractions, their errors and the misfit."""
    main = image_files(output)[0]
    return [main, beside(main, "errors"), beside(main, "misfit")]


def write_maps(
    output: Path, seen: Observation, names: Sequence[str], find: Finder, by_mass: bool
) -> Summary:
    """A block at a time."""
    file, count = seen.file, len(names)
    truth, columns = _truth_of(seen, names, by_mass)
    sums, pixels, done, squares, scored = np.zeros((3, count)), 0, 0, 0.0, 0
    with ExitStack() as stack:
        folder = stack.enter_context(storage.replacing_together(output.expanduser().parent))
        writers = [
            stack.enter_context(
                writing_image(
                    folder / path.name,
                    (*file.shape[:2], len(layers)),
                    Description(names=layers, placement=file.placement),
                )
            )
            for path, layers in zip(map_files(output), (names, names, ["misfit"]), strict=True)
        ]
        show = stack.enter_context(progress_bar("Unmixing", math.prod(file.shape[:2]), True))
        for place, part, geometry in seen.parts(
            _BLOCK_VALUES * file.shape[2] // max(file.shape[2], count)
        ):
            found = find(part.cube, geometry, part.mask)
            fractions, errors, misfit = map(_numbers, (found.fractions, found.errors, found.misfit))
            for write, values in zip(writers, (fractions, errors, misfit[..., None]), strict=True):
                write(place, values)
            sums += [
                np.nansum(each, (0, 1), np.float64)
                for each in (fractions, errors, ~np.isnan(errors))
            ]
            pixels += int(np.isfinite(misfit).sum())
            if truth is not None:
                fractions = fractions.copy()
                fractions[..., columns] -= layers_at(truth, file, place)
                gaps = np.square(fractions).sum(-1)
                squares, scored = (
                    squares + np.nansum(gaps, dtype=np.float64),
                    scored + np.isfinite(gaps).sum(),
                )
            show(done := done + part.mask.numel())
    rmse = math.sqrt(squares / scored / len(columns)) if scored else None
    with np.errstate(invalid="ignore"):
        return Summary(sums[0] / pixels, sums[1] / sums[2], pixels, rmse)


def _truth_of(
    seen: Observation, names: Sequence[str], by_mass: bool
) -> tuple[Image | None, list[int]]:
    """Its maps, and which of the minerals each is: by name, or else in order."""
    truth, found = seen.file.truth, [name.casefold() for name in names]
    is_ours = "albedos" in truth.arrays  # whose abundances are known to be of cross-section
    maps = truth.maps.get("mass_fractions" if by_mass and is_ours else "abundances")
    own = [name.casefold() for name in truth.names or ()]
    if maps is None or truth.kind == "classes":
        return None, []
    if own and len({*own}) == len(own) and {*own} <= {*found}:
        return maps, [found.index(name) for name in own]
    return (maps, list(range(len(names)))) if maps.shape[2] == len(names) else (None, [])


def _numbers(values: ArrayLike) -> Values:
    return as_tensor("values", values).cpu().numpy()
