import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hsiforge_cli import options

_LIKE_INPUT = {".tif": ".tif", ".tiff": ".tif", ".mat": ".npy", ".npy": ".npy", ".npz": ".npy"}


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
            help="vca (the default), nfindr, nabo, sisal, spice, nmf, cnnaeu or "
            "module:function; add +scls to ignore brightness."
        ),
    ] = None,
    endmembers: Annotated[
        Path | None, Option(help="Known spectra, for the method fcls, scls or nnls.")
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
    from hsiforge.studies import methods

    path, stored = Path(source), options.is_archive(source)
    folder = output or Path(f"{path.stem}-unmixed")
    suffix = ".npy" if stored else _LIKE_INPUT.get(path.suffix.lower(), ".img")
    maps, spectra, picture = (
        folder / name for name in (f"abundances{suffix}", "endmembers.csv", "unmixed.png")
    )
    inputs = options.with_headers(source, truth, endmembers)
    options.refuse_existing([*image_writer.image_files(maps), spectra, picture], overwrite, inputs)
    name = method or ("fcls" if endmembers else "vca")
    if endmembers and name.lower() not in methods.SOLVERS:
        raise ValueError(
            f"with --endmembers the method is {', '.join(methods.SOLVERS)}, not {name}"
        )
    unmixer = methods.method(name)
    if stored:
        real = hf.open_archive(source)[scene]
    else:
        real = options.read_real(source, truth, size, order, divisor, wavelengths, variable)
    given = real if endmembers is None else _with_spectra(real, endmembers)
    if (count := given.materials if materials is None else materials) is None:
        raise ValueError(
            f"{source} has no truth that says how many materials there are; give --materials"
        )
    storage.check_writable(picture)

    found = unmixer(given.to(device), count, seed or 0)
    parts: Any = (
        part.detach().float().cpu() for part in hf.core.arrays.as_floats(**found._asdict())
    )
    own_spectra, own_maps = parts
    names = given.names if name.lower() in methods.SOLVERS else None
    comparable = (
        real
        if real.materials == len(own_spectra)
        else real.replace(abundances=None, endmembers=None, names=None)
    )
    # Scaled least squares has no answer for a black pixel.
    answered = real.mask & own_maps.isfinite().all(-1) if own_maps.ndim == 3 else real.mask
    score = hf.metrics.score(comparable.replace(mask=answered), own_spectra, own_maps)
    if names is None:
        own_spectra, own_maps, names = (
            own_spectra[score.order],
            own_maps[..., score.order],
            comparable.names,
        )
    names = names or default_names(len(own_spectra))
    result = hf.Scene(real.cube, answered, own_maps, own_spectra, real.wavelengths, names)
    centres = None if real.wavelengths is None else real.wavelengths.numpy()
    with storage.replacing_together(folder) as partial:
        image_writer.write_image(
            partial / maps.name, own_maps.numpy(), names=names, placement=_placement(path, suffix)
        )
        export.write_spectra(partial / spectra.name, own_spectra.numpy(), names, centres)
        plot.scene_figure(result, f"{path.name}, unmixed by {name}").savefig(partial / picture.name)
    print(f"wrote {maps}, {spectra} and {picture}")
    figures = {
        "mean spectral angle, degrees": math.degrees(score.spectral_angle),
        "abundance RMSE": score.abundance_rmse,
        "SRE, dB": score.sre,
        "reconstruction RMSE": score.reconstruction_rmse,
    }
    options.print_table(["score", name], (row for row in figures.items() if not math.isnan(row[1])))


def _with_spectra(real: Any, path: Path) -> Any:
    """The scene with a library's spectra as its endmembers, on its own bands."""
    import torch

    from hsiforge.io import read_library

    library = read_library(path).for_cube(real.wavelengths)
    spectra = torch.tensor(library.spectra)
    return real.replace(endmembers=spectra, abundances=None, names=library.names)


def _placement(path: Path, suffix: str) -> dict[str, Any] | None:
    from hsiforge.io.image_reader import open_raster

    if suffix == ".npy":
        return None
    with open_raster(path.expanduser()) as raster:
        return raster.placement
