"""True abundance maps beside each method's."""

import textwrap
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from hsiforge.core.arrays import Values
from hsiforge.plot.colour import literal, show_image

_MOST_MATERIALS = 8


def maps_figure(title: str, materials: Sequence[str], maps: Mapping[str, Values]) -> Figure:
    """A column for each set of maps [h, w, R], which are out of 255."""
    first = next(iter(maps.values()))
    shown = sorted((-first.sum((0, 1), dtype=int)).argsort()[:_MOST_MATERIALS].tolist())
    width = min(1.8, 10 / len(maps))
    height = width * min(2, max(0.4, first.shape[0] / first.shape[1]))
    figure = Figure(
        figsize=(width * len(maps) + 1, (height + 0.05) * len(shown) + 0.8), layout="constrained"
    )
    grid = figure.subplots(len(shown), len(maps), squeeze=False)
    for row, material in zip(grid, shown, strict=True):
        for axes, (name, own) in zip(row, maps.items(), strict=True):
            heading = textwrap.fill(name, max(6, int(12 * width))) if material == shown[0] else ""
            image = show_image(axes, own[..., material] / 255, heading, vmin=0, vmax=1)
            axes.title.set_fontsize("small")
        row[0].set_ylabel(literal(textwrap.shorten(materials[material], 20, placeholder="…")))
    figure.colorbar(image, ax=grid, label="abundance", shrink=0.7, pad=0.01)
    figure.suptitle(literal(title), fontsize="medium")
    return figure
