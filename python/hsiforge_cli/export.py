from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hsiforge_cli import options
from hsiforge_cli.reading import ReadingWithLibrary, reads


@reads
def export(
    reading: ReadingWithLibrary,
    source: Annotated[str, Argument(help="An archive, or a real scene's file.")],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            help="A .img, .tif, .npz or .mat file for one scene, or a folder for all.",
        ),
    ],
    format: Annotated[
        str | None,
        Option(
            help="envi, geotiff, npz, hysupp or palsson; by default as the suffix says, and hysupp for .mat."
        ),
    ] = None,
    scene: Annotated[int | None, Option(help="Which scene of an archive; 0 for a file.")] = None,
    pixel_endmembers: options.PixelEndmembers = False,
    dictionary: Annotated[
        str | None, Option(metavar="FILE|usgs", help="A library for HySUPP's sparse methods.")
    ] = None,
    imports: options.Imports = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write scenes with their wavelengths, names and truth in other programs' formats."""
    from hsiforge import open_archive
    from hsiforge.core import checks
    from hsiforge.core.progress import progress_bar
    from hsiforge.io import export as formats

    options.import_modules(imports)
    inputs = options.with_headers(source, reading.truth, dictionary)
    if is_stored := options.is_archive(source):
        held: Any = open_archive(source)
    else:
        with reading.opened(source) as file:
            held, inputs = [file.read()], [*inputs, *file.inputs]

    def scene_at(number: int) -> Any:
        return reading.scene(held[number]) if is_stored else held[number]

    chosen = checks.index(scene or 0, len(held))
    if output.suffix and not output.is_dir():
        targets = {chosen: output}
    elif format is None:
        raise ValueError(
            f"{output} names a folder, so give --format: {', '.join(formats.SUFFIXES)}"
        )
    else:
        suffix = formats.SUFFIXES[checks.one_of("--format", format.lower(), formats.SUFFIXES)]
        numbers = range(len(held)) if scene is None else [chosen]
        digits = len(str(len(held) - 1))
        targets = {number: output / f"scene-{number:0{digits}}{suffix}" for number in numbers}
    example, spectra = scene_at(chosen), reading.dictionary(dictionary)
    files = [
        file
        for path in targets.values()
        for file in formats.scene_files(example, path, format, pixel_endmembers)
    ]
    options.refuse_existing(files, overwrite, inputs)
    with progress_bar("Exporting", len(targets), len(targets) > 1) as show:
        for done, (number, path) in enumerate(targets.items(), 1):
            formats.write_scene(
                example if number == chosen else scene_at(number),
                path,
                format,
                pixel_endmembers=pixel_endmembers,
                dictionary=spectra,
            )
            show(done)
    if len(targets) > 1:
        print(f"wrote {len(targets)} scenes to {output}")
    else:
        print(f"wrote scene {chosen} of {len(held)}: {', '.join(map(str, files))}")
