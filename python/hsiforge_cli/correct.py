from contextlib import ExitStack
from typing import Annotated

from typer import Option

from hsiforge_cli import options
from hsiforge_cli.hapke_options import (
    Angles,
    Cube,
    ImageOutput,
    Model,
    Viewing,
    geometry_of,
    prepared,
)
from hsiforge_cli.reading import Reading, reads


@reads
def correct(
    viewing: Viewing,
    model: Model,
    reading: Reading,
    cube: Cube,
    output: ImageOutput,
    to: Annotated[
        Angles, Option(help="The standard geometry: incidence, emergence and azimuth.")
    ] = (30, 0, 0),
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Correct a cube to a standard geometry with Hapke's model."""
    from hsiforge.io.inversion import correct_file

    standard = geometry_of(to, "--to's ")
    with ExitStack() as stack:
        seen, scattering = prepared(cube, output, overwrite, (reading, viewing, model), stack)
        tally = correct_file(seen, output, scattering, standard, device)
    print(
        f"wrote {output}: {tally.missing:,} of {tally.values:,} values had no data or no usable "
        "geometry or photometry (NaN)"
    )
