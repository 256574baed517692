import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hsiforge_cli import options


def generate(
    recipe: Annotated[str, Argument(help="A preset, a TOML recipe or a generator file.")],
    output: Annotated[Path, Option("--output", "-o", help="The Zarr archive to write.")],
    count: Annotated[int, Option(help="How many scenes.")] = 1,
    size: options.Size = None,
    seed: options.Seed = None,
    snr: Annotated[float | None, Option(help="Add noise at this ratio, in dB.")] = None,
    changes: options.Changes = None,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Write scenes and their truth to an archive. The same command again finishes or extends it."""
    from hsiforge import write_archive

    loaded = options.load_recipe(recipe, size, seed, changes, **{"sensor.snr": snr})
    started = time.perf_counter()
    archive = write_archive(loaded, output, count, device=device, overwrite=overwrite)
    shape = "×".join(map(str, (*loaded.size, loaded.bands)))
    scenes = f"{len(archive)} scene{'s' * (len(archive) != 1)}"
    print(f"{output} holds {scenes} of {shape} ({time.perf_counter() - started:.1f} s)")
