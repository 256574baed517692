import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hsiforge_cli import options
from hsiforge_cli.reading import ReadingWithLibrary, reads

if TYPE_CHECKING:
    from hsiforge import Scene
    from hsiforge.gan import Realism

_WHOLE_VALUES = 1 << 26  # in the cube and the abundances; of a larger scene, tiles are taken
_TILED_VALUES = 1 << 24  # training takes about 80 bytes for each
_TILED_PIXELS = 1 << 17


@reads
def train(
    reading: ReadingWithLibrary,
    scene: Annotated[Path, Argument(help="A real scene's file.")],
    output: Annotated[Path, Option("--output", "-o", help="The .safetensors file to write.")],
    materials: Annotated[int | None, Option(help="With no truth: how many to estimate.")] = None,
    endmembers: Annotated[
        Path | None, Option(help="With no truth: known spectra. Of classes, their means are taken.")
    ] = None,
    preset: Annotated[str, Option(help="default or paper.")] = "default",
    epochs: Annotated[int | None, Option(help="In place of the preset's.")] = None,
    seed: options.Seed = 0,
    names: Annotated[str | None, Option(help="The materials' names, with commas between.")] = None,
    report: Annotated[
        bool, Option(help="Write the realism report as a PNG beside the output.")
    ] = True,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Learn a real scene's variability, layout and noise. If it is interrupted, the same command resumes it."""
    if output.suffix.lower() != ".safetensors":
        raise ValueError(f"the output must end in .safetensors, not {output.name!r}")
    picture, checkpoint = output.with_suffix(".realism.png"), output.with_suffix(".checkpoint")
    options.refuse_existing(
        [output, picture] if report else [output], overwrite, [scene, reading.truth]
    )

    from hsiforge import gan
    from hsiforge.core import storage

    listed = None if names is None else [name.strip() for name in names.split(",")]
    if materials is not None and (reading.truth or listed or endmembers):
        raise ValueError(
            "--materials estimates unnamed materials, so it goes without --truth, --endmembers and --names"
        )
    if endmembers and reading.truth:
        raise ValueError("--endmembers stands in for a truth, so it goes without --truth")
    real = _real_scene(scene, reading, endmembers, listed, materials)
    storage.check_writable(output)
    generator = gan.train(
        real,
        preset,
        seed,
        materials=materials,
        epochs=epochs,
        device=device,
        checkpoint=checkpoint,
    )
    generator.save(output)
    checkpoint.unlink()
    print(f"wrote {output}")
    result = gan.realism(generator, real if materials is None else real.replace(abundances=None))
    _print_realism(result)
    if report:
        from hsiforge import plot

        with storage.replacing(picture) as partial:
            plot.realism_figure(real, {"synthetic": result}).savefig(partial)
        print(f"wrote {picture}")


def _real_scene(
    path: Path,
    reading: ReadingWithLibrary,
    endmembers: Path | None,
    names: list[str] | None,
    materials: int | None,
) -> "Scene":
    """Or tiles of it, if it is large."""
    import torch

    from hsiforge.io.mosaic import mosaic
    from hsiforge.unmix.classes import Classes

    library = None if endmembers is None else reading.library(endmembers)
    with reading.opened(path, names=None if library else names) as file:
        file = file.without_noisy_bands()
        if library is not None:  # training fits each spectrum's brightness itself
            file, library = file.with_library(library, needs_scale=False)
            own = tuple(dict.fromkeys(library.groups)) or library.names
            materials = len(own)
            if names and len(names) != len(own):
                raise ValueError(f"--names must list the {len(own)} materials of {endmembers}")
        # Training keeps several copies of the abundances.
        layers = file.shape[2] + 4 * (materials or file.truth.materials or 0)
        if math.prod(file.shape[:2]) * layers <= _WHOLE_VALUES:
            real = file.read()
        else:
            real = mosaic(file, min(_TILED_PIXELS, _TILED_VALUES // layers))
    if real.quantity == "radiance":  # a generator's spectra lie between 0 and 1
        largest = real.cube.amax(-1)[real.mask].max()
        real = real.replace(cube=real.cube.div_(largest), quantity="counts")
    if library is None:
        return real
    spectra = torch.tensor(library.spectra)
    spectra = Classes(library.groups, spectra).means if library.groups else spectra
    return real.replace(endmembers=spectra.float(), abundances=None, names=tuple(names or own))


def _print_realism(result: "Realism") -> None:
    rows = [
        [
            *(each.name, each.real.count, f"{each.distance:.2f}"),
            *(f"{math.degrees(angle):.1f}°" for angle in (each.real_angle, each.endmember_angle)),
            *(f"{share:.1%}" for share in (each.real_proportion, each.proportion)),
        ]
        for each in result.materials
    ]
    header = [
        "",
        "pixels > 0.8",
        "distance",
        "real angle",
        "endmember angle",
        "real share",
        "share",
    ]
    columns = slice(None if result.generated else -1)
    print()
    options.print_table(header[columns], [row[columns] for row in rows])
    print(f"\ndistance from the real scene: {result.distances()}")
    print(f"texture: {result.texture:z.2f}, against {result.real_texture:z.2f} in the real scene")
    for text, value in (
        ("pixels that a classifier tells from real ones (50% is chance)", result.pixel_accuracy),
        ("patches of new abundances that it tells from real ones", result.patch_accuracy),
        ("windows of new abundances that copy real ones", result.copied),
    ):
        if not math.isnan(value):
            print(f"{text}: {value:.0%}")
    for each in result.materials:
        if each.variability_kept < 1:
            print(
                f"{each.name} has too few pure pixels, so it keeps {each.variability_kept:.0%} of its variability"
            )
