"""The library that sparse methods search, on a scene's bands."""

import dataclasses
from typing import Any, Literal

import numpy as np
from torch import Tensor

from hsiforge.core.scene import Scene
from hsiforge.core.storage import PathLike
from hsiforge.io.libraries import read_library
from hsiforge.library import Library, usual_draws

type Dictionary = Library | Literal["usgs"]

_SAME = 1e-5  # of an endmember's length


def loaded(given: Library | PathLike) -> Dictionary:
    if isinstance(given, str) and given.lower() == "usgs":
        return "usgs"
    return given if isinstance(given, Library) else read_library(given)


def on_bands(given: Dictionary, wavelengths: Tensor | None) -> Library:
    """Of "usgs", the bundled spectra that cover the bands. Its groups are kinds of material and not
    classes, so they go."""
    centres = None if wavelengths is None else wavelengths.cpu().numpy()
    if isinstance(given, Library):
        return given.for_cube(centres)
    if centres is None:
        raise ValueError("the scene has no wavelengths to resample the USGS library to")
    library = usual_draws().resampled(centres)
    if not (whole := np.flatnonzero(np.isfinite(library.spectra).all(1)).tolist()):
        raise ValueError(
            f"no spectrum of the USGS library covers {centres.min():g} to {centres.max():g} nm"
        )
    return dataclasses.replace(library.select(whole), groups=())


def hysupp_variables(scene: Scene, given: Library | PathLike, format: str) -> dict[str, Any]:
    """D, its size M, and the `index` of each true endmember in it. One that it lacks is added."""
    if format != "hysupp":
        raise ValueError(f"only the format hysupp holds a dictionary, not {format}")
    atoms, bands = on_bands(loaded(given), scene.wavelengths).spectra, scene.cube.shape[-1]
    if atoms.shape[1] != bands:
        raise ValueError(
            f"the dictionary has {atoms.shape[1]} bands but the scene has {bands}; to be resampled, "
            "both need wavelengths"
        )
    index: list[int] = []
    for endmember in () if scene.endmembers is None else scene.endmembers.detach().cpu().numpy():
        gaps = np.linalg.norm(atoms - endmember, axis=1)
        gaps[index] = np.inf
        if gaps.min() <= _SAME * np.linalg.norm(endmember):
            index.append(int(gaps.argmin()))
        else:
            index.append(len(atoms))
            atoms = np.vstack([atoms, endmember.clip(min=0)])
    return {"D": atoms.T, "M": len(atoms)} | ({"index": np.array(index)} if index else {})
