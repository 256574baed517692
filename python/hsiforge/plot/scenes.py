"""One scene: its colours, abundance maps and spectra."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.scene import Scene, default_names
from hsiforge.plot.colour import colour_bands, literal, rgb, show_image, spectral_axis

_MAPS_PER_ROW = 6
_PIXELS_SHOWN = 25


@runtime.isolated
def scene_figure(scene: Scene, title: str = "") -> Figure:
    """One scene's colours, spectra and abundance maps. Save it with `.savefig(path)`."""
    checks.shape("the cube of one scene", scene.cube, "height", "width", "bands")
    names = scene.names or default_names(scene.materials or 0)
    maps = (
        []
        if scene.abundances is None
        else list(zip(names, scene.abundances.cpu().unbind(-1), strict=True))
    )
    panels = len(maps) + (scene.incidence is not None)
    columns = min(_MAPS_PER_ROW, max(1, panels))
    rows = -(-panels // columns)
    maps_height = rows * (11 / max(4, columns) + 0.35)
    figure = Figure(figsize=(12, 4.6 + maps_height), layout="constrained")
    figure.suptitle(literal(title))
    parts = figure.add_gridspec(2, 1, height_ratios=[4.4, max(maps_height, 0.01)])
    picture, spectra = figure.add_subfigure(parts[0]).subplots(1, 2, width_ratios=[1, 1.8])
    show_image(picture, rgb(scene), colour_bands(scene)[1])
    _draw_spectra(spectra, scene, names)
    if maps:
        _draw_maps(figure.add_subfigure(parts[1]), maps, scene, (rows, columns))
    return figure


def _draw_maps(
    figure: SubFigure, maps: list[tuple[str, Tensor]], scene: Scene, shape: tuple[int, int]
) -> None:
    grid = list(figure.subplots(*shape, squeeze=False).ravel())
    for axes, (name, share) in zip(grid, maps, strict=False):
        image = show_image(
            axes, share, textwrap.fill(name, 100 // max(4, shape[1])), vmin=0, vmax=1
        )
    beside = grid[: len(maps)] if shape[0] == 1 else grid
    figure.colorbar(image, ax=beside, label="abundance", shrink=0.8, pad=0.02)
    spare = grid[len(maps) :]
    if scene.incidence is not None:
        shading = (scene.incidence.deg2rad().cos() * scene.mask).cpu()
        show_image(spare.pop(0), shading, "cosine of incidence", cmap="gray", vmin=0, vmax=1)
    for axes in spare:
        axes.set_axis_off()


def _draw_spectra(axes: Axes, scene: Scene, names: tuple[str, ...]) -> None:
    places, bands, label = spectral_axis(scene)
    usable = np.flatnonzero(scene.mask.cpu().numpy())

    def draw_pixels(pixels: np.ndarray, colour: str) -> None:
        few = pixels[:: max(1, len(pixels) // _PIXELS_SHOWN)]
        spectra = scene.cube.flatten(0, 1)[few].cpu().numpy()
        axes.plot(places, spectra[:, bands].T, color=colour, alpha=0.25, linewidth=0.6)

    if scene.abundances is None:
        draw_pixels(usable, "grey")
    lines = []
    for material in range(len(names)):
        colour = f"C{material}"
        if scene.abundances is not None:
            share = scene.abundances[..., material].cpu().numpy().ravel()[usable]
            draw_pixels(usable[share >= 0.97 * share.max(initial=0)], colour)
        spectrum = (
            np.nan * places
            if scene.endmembers is None
            else scene.endmembers[material].cpu().numpy()[bands]
        )
        lines += axes.plot(places, spectrum, color=colour, linewidth=2)
    if lines:
        axes.legend(
            lines,
            map(literal, names),
            ncols=-(-len(names) // 12),
            fontsize="small",
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
        )
    thin = "pixels" if scene.abundances is None else "each material's purest pixels"
    title = thin if scene.endmembers is None else f"endmembers (thick) and {thin} (thin)"
    axes.set(xlabel=label, ylabel=scene.quantity, title=title)
