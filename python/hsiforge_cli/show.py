import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hsiforge_cli import options
from hsiforge_cli.reading import Reading, reads

_DRAWN_VALUES = 1 << 26


@reads
def show(
    reading: Reading,
    source: Annotated[str, Argument(help="An archive, a real scene, or what generate takes.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="NAME-SCENE.png by default.")
    ] = None,
    scene: Annotated[int, Option(help="Which scene of an archive or a recipe.")] = 0,
    seed: options.RecipeSeed = None,
    changes: options.Changes = None,
    imports: options.Imports = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw a scene's colours, abundance maps and spectra."""
    import hsiforge as hf
    from hsiforge import plot
    from hsiforge.core import storage
    from hsiforge.recipe import preset_names

    options.import_modules(imports)
    path = Path(source)
    is_recipe = (
        source.lower() in preset_names()
        or path.suffix.lower() in (".toml", ".safetensors")
        or not (path.exists() or options.is_archive(source))
    )
    if not is_recipe and (seed is not None or changes):
        raise ValueError(f"--seed and --set change a recipe, and {source} is not one")
    is_real = not is_recipe and path.is_file()
    output = output or Path(f"{path.stem}.png" if is_real else f"{path.stem}-{scene}.png")
    options.refuse_existing([output], overwrite, [path, reading.truth])
    title = path.name if is_real else f"{path.name}, scene {scene}"
    if is_real:
        with reading.opened(path) as file:
            shown = file.read(window := file.thinned(_DRAWN_VALUES))
        title += f", one in {window[0].step} rows and columns" * (window[0].step > 1)
    elif is_recipe:
        made = options.load_recipe(source, reading.size, seed, changes).scene(scene)
        shown = dataclasses.replace(reading, size=None).scene(made)
    else:
        shown = reading.scene(hf.open_archive(source)[scene])
    with storage.replacing(output) as partial:
        plot.scene_figure(shown, title).savefig(partial, format=output.suffix[1:] or "png")
    print(f"wrote {output}")
