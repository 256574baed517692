"""Colour pictures of cubes, and what all figures share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hsiforge.core.arrays import Values
from hsiforge.core.scene import Scene

_RED_GREEN_BLUE = np.array([650.0, 550.0, 460.0])  # nm
_GAMMA = 0.7


def colour_bands(scene: Scene) -> tuple[list[int], str]:
    """The bands shown as red, green and blue, and a title that says what they are."""
    if scene.wavelengths is not None:
        gaps = np.abs(scene.wavelengths.numpy()[:, None] - _RED_GREEN_BLUE)
        if gaps.min(0).max() < 60:
            return gaps.argmin(0).tolist(), "RGB"
    bands = [int(scene.cube.shape[-1] * part) for part in (0.3, 0.18, 0.06)]
    return bands, f"false colour, bands {', '.join(map(str, bands))}"


def rgb(scene: Scene, like: Scene | None = None) -> Values:
    """A picture [H, W, 3] in [0, 1], exposed for the scene itself or for `like`."""
    bands, _ = colour_bands(scene)
    reference = like or scene
    lit = reference.cube[..., bands][reference.mask].cpu().numpy()
    lit = lit[np.isfinite(lit)]
    white = max(np.quantile(lit, 0.995), 1e-12) if lit.size else 1
    return np.nan_to_num(scene.cube[..., bands].cpu().numpy() / white).clip(0, 1) ** _GAMMA


def literal(text: str) -> str:
    """Users' text, which matplotlib must not take for mathematics."""
    return text.replace("$", r"\$")


def show_image(axes: Axes, image: Any, title: str, **style: Any) -> Any:
    axes.set(title=literal(title), xticks=[], yticks=[])
    return axes.imshow(np.asarray(image), **style)


def spectral_axis(scene: Scene) -> tuple[Values, Values, str]:
    """Where to plot each point, which band it shows, and the axis's label. A NaN place breaks the
    line where bands were removed."""
    bands = np.arange(scene.cube.shape[-1])
    if scene.wavelengths is None:
        return bands, bands, "band"
    order = np.argsort(scene.wavelengths.numpy())
    places = scene.wavelengths.numpy()[order]
    steps = np.diff(places)
    gaps = np.flatnonzero(steps > 4 * np.median(steps)) + 1 if len(steps) > 20 else np.zeros(0, int)
    return np.insert(places, gaps, np.nan), np.insert(order, gaps, 0), "wavelength (nm)"
