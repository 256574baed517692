import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hsiforge_cli import options

if TYPE_CHECKING:
    from hsiforge.gan import Realism


def train(
    scene: Annotated[Path, Argument(help="A real scene: MATLAB, NumPy, ENVI or GeoTIFF.")],
    output: Annotated[Path, Option("--output", "-o", help="The .safetensors file to write.")],
    truth: options.Truth = None,
    materials: Annotated[int | None, Option(help="With no truth: how many to estimate.")] = None,
    preset: Annotated[str, Option(help="default or paper.")] = "default",
    epochs: Annotated[int | None, Option(help="In place of the preset's.")] = None,
    seed: options.Seed = None,
    names: Annotated[str | None, Option(help="The materials' names, with commas between.")] = None,
    wavelengths: options.Wavelengths = None,
    size: options.Size = None,
    order: options.Order = None,
    divisor: options.Divisor = None,
    variable: options.Variables = None,
    report: Annotated[
        bool, Option(help="Write the realism report as a PNG beside the output.")
    ] = True,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Learn a real scene's variability. If it is interrupted, the same command resumes it."""
    if output.suffix.lower() != ".safetensors":
        raise ValueError(f"the output must end in .safetensors, not {output.name!r}")
    picture, checkpoint = output.with_suffix(".realism.png"), output.with_suffix(".checkpoint")
    options.refuse_existing([output, picture] if report else [output], overwrite, [scene, truth])

    from hsiforge import gan, unmix
    from hsiforge.core import storage

    listed = None if names is None else [name.strip() for name in names.split(",")]
    if materials is not None and (truth or listed):
        raise ValueError(
            "--materials estimates unnamed materials, so it goes without --truth and --names"
        )
    real = options.read_real(scene, truth, size, order, divisor, wavelengths, variable, listed)
    if materials is not None:
        real = unmix.with_estimated_truth(real, materials, seed or 0)
    storage.check_writable(output)
    generator = gan.train(
        real, preset, seed or 0, epochs=epochs, device=device, checkpoint=checkpoint
    )
    generator.save(output)
    checkpoint.unlink()
    print(f"wrote {output}")
    result = gan.realism(generator, real)
    _print_realism(result)
    if report:
        from hsiforge import plot

        with storage.replacing(picture) as partial:
            plot.realism_figure(real, {"synthetic": result}).savefig(partial)
        print(f"wrote {picture}")


def _print_realism(result: "Realism") -> None:
    width = max(8, *(len(material.name) for material in result.materials))
    print(f"\n{'':{width}}  pixels > 0.8  distance  real angle  endmember angle")
    for each in result.materials:
        angles = (
            f"{math.degrees(each.real_angle):9.1f}°  {math.degrees(each.endmember_angle):14.1f}°"
        )
        print(f"{each.name:{width}}  {each.real.count:12}  {each.distance:8.2f}  {angles}")
    print(f"\ndistance from the real scene: {result.pure:.2f} pure, {result.mixed:.2f} mixed")
    print(f"texture: {result.texture:z.2f}, against {result.real_texture:z.2f} in the real scene")
