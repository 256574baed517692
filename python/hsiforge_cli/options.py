"""Options that several commands share, and how their text is read."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from hsiforge import Recipe

Size = Annotated[str | None, Option(metavar="N|HxW", help="Height and width in pixels.")]
Seed = Annotated[int, Option(help="Seed of all random draws.")]
RecipeSeed = Annotated[
    int | None, Option(help="Seed of all random draws; 0 unless the recipe has one.")
]
Device = Annotated[str, Option(help="cpu, cuda or cuda:N.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
PixelEndmembers = Annotated[
    bool, Option("--pixel-endmembers", help="Store each pixel's own endmembers too.")
]
Fields = Annotated[
    list[str] | None,
    Option(
        metavar="NAME", help="Store a field that is made on request too, such as clean or labels."
    ),
]
Imports = Annotated[
    list[str] | None,
    Option("--import", metavar="MODULE", help="A module or .py file with stages of your own."),
]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a recipe's setting, such as sensor.snr=30."),
]


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (sides := re.fullmatch(r"\s*(\d+)\s*(?:[x×,]\s*(\d+)\s*)?", text.lower())):
        raise ValueError(f"--size must be like 256 or 256x128, not {text!r}")
    return int(sides[1]), int(sides[2] or sides[1])


def parse_pairs(option: str, pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise ValueError(f"{option} must be KEY=VALUE, not {pair!r}")
    return {
        key.strip(): value.strip()
        for key, _, value in (pair.partition("=") for pair in pairs or ())
    }


def parse_fields(given: list[str] | None) -> list[str] | None:
    return [name.strip() for each in given for name in each.split(",")] if given else None


def import_modules(names: list[str] | None) -> None:
    from hsiforge.core.modules import imported

    for name in names or ():
        imported(name)


def load_recipe(
    source: str, size: str | None, seed: int | None, changes: list[str] | None, **more: Any
) -> "Recipe":
    """`more` holds further settings by dotted name; None leaves one as it is."""
    from hsiforge import Recipe
    from hsiforge.recipe.settings import nested

    given = {"size": parse_size(size), "seed": seed, **more}
    settings = {key: toml_value(text) for key, text in parse_pairs("--set", changes).items()}
    settings |= {name: value for name, value in given.items() if value is not None}
    return Recipe.load(source, **nested(settings))


def is_archive(source: str) -> bool:
    from hsiforge.core.storage import is_folder_or_url

    return is_folder_or_url(source)


def with_headers(*inputs: str | Path | None) -> list[Path | None]:
    """An ENVI cube's two files are both inputs, whichever of them was named."""
    named = [Path(each) for each in inputs if each and Path(each).name]
    return [
        *named,
        *(path.with_suffix(".img" if path.suffix.lower() == ".hdr" else ".hdr") for path in named),
    ]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [
        [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")


def report_files(name: Path, *suffixes: str) -> list[Path]:
    """The files of that name, whether or not it was given with one of their suffixes."""
    stem = name.with_suffix("") if name.suffix.lower() in suffixes else name
    return [Path(f"{stem}{suffix}") for suffix in suffixes]


def refuse_existing(outputs: list[Path], overwrite: bool, inputs: Sequence[Path | None]) -> None:
    for output in outputs:
        if output.is_dir():
            raise IsADirectoryError(f"{output} is a folder; name a file")
        if output.exists() and any(
            given and given.exists() and output.samefile(given) for given in inputs
        ):
            raise FileExistsError(f"{output} is an input too; name another output")
        if output.exists() and not overwrite:
            raise FileExistsError(f"{output} exists; name another output, or give --overwrite")


def toml_value(text: str) -> Any:
    """Text needs no quotes, and an empty value restores the default."""
    try:
        return tomllib.loads(f"value = {text}")["value"] if text else None
    except tomllib.TOMLDecodeError:
        return text
