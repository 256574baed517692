"""A real scene beside a generator's."""

import math
from collections.abc import Mapping

from matplotlib.figure import Figure, SubFigure

from hsiforge import runtime
from hsiforge.core.scene import Scene
from hsiforge.gan import Realism
from hsiforge.gan.realism import MaterialRealism
from hsiforge.plot.colour import colour_bands, literal, rgb, show_image, spectral_axis

_PER_ROW = 4


@runtime.isolated
def realism_figure(real: Scene, results: Mapping[str, Realism]) -> Figure:
    """A real scene beside generated ones, at one exposure and scale, and each material's mean
    spectrum and spread. `results` names what `gan.realism` gave for each generator."""
    first = next(iter(results.values()))
    columns = min(_PER_ROW, len(first.materials))
    rows = -(-len(first.materials) // columns)
    figure = Figure(figsize=(12, 5.0 + 2.8 * rows), layout="constrained")
    parts = figure.add_gridspec(2, 1, height_ratios=[4.8, 2.8 * rows + 0.3])
    top, bottom = figure.add_subfigure(parts[0]), figure.add_subfigure(parts[1])
    _show_scenes(top, real, results)

    places, bands, label = spectral_axis(real)
    grid = bottom.subplots(rows, columns, squeeze=False).ravel()
    for index, (axes, material) in enumerate(zip(grid, first.materials, strict=False)):
        axes.set(title=literal(_title(material)), xlabel=label)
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
    grid[0].set_ylabel(real.quantity)
    grid[0].legend(frameon=False, fontsize="small")
    bottom.suptitle("mean and standard deviation of the pixels above 0.8")
    return figure


def _show_scenes(figure: SubFigure, real: Scene, results: Mapping[str, Realism]) -> None:
    pictures = [(rgb(real), "real")]
    for name, result in results.items():
        new = result.generated[: 1 if len(results) > 1 else None]
        pictures += [(rgb(scene, like=real), f"{name}: a new scene") for scene in new] or [
            (rgb(result.example, like=real), f"{name}: on the real abundances")
        ]
    # A real scene much larger than the others is cropped, since all share one scale.
    most = 2 * max(max(picture.shape[:2]) for picture, _ in pictures[1:])
    pictures = [(picture[:most, :most], title) for picture, title in pictures]
    widths = [picture.shape[1] for picture, _ in pictures]
    for axes, (picture, title) in zip(
        figure.subplots(1, len(widths), width_ratios=widths), pictures, strict=True
    ):
        show_image(axes, picture, title)
    lines = [f"{name}: {_figures(result)}" for name, result in results.items()]
    figure.suptitle(f"{colour_bands(real)[1]}, at one scale", fontsize="medium")
    figure.supxlabel(literal("\n".join(lines)), fontsize="medium")


def _figures(result: Realism) -> str:
    told = {"pixels": result.pixel_accuracy, "patches": result.patch_accuracy}
    known = ", ".join(
        f"{name} {value:.0%}" for name, value in told.items() if not math.isnan(value)
    )
    parts = [
        known and f"told from real ones: {known} (chance is 50%)",
        not math.isnan(result.copied) and f"copied {result.copied:.0%}",
        f"distance {result.distances()}",
        f"texture {result.texture:z.2f} (real {result.real_texture:z.2f})",
    ]
    return "; ".join(part for part in parts if part)


def _title(material: MaterialRealism) -> str:
    count = f"{material.name} ({material.real.count} pixels)"
    if material.variability_kept < 1:
        return f"{count}\ntoo few: {material.variability_kept:.0%} of its variability"
    return count
