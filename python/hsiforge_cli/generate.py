import re
import time
from typing import Annotated

from typer import Argument, Option

from hsiforge_cli import options


def generate(
    recipe: Annotated[
        str, Argument(help="A preset, a TOML recipe, a generator file or an archive.")
    ],
    output: Annotated[str, Option("--output", "-o", help="The Zarr archive: a folder or a URL.")],
    count: Annotated[int, Option(help="How many scenes.")] = 1,
    size: options.Size = None,
    seed: options.RecipeSeed = None,
    snr: Annotated[
        str | None,
        Option(help="Noise: a ratio in dB, 'learned' for the real sensor's, or 'inf' for none."),
    ] = None,
    changes: options.Changes = None,
    dtype: Annotated[
        str | None, Option(help="float32, or float16 for a cube of half the size.")
    ] = None,
    compress: Annotated[bool, Option("--compress", help="With lz4, which loses nothing.")] = False,
    pixel_endmembers: options.PixelEndmembers = False,
    field: options.Fields = None,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Do part I, from 0, of N that may run at once.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    device: options.Device = "cpu",
    imports: options.Imports = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write scenes and their truth to an archive. The same command again finishes or extends it."""
    from hsiforge import write_archive

    options.import_modules(imports)
    loaded = options.load_recipe(recipe, size, seed, changes, **{"sensor.snr": _parse_snr(snr)})
    started = time.perf_counter()
    archive = write_archive(
        loaded,
        output,
        count,
        device=device,
        overwrite=overwrite,
        dtype=dtype,
        compress=compress or None,
        pixel_endmembers=pixel_endmembers or None,
        fields=options.parse_fields(field),
        shard=_parse_shard(shard),
        scheduler=scheduler,
    )
    shape = "×".join(map(str, (*loaded.size, loaded.bands)))
    scenes = f"{len(archive)} scene{'s' * (len(archive) != 1)}"
    holds = "holds" if shard is None else f"holds part {shard} of"
    print(f"{output} {holds} {scenes} of {shape} ({time.perf_counter() - started:.1f} s)")


def _parse_snr(text: str | None) -> float | str | None:
    if text is None or text.lower() == "learned":
        return text and "learned"
    try:
        return float(text)
    except ValueError:
        raise ValueError(
            f"--snr must be a number of decibels, learned or inf, not {text!r}"
        ) from None


def _parse_shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (parts := re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)):
        raise ValueError(f"--shard must be like 0/4, not {text!r}")
    return int(parts[1]), int(parts[2])
