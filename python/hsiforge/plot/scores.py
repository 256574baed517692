"""Box plots and scatter plots of unmixing scores."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from hsiforge.plot.colour import literal

Groups = Mapping[str, Sequence[float]]


def box_figure(panels: Mapping[str, Groups], colours: Sequence[int] | None = None) -> Figure:
    """A panel for each score, with a box for each group. All panels have the same groups."""
    names = list(next(iter(panels.values())))
    rows = -(-len(panels) // 2)
    figure = Figure(figsize=(11, rows * (1 + 0.33 * len(names))), layout="constrained")
    grid = figure.subplots(rows, min(2, len(panels)), sharey=True, squeeze=False).ravel()
    for axes, (label, groups) in zip(grid, panels.items(), strict=False):
        values = [np.array(each)[np.isfinite(each)] for each in groups.values()]
        boxes = axes.boxplot(
            values,
            orientation="horizontal",
            widths=0.6,
            patch_artist=True,
            medianprops={"color": "black"},
            flierprops={"markersize": 3},
        )
        for box, colour in zip(boxes["boxes"], colours or range(len(names)), strict=True):
            box.set(facecolor=f"C{colour}", alpha=0.6)
        axes.set_yticks(range(1, len(names) + 1), map(literal, names))
        axes.set(xlabel=label, ylim=(len(names) + 0.6, 0.4))
        axes.grid(axis="x", alpha=0.3)
    for axes in grid[len(panels) :]:
        axes.set_axis_off()
    return figure


def trend_figure(setting: str, places: Groups, panels: Mapping[str, Groups]) -> Figure:
    """Each score against the value that a setting took, with a colour for each group."""
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    grid = figure.subplots(1, len(panels), squeeze=False).ravel()
    for axes, (label, groups) in zip(grid, panels.items(), strict=True):
        dots = [axes.scatter(places[name], each, s=14, alpha=0.7) for name, each in groups.items()]
        axes.set(xlabel=literal(setting), ylabel=label)
    figure.legend(dots, map(literal, places), loc="outside right upper", frameon=False)
    return figure
