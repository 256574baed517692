"""The options that name unmixing methods."""

import re
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from hsiforge.studies import Evaluation

_FILE = Path(__file__).parents[1] / "hsiforge/data/methods.toml"
_ROLES = {
    "extractors": "Find endmembers",
    "blind": "Find endmembers and abundances",
    "gatherers": "Find a library",
    "solvers": "Take endmembers: after +, or alone the known ones",
    "searchers": "Take a library: after +, or alone the given one",
}


def _listed() -> str:
    table = tomllib.loads(_FILE.read_text(encoding="utf-8"))
    kinds = (
        "\n".join(["\b", f"{role}:", *(f"  {n:10} {what}" for n, what in table[kind].items())])
        for kind, role in _ROLES.items()
    )
    return "\n\n".join(
        [
            *kinds,
            "Join two as in vca+elmm, and give settings as in 'sisal(hinge=0.01)+elmm(tightness=1)'. "
            "Your own is module:function or file.py:function.",
        ]
    )


TABLE = _listed()
Methods = Annotated[
    list[str] | None,
    Option(
        "--method",
        "-m",
        help="From the list below; by default all that find endmembers. Repeat it, or put commas "
        "between.",
    ),
]
Seeds = Annotated[int, Option(help="How many times each method runs on each scene.")]
Library = Annotated[
    str | None,
    Option(
        metavar="FILE|usgs",
        help="Spectra for the methods that take a library; by default bundles from each scene.",
    ),
]
Start = Annotated[
    str,
    Option(metavar="METHOD", help="What makes the endmembers that your functions get as `start`."),
]


def split(text: str) -> list[str]:
    """At the commas that are outside brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r"""(?<!\w)(?:"[^"]*"|'[^']*')|.""", text, re.DOTALL):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def named(given: list[str] | None) -> list[str]:
    from hsiforge.studies.methods import EXTRACTORS

    return [name for text in given or EXTRACTORS for name in split(text)]


def report_failures(result: "Evaluation") -> None:
    failures = [run for run in result.runs if run.status == "failed"]
    if failures and len(failures) == len(result.runs):
        raise ValueError(f"every run failed, the first with {failures[0].error}")
    if failures:
        print(
            f"{len(failures)} runs failed, the first {failures[0].method} with {failures[0].error}"
        )
