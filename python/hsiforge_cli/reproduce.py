import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hsiforge_cli import options
from hsiforge_cli.reading import Reading, reads

if TYPE_CHECKING:
    from hsiforge import Scene


@reads
def reproduce(
    reading: Reading,
    paper: Annotated[str, Argument(help="palsson or marrero.")],
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="Writes NAME.html and NAME.csv; the paper's name by default."
        ),
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="A small form that takes a minute or two.")
    ] = False,
    runs: Annotated[int | None, Option(help="How many of each unmixing; 10 by default.")] = None,
    scene: Annotated[Path | None, Option(help="For palsson: the real scene.")] = None,
    preset: Annotated[str, Option(help="For palsson: the generator, paper or default.")] = "paper",
    patch_size: Annotated[
        int | None, Option(help="For palsson: CNNAEU's; 40 as published.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Run a paper's experiments, and set its claims beside what they give."""
    if (paper := paper.lower()) not in ("palsson", "marrero"):
        raise ValueError(f"the paper must be palsson or marrero, not {paper!r}")
    if paper == "marrero" and (scene or reading.is_given):
        raise ValueError("marrero makes its own images, so it takes no --scene or --truth")
    page, table = options.report_files(output or Path(paper), ".html", ".csv")
    options.refuse_existing([page, table], overwrite, [scene, reading.truth])

    from hsiforge.core import checks, storage
    from hsiforge.io.tables import write_csv
    from hsiforge.studies import marrero, palsson

    storage.check_writable(page)
    runs = None if runs is None else checks.integer("--runs", runs, 1, 10_000)
    trials: list[Any]
    if paper == "marrero":
        report, trials = marrero.reproduce(runs or (2 if quick else 10), 64 if quick else 128)
    else:
        effort = palsson.QUICK if quick else palsson.Effort()
        effort = dataclasses.replace(
            effort,
            runs=runs or effort.runs,
            cnnaeu_patch_size=patch_size or effort.cnnaeu_patch_size,
        )
        report, trials = palsson.reproduce(*_real_scene(scene, reading), preset, effort)
    report.save(page)
    write_csv(table, trials[0]._fields, trials)
    print(*report.findings, f"wrote {page} and {table}", sep="\n")


def _real_scene(path: Path | None, reading: Reading) -> tuple["Scene", str]:
    from hsiforge import Recipe

    if path is None and (data := os.environ.get("HSIFORGE_DATA")):
        path = next(Path(data).glob("scenes/jasper/palsson/Jasper.mat"), None)
    if path is not None:
        return reading.scene(path), path.name
    described = "a render of the jasper preset, standing in for a real scene"
    print(f"note: using {described}; give one with --scene")
    return Recipe.load("jasper", size=100, abundances={"iterations": 60}).scene(0), described
