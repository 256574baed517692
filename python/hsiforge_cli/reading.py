"""The options of every command that reads real scenes or libraries."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hsiforge_cli import options

if TYPE_CHECKING:
    from hsiforge import Scene
    from hsiforge.io import SceneFile
    from hsiforge.library import Library

_QUANTITIES = "reflectance, I/F, albedo, Rrs, radiance or counts"


@dataclasses.dataclass(frozen=True)
class Reading:
    truth: Annotated[
        Path | None,
        Option(help="The file with the abundances or a class map, if not the cube's own."),
    ] = None
    window: Annotated[
        str | None, Option(metavar="ROWS,COLUMNS", help="Only this part, like 0:100,50:150.")
    ] = None
    wavelength_range: Annotated[
        str | None, Option(metavar="FROM:TO", help="Only the bands between those, in nm.")
    ] = None
    drop_bands: Annotated[
        str | None,
        Option(metavar="LIST", help="Bands from 0 or wavelengths, like 0-3,1340-1450nm."),
    ] = None
    nodata: Annotated[float | None, Option(help="A stored value that stands for no data.")] = None
    divisor: Annotated[float | None, Option(help="What turns values into reflectance.")] = None
    quantity: Annotated[str | None, Option(help=f"What the values are: {_QUANTITIES}.")] = None
    wavelengths: Annotated[Path | None, Option(help="An ENVI header, or a list as text.")] = None
    size: options.Size = None
    order: Annotated[str | None, Option(help="row or column: how flat pixels are listed.")] = None
    variable: Annotated[
        list[str] | None,
        Option(
            metavar="PART=NAME",
            help="The variable that is the cube, abundances, endmembers or a library's spectra.",
        ),
    ] = None

    def opened(
        self, source: "str | Path | Scene", **more: Any
    ) -> AbstractContextManager["SceneFile"]:
        from hsiforge.io import open_scene

        given = {field.name: getattr(self, field.name) for field in dataclasses.fields(Reading)}
        variables = options.parse_pairs("--variable", given.pop("variable"))
        variables.pop("spectra", None)
        given |= {"size": options.parse_size(self.size), "variables": variables}
        return open_scene(source, **given | more)

    def scene(self, source: "str | Path | Scene", **more: Any) -> "Scene":
        """A scene that was made or stored stays as it is, unless an option says otherwise."""
        if not isinstance(source, str | Path) and not self.is_given:
            return source
        with self.opened(source, **more) as file:
            return file.read()

    @property
    def is_given(self) -> bool:
        return any(
            getattr(self, field.name) not in (None, []) for field in dataclasses.fields(Reading)
        )


@dataclasses.dataclass(frozen=True)
class ReadingWithLibrary(Reading):
    library_divisor: Annotated[float | None, Option(help="--divisor, for the known spectra.")] = (
        None
    )
    library_wavelengths: Annotated[Path | None, Option(help="--wavelengths, for those.")] = None
    library_quantity: Annotated[str | None, Option(help="--quantity, for those.")] = None
    library_classes: Annotated[
        str | None, Option(metavar="HEADING", help="The labels that are their classes.")
    ] = None

    def dictionary(self, given: str | None) -> "Library | str | None":
        """A library, or "usgs" for the bundled one."""
        return given if given is None or given.lower() == "usgs" else self.library(given)

    def library(self, path: str | Path) -> "Library":
        from hsiforge.io import read_library

        variables = options.parse_pairs("--variable", self.variable)
        return read_library(
            path,
            divisor=self.library_divisor,
            wavelengths=self.library_wavelengths,
            classes=self.library_classes,
            quantity=self.library_quantity,
            variables={key: name for key, name in variables.items() if key == "spectra"},
        )


def reads(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the fields of its `reading`, and of its other dataclasses, as options."""
    own = dict(inspect.signature(command).parameters)
    kinds = {
        name: own.pop(name).annotation
        for name in list(own)
        if dataclasses.is_dataclass(own[name].annotation)
    }
    shared = {name: inspect.signature(kind).parameters for name, kind in kinds.items()}

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {
            name: kinds[name](**{key: arguments.pop(key) for key in keys})
            for name, keys in shared.items()
        }
        command(**given, **arguments)

    every = [
        each.replace(kind=each.KEYWORD_ONLY)
        for group in (own, *shared.values())
        for each in group.values()
    ]
    run.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in every}
    return run
