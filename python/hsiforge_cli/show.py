from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hsiforge_cli import options


def show(
    source: Annotated[str, Argument(help="An archive, a real scene, or what generate takes.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="NAME-SCENE.png by default.")
    ] = None,
    scene: Annotated[int, Option(help="Which scene of an archive or a recipe.")] = 0,
    truth: options.Truth = None,
    size: options.Size = None,
    seed: options.Seed = None,
    changes: options.Changes = None,
    order: options.Order = None,
    divisor: options.Divisor = None,
    variable: options.Variables = None,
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
    options.refuse_existing([output], overwrite, [path, truth])
    if is_real:
        shown = options.read_real(path, truth, size, order, divisor, variables=variable)
    elif is_recipe:
        shown = options.load_recipe(source, size, seed, changes).scene(scene)
    else:
        shown = hf.open_archive(source)[scene]
    title = path.name if is_real else f"{path.name}, scene {scene}"
    with storage.replacing(output) as partial:
        plot.scene_figure(shown, title).savefig(partial, format=output.suffix[1:] or "png")
    print(f"wrote {output}")
