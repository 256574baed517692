import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hsiforge_cli import options

_LIKE_INPUT = {".tif": ".tif", ".tiff": ".tif", ".mat": ".npy", ".npy": ".npy", ".npz": ".npy"}
_MAPS_DRAWN = 18


def unmix(
    source: Annotated[str, Argument(help="A real scene's file, or an archive.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder; NAME-unmixed by default.")
    ] = None,
    materials: Annotated[
        int | None, Option(help="How many; by default as many as the truth has.")
    ] = None,
    method: Annotated[
        str | None,
        Option(
            "--method",
            "-m",
            help="From the list below. By default vca; with --endmembers fcls, or mesma for a "
            "small library with classes.",
        ),
    ] = None,
    endmembers: Annotated[
        Path | None,
        Option(help="Known spectra, up to 10,000. If they have classes, each class gets a map."),
    ] = None,
    scene: Annotated[int, Option(help="Which scene of an archive.")] = 0,
    seed: options.Seed = None,
    truth: options.Truth = None,
    wavelengths: options.Wavelengths = None,
    size: options.Size = None,
    order: options.Order = None,
    divisor: options.Divisor = None,
    variable: options.Variables = None,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Find a scene's endmembers and abundance maps, draw them, and score them if there is a truth."""
    import hsiforge as hf
    from hsiforge import plot
    from hsiforge.core import storage
    from hsiforge.core.scene import default_names
    from hsiforge.io import export, image_writer
    from hsiforge.studies import methods, scores

    path, stored = Path(source), options.is_archive(source)
    folder = output or Path(f"{path.stem}-unmixed")
    suffix = ".npy" if stored else _LIKE_INPUT.get(path.suffix.lower(), ".img")
    maps, spectra, picture = (
        folder / name for name in (f"abundances{suffix}", "endmembers.csv", "unmixed.png")
    )
    inputs = options.with_headers(source, truth, endmembers)
    options.refuse_existing([*image_writer.image_files(maps), spectra, picture], overwrite, inputs)
    library = None if endmembers is None else hf.io.read_library(endmembers)
    name = method or ("vca" if library is None else methods.usual_solver(library.groups))
    unmixer = methods.method(name)
    if library is not None and not unmixer.takes_library:
        known = ", ".join(methods.SOLVERS | methods.SEARCHERS)
        raise ValueError(
            f"with --endmembers the method is {known} or a function that takes `library`, not {name}"
        )
    if stored:
        real = hf.open_archive(source)[scene]
    else:
        real = options.read_real(source, truth, size, order, divisor, wavelengths, variable)
    names = real.names if unmixer.first is None and unmixer.knows_truth else None
    if library is not None:
        names = tuple(dict.fromkeys(library.groups)) or library.names
    count = real.materials if library is None else len(names or ())
    if (count := count if materials is None else materials) is None:
        raise ValueError(
            f"{source} has no truth that says how many materials there are; give --materials"
        )
    storage.check_writable(picture)

    task = methods.Task(real.to(device), count, seed or 0, library)
    # Known spectra stand in for the truth's.
    found = (
        unmixer.solved(task.scene, *task.library)
        if library and not unmixer.first
        else unmixer(task)
    )
    own_spectra, own_maps = (part.float().cpu() for part in methods.as_shared(found))
    if names is not None and len(names) != len(own_spectra):
        names = None
    scored = real.materials == len(own_spectra) or (names and (real.materials or 0) < len(names))
    comparable = real if scored else real.replace(abundances=None, endmembers=None, names=None)
    # Scaled least squares has no answer for a black pixel, nor MESMA for one that no model fits.
    answered = real.mask & own_maps.isfinite().all(-1) if own_maps.ndim == 3 else real.mask
    score = hf.metrics.score(
        comparable.replace(mask=answered), found.endmembers, own_maps, found.pixel_endmembers
    )
    if names is None:
        own_spectra, own_maps, names = (
            own_spectra[score.order],
            own_maps[..., score.order],
            comparable.names,
        )
    names = names or default_names(len(own_spectra))
    drawn = sorted(own_maps.nansum((0, 1)).argsort(descending=True)[:_MAPS_DRAWN].tolist())
    shown = own_maps[..., drawn], own_spectra[drawn], real.wavelengths
    result = hf.Scene(real.cube, answered, *shown, tuple(names[at] for at in drawn))
    title = f"{path.name}, unmixed by {name}"
    title += f"; the {len(drawn)} most abundant of {len(names)}" * (len(drawn) < len(names))
    centres = None if real.wavelengths is None else real.wavelengths.numpy()
    with storage.replacing_together(folder) as partial:
        image_writer.write_image(
            partial / maps.name, own_maps.numpy(), names=names, placement=_placement(path, suffix)
        )
        export.write_spectra(partial / spectra.name, own_spectra.numpy(), names, centres)
        plot.scene_figure(result, title).savefig(partial / picture.name)
    print(f"wrote {maps}, {spectra} and {picture}")
    figures = {scores.LABELS[key]: value for key, value in scores.columns(score).items()}
    options.print_table(["score", name], (row for row in figures.items() if not math.isnan(row[1])))


def _placement(path: Path, suffix: str) -> dict[str, Any] | None:
    from hsiforge.io.image_reader import open_raster

    if suffix == ".npy":
        return None
    with open_raster(path.expanduser()) as raster:
        return raster.placement
