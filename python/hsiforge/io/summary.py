"""Says in words how a file is read."""

from collections import Counter
from pathlib import Path

import numpy as np

from hsiforge.core import storage
from hsiforge.core.arrays import Values
from hsiforge.io import formats
from hsiforge.io.scene_file import SceneFile
from hsiforge.io.selection import in_words
from hsiforge.library import Library

_LISTED = 12


def of_scene(file: SceneFile) -> dict[str, object]:
    cube, survey, truth = file.stated, file.survey, file.truth
    facts: dict[str, object] = {
        "format": file.format.name,
        "files": ", ".join(dict.fromkeys(each.name for each in file.inputs)),
        "stored": f"{_sides(cube.image.shape)} {cube.image.dtype.name}",
        "read as": f"{_sides(file.shape)} (rows, columns, bands)",
        "quantity": file.quantity + " (not stated)" * (cube.quantity is None),
        "wavelengths": _span(file.wavelengths),
    }
    for fault, bands in survey.dropped.items():
        facts[f"bands {fault}"] = in_words(bands, cube.wavelengths)
    if len(file.noisy_bands):
        facts["bands of noise"] = (
            f"{in_words(file.noisy_bands, cube.wavelengths)}; unmix and train drop them"
        )
    if cube.is_packed:
        gain, offset = (
            _range(np.ravel(usual if own is None else own))
            for own, usual in ((cube.gain, 1), (cube.offset, 0))
        )
        facts["gain"] = f"{gain}, with an offset of {offset}"
    facts["divisor"] = f"{file.divisor:g}, {file.scale.reason}"
    facts["stated no-data value"] = (
        ", ".join(dict.fromkeys(f"{each:g}" for each in cube.fill)) or "none"
    )
    sample = survey.spectra[:, file.chosen[survey.bands]] / file.divisor
    usable = sample[np.isfinite(sample).all(1)]
    facts[f"of {len(sample):,} sampled pixels"] = f"{len(usable) / len(sample):.1%} usable" + (
        f", with values from {_range(usable)}" if len(usable) else ""
    )
    placement = file.placement
    facts["map"] = "none" if not placement else _projection(placement["crs"])
    parts = [truth.kind if name == "abundances" else name for name in (*truth.maps, *truth.arrays)]
    facts["truth"] = ", ".join(parts) or "none"
    return facts | ({"materials": _some(truth.names)} if truth.names else {})


def of_library(library: Library, path: storage.PathLike) -> dict[str, object]:
    kind = (
        "folder"
        if Path(path).expanduser().is_dir()
        else (formats.identify(path)[0] or formats.TEXT).name
    )
    measured = library.spectra[np.isfinite(library.spectra)]
    classes = [f"{name} ({count})" for name, count in Counter(library.groups).items()]
    return {
        "format": kind,
        "read as": f"{_sides(library.spectra.shape)} (spectra, bands)",
        "quantity": library.quantity,
        "wavelengths": _span(library.wavelengths),
        "values": (_range(measured) if measured.size else "none")
        + f"; {library.spectra.size - measured.size} are missing",
        "names": _some(library.names),
        "classes": _some(tuple(classes)) or "none",
    }


def _sides(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


def _span(centres: Values | None) -> str:
    return "none" if centres is None else f"{_range(centres, 6)} nm"


def _range(values: Values, digits: int = 4) -> str:
    return " to ".join(dict.fromkeys(f"{end:.{digits}g}" for end in (values.min(), values.max())))


def _some(texts: tuple[str, ...]) -> str:
    return ", ".join(texts[:_LISTED]) + f" and {len(texts) - _LISTED} more" * (len(texts) > _LISTED)


def _projection(crs: object) -> str:
    """The name that its description begins with."""
    described = getattr(crs, "wkt", "").split('"')
    return described[1] if len(described) > 1 else "a grid with no projection"
