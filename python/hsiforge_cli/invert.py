from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hsiforge_cli import options
from hsiforge_cli.reading import Reading, reads

Angle = Annotated[float | None, Option(help="In degrees, for every pixel.")]


@reads
def invert(
    reading: Reading,
    cube: Annotated[Path, Argument(help="A real scene of reflectance or I/F.")],
    output: Annotated[Path, Option("--output", "-o", help="A .npy, .tif or .img (ENVI) file.")],
    incidence: Angle = None,
    emergence: Angle = None,
    azimuth: Angle = None,
    angles: Annotated[Path | None, Option(help="A file of angle maps, in place of those.")] = None,
    angle_bands: Annotated[tuple[int, int, int] | None, Option(help="Their bands, from 0.")] = None,
    third: Annotated[str | None, Option(help="What the third is: azimuth or phase.")] = None,
    b: Annotated[float, Option(help="Narrowness of the phase function's lobes.")] = 0.0,
    c: Annotated[float, Option(help="Weight of the backward lobe.")] = 0.5,
    h: Annotated[float, Option(help="Width of the opposition effect.")] = 0.0,
    b0: Annotated[float, Option(help="Height of the opposition effect.")] = 0.0,
    roughness: Annotated[float, Option(help="Mean slope, in degrees.")] = 0.0,
    h_function: Annotated[str, Option(help="1981, 1993 or 2002.")] = "1981",
    radiance_factor: Annotated[
        bool, Option("--radiance-factor", help="The cube is I/F, if it does not say so.")
    ] = False,
    clip: Annotated[
        bool, Option("--clip", help="Write 0 or 1 where there is no solution.")
    ] = False,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Turn a reflectance cube into Hapke's albedo."""
    from hsiforge import Geometry, Photometry
    from hsiforge.core import checks
    from hsiforge.io import image_writer, inversion, terrain

    outputs = image_writer.image_files(output)
    options.refuse_existing(outputs, overwrite, options.with_headers(cube, angles))
    with ExitStack() as stack:
        geometry: Any
        inputs: tuple[Path, ...] = ()
        if angles is not None and (incidence, emergence, azimuth) == (None, None, None):
            geometry, inputs = terrain.open_angles(angles, stack, angle_bands, third)
        elif angles is None and incidence is not None:
            geometry = Geometry(
                checks.number("--incidence", incidence, 0, 89.99),
                checks.number("--emergence", emergence or 0, 0, 89.99),
                checks.number("--azimuth", azimuth or 0, -720, 720),
            )
        else:
            raise ValueError("give either --incidence (with --emergence and --azimuth) or --angles")
        file = stack.enter_context(reading.opened(cube))
        options.refuse_existing(outputs, overwrite, [*inputs, *file.inputs])
        tally = inversion.invert_file(
            file,
            output,
            geometry,
            Photometry(b, c, h, b0, roughness),
            h_function,
            clip=clip,
            radiance_factor=radiance_factor,
            device=device,
        )
    fate = "clipped to 0 or 1" if clip else "NaN"
    print(f"wrote {output}: {tally.unsolved:,} of {tally.values:,} values had no solution ({fate})")
    if tally.missing:
        print(f"{tally.missing:,} more had no data or no usable geometry (NaN)")
