"""Methods' scores against a setting."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hsiforge.core.arrays import Floats
from hsiforge.plot.colour import literal

_MARKERS = "osD^vPX"
_LEGEND_LETTERS = 115  # in a line


class Curves(NamedTuple):
    places: Sequence[Any]  # numbers, or anything else as categories
    means: Floats  # [places, methods]
    deviations: Floats


def curves_figure(
    setting: str, methods: Sequence[str], panels: Mapping[str, Mapping[str, Curves]]
) -> Figure:
    """A row for each score, and a column for each title under it. With one title, the scores are
    side by side."""
    flat = [(label, *each) for label, row in panels.items() for each in row.items()]
    titles = len(flat) // len(panels)
    columns = titles if titles > 1 else min(2, len(flat))
    rows = -(-len(flat) // columns)
    figure = Figure(figsize=(11, 0.8 + rows * (2.3 if titles > 1 else 3)), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=titles > 1 and "row", squeeze=False).ravel()
    for at, (axes, (label, title, curves)) in enumerate(zip(grid, flat, strict=False)):
        lines = _draw(axes, curves)
        axes.set_ylabel(label if at % titles == 0 else "", fontsize="small")
        axes.set_title(literal(title) if at < titles else "", fontsize="medium")
        axes.set_xlabel(literal(setting) if at >= len(flat) - columns else "")
    for axes in grid[len(flat) :]:
        axes.set_axis_off()
    lines_needed = math.ceil(sum(len(name) + 8 for name in methods) / _LEGEND_LETTERS)
    across = math.ceil(len(methods) / lines_needed)
    figure.legend(
        lines, map(literal, methods), loc="outside upper center", ncols=across, frameon=False
    )
    return figure


def _draw(axes: Axes, curves: Curves) -> list[Any]:
    is_number = all(
        isinstance(each, numbers.Real) and not isinstance(each, bool) for each in curves.places
    )
    order = np.argsort(curves.places) if is_number else np.arange(len(curves.places))
    texts = [literal(str(curves.places[at])) for at in order]
    # An infinite value, such as the ratio of no noise, has no place on a scale.
    on_scale = is_number and np.isfinite(curves.places).all()
    places = np.array(curves.places, float)[order] if on_scale else np.arange(len(order))
    if on_scale and len(places) > 2 and places[0] > 0 and places[-1] >= 50 * places[0]:
        axes.set_xscale("log")
        axes.minorticks_off()
    count, lines = curves.means.shape[1], list[Any]()
    for method in range(count):
        mean, spread = (np.where(np.isfinite(v), v, np.nan)[order, method] for v in curves[1:])
        style: Any = {"color": f"C{method}", "marker": _MARKERS[method % len(_MARKERS)]}
        if is_number:
            axes.fill_between(
                places, mean - spread, mean + spread, color=f"C{method}", alpha=0.12, linewidth=0
            )
            lines += axes.plot(places, mean, markersize=4, **style)
        else:
            shift = 0.6 * (method + 0.5 - count / 2) / count
            lines.append(
                axes.errorbar(
                    places + shift, mean, spread, linestyle="", markersize=4, linewidth=1, **style
                )
            )
    if not on_scale or len(places) <= 12:
        slant: Any = {"rotation": 30, "ha": "right"} if sum(map(len, texts)) > 36 else {}
        axes.set_xticks(places, texts, **slant)
    axes.grid(alpha=0.3)
    return lines
