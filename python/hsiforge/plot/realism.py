"""A real scene beside a generator's."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from hsiforge import runtime
from hsiforge.core.scene import Scene
from hsiforge.gan import Realism
from hsiforge.plot.colour import colour_bands, literal, rgb, show_image, spectral_axis

_PER_ROW = 4


@runtime.isolated
def realism_figure(real: Scene, results: Mapping[str, Realism]) -> Figure:
    """Pictures at one exposure, and each material's mean and spread, for each named result."""
    first = next(iter(results.values()))
    columns = min(_PER_ROW, len(first.materials))
    rows = -(-len(first.materials) // columns)
    figure = Figure(figsize=(12, 4.6 + 2.8 * rows), layout="constrained")
    parts = figure.add_gridspec(2, 1, height_ratios=[4.4, 2.8 * rows + 0.3])
    top, bottom = figure.add_subfigure(parts[0]), figure.add_subfigure(parts[1])
    top.suptitle(" ", fontsize=4)  # or the two-line titles touch the edge
    pictures = top.subplots(1, 1 + len(results))
    show_image(
        pictures[0], rgb(real), f"real, {colour_bands(real)[1]}\ntexture {first.real_texture:z.2f}"
    )
    for axes, (name, result) in zip(pictures[1:], results.items(), strict=True):
        figures = f"distance {result.pure:.2f} pure, {result.mixed:.2f} mixed; texture {result.texture:z.2f}"
        show_image(axes, rgb(result.example, like=real), f"{name}\n{figures}")

    places, bands, label = spectral_axis(real)
    grid = bottom.subplots(rows, columns, squeeze=False).ravel()
    for index, (axes, material) in enumerate(zip(grid, first.materials, strict=False)):
        axes.set(title=literal(f"{material.name} ({material.real.count} pixels)"), xlabel=label)
        sets = {
            "real": material.real,
            **{name: r.materials[index].synthetic for name, r in results.items()},
        }
        for (name, moments), colour in zip(
            sets.items(), ["k", "C1", "C0", "C2", "C3"], strict=False
        ):
            mean, spread = moments.mean.numpy()[bands], moments.spread.numpy()[bands]
            axes.plot(places, mean, color=colour, linewidth=1.2, label=literal(name))
            axes.fill_between(
                places, mean - spread, mean + spread, color=colour, alpha=0.18, linewidth=0
            )
    for axes in grid[len(first.materials) :]:
        axes.set_axis_off()
    grid[0].set_ylabel("reflectance")
    grid[0].legend(frameon=False, fontsize="small")
    bottom.suptitle("mean and standard deviation of the pixels above 0.8")
    return figure
