from contextlib import ExitStack
from typing import Annotated

from typer import Option

from hsiforge_cli import options
from hsiforge_cli.hapke_options import Cube, ImageOutput, Model, Viewing, prepared
from hsiforge_cli.reading import Reading, reads


@reads
def invert(
    viewing: Viewing,
    model: Model,
    reading: Reading,
    cube: Cube,
    output: ImageOutput,
    clip: Annotated[
        bool, Option("--clip", help="Write 0 or 1 where there is no solution.")
    ] = False,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Turn a reflectance cube into Hapke's albedo."""
    from hsiforge.io.inversion import invert_file

    with ExitStack() as stack:
        seen, scattering = prepared(cube, output, overwrite, (reading, viewing, model), stack)
        tally = invert_file(seen, output, scattering, clip, device)
    fate = "clipped to 0 or 1" if clip else "NaN"
    print(f"wrote {output}: {tally.unsolved:,} of {tally.values:,} values had no solution ({fate})")
    if tally.missing:
        print(f"{tally.missing:,} more had no data or no usable geometry or photometry (NaN)")
