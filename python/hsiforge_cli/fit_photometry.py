from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hsiforge_cli import options
from hsiforge_cli.hapke_options import AngleBands, Model, RadianceFactor, Third, files_of
from hsiforge_cli.reading import Reading, reads


@reads
def fit_photometry(
    model: Model,
    reading: Reading,
    views: Annotated[
        list[Path],
        Argument(help="Cubes of the same pixels, or one table with a row for each geometry."),
    ],
    output: Annotated[
        Path,
        Option("--output", "-o", help="A .csv table; or with --regions a .tif or .img map."),
    ],
    angles: Annotated[
        list[Path] | None,
        Option(help="Each cube's angle maps, in their order. An exported scene has its own."),
    ] = None,
    angle_bands: AngleBands = None,
    third: Third = None,
    free: Annotated[
        str | None,
        Option(metavar="LIST", help="The parameters to fit; by default b,c,h,b0,roughness."),
    ] = None,
    by_band: Annotated[bool, Option("--by-band", help="Fit each band on its own.")] = False,
    regions: Annotated[
        Path | None, Option(help="A map of labels above 0; each region is fitted on its own.")
    ] = None,
    radiance_factor: RadianceFactor = False,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Fit Hapke's photometric parameters to several views of a surface."""
    from hsiforge import hapke
    from hsiforge.core import storage
    from hsiforge.io import views as io

    outputs = io.fit_files(output, regions is not None)
    named = options.with_headers(*views, *angles or (), regions)
    options.refuse_existing(outputs, overwrite, named)
    with ExitStack() as stack:
        scattering = model.opened(stack)
        if len(views) == 1:
            if angles or regions or reading.is_given:
                raise ValueError(
                    "with one file, a table of views, the options for cubes do not apply"
                )
            seen = io.read_view_table(views[0], radiance_factor)
        else:
            files = [stack.enter_context(reading.opened(each)) for each in views]
            seen = io.read_views(files, angles, angle_bands, third, regions, radiance_factor)
        options.refuse_existing(outputs, overwrite, [*seen.inputs, *files_of(scattering)])
        storage.check_writable(output)
        fit = hapke.fit_photometry(
            seen.on(device),
            seen.geometry,
            scattering.photometry(seen.wavelengths, seen.values.shape[-1]),
            scattering.h_function,
            free=options.parse_fields([free] if free else None),
            by_band=by_band,
            regions=seen.regions,
            radiance_factor=seen.radiance_factor,
        )
    io.write_fit(output, fit, seen)
    print(f"wrote {output}; the misfit is {fit.misfit:.3g} (root mean square)")
    is_one = not (by_band or regions)
    options.print_table(
        ["parameter", *(["value", "error"] if is_one else ["median", "median error"])],
        ((name, io.median(fit.values[name]), io.median(fit.errors[name])) for name in fit.values),
    )
