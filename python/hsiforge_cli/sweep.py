from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hsiforge_cli import methods, options


def sweep(
    recipes: Annotated[
        list[str], Argument(help="Presets, TOML recipes, generator files or archives.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", help="A folder for the runs, tables and report.")
    ] = Path("study"),
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B,...", help="A setting and its values, such as sensor.snr=20,30."),
    ] = None,
    method: methods.Methods = None,
    count: Annotated[int, Option(help="How many scenes under each condition.")] = 10,
    seeds: methods.Seeds = 1,
    size: options.Size = None,
    seed: options.RecipeSeed = None,
    changes: options.Changes = None,
    library: methods.Library = None,
    start: methods.Start = "vca",
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    device: options.Device = "cpu",
    imports: options.Imports = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace another sweep, and run your own methods again.")
    ] = False,
) -> None:
    """Score methods over a grid of settings. The same command again finishes or extends it."""
    from hsiforge.studies import scores, sweeping

    options.import_modules(imports)
    fixed = {"size": options.parse_size(size), "seed": seed}
    grid: dict[str, list[Any]] = {key: [value] for key, value in fixed.items() if value is not None}
    for option, pairs in ("--set", changes), ("--vary", vary):
        for pair in pairs or ():
            ((key, text),) = options.parse_pairs(option, [pair]).items()
            if key in grid:
                raise ValueError(f"{key} is given twice; list all its values in one --vary")
            texts = methods.split(text) if option == "--vary" else [text]
            grid[key] = [options.toml_value(each) for each in texts]
    result = sweeping.sweep(
        recipes,
        grid,
        methods.named(method),
        count,
        seeds,
        output=output,
        library=library,
        start=start,
        device=device,
        scheduler=scheduler,
        overwrite=overwrite,
    )
    comparison = result.comparison()
    shown = [score for score in scores.MAIN[:4] if score in comparison.scores] + ["seconds"]
    columns = ([cell.text() for cell in comparison.overall(score)] for score in shown)
    options.print_table(["method", *shown], zip(comparison.methods, *columns, strict=True))
    print(f"wrote {len(result.runs)} runs to {output}: {', '.join(sweeping.FILES)}")
    methods.report_failures(result)
