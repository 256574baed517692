"""The options of the commands that use Hapke's model."""

import dataclasses
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hsiforge_cli import options

if TYPE_CHECKING:
    from hsiforge import Geometry
    from hsiforge.io import SceneFile
    from hsiforge.io.lazy import Image
    from hsiforge.io.observation import Observation, Scattering
    from hsiforge_cli.reading import Reading

Cube = Annotated[Path, Argument(help="A real scene of reflectance or I/F.")]
ImageOutput = Annotated[Path, Option("--output", "-o", help="A .npy, .tif or .img (ENVI) file.")]
Angles = tuple[float, float, float]
AngleBands = Annotated[
    tuple[int, int, int] | None, Option(help="The bands of the angle maps, from 0.")
]
Third = Annotated[str | None, Option(help="What the third is: azimuth or phase.")]
RadianceFactor = Annotated[
    bool, Option("--radiance-factor", help="The values are I/F, if their file does not say so.")
]

_Angle = Annotated[float | None, Option(help="In degrees, for every pixel.")]
_Ray = tuple[float, float] | None
_CHOICES = "give either --incidence (with --emergence and --azimuth), --angles or --elevation"


@dataclasses.dataclass(frozen=True)
class Model:
    photometry: Annotated[
        Path | None,
        Option(help="A table or a map of parameters. The options below go before its values."),
    ] = None
    phase_function: Annotated[
        str | None, Option(help="double-hg, the default; double-hg-2012; hg; or legendre.")
    ] = None
    b: Annotated[float | None, Option(help="Narrowness of the phase function's lobes.")] = None
    c: Annotated[float | None, Option(help="Weight of the backward lobe; 0.5 is even.")] = None
    h: Annotated[float | None, Option(help="Width of the opposition effect.")] = None
    b0: Annotated[float | None, Option(help="Height of the opposition effect.")] = None
    roughness: Annotated[float | None, Option(help="Mean slope, in degrees.")] = None
    porosity: Annotated[float | None, Option(help="Hapke's factor K, 1 or more.")] = None
    bc0: Annotated[float | None, Option(help="Height of coherent backscatter.")] = None
    hc: Annotated[float | None, Option(help="Width of coherent backscatter.")] = None
    h_function: Annotated[
        str | None, Option(help="1981, 1993 or 2002; the first, or for double-hg-2012 the last.")
    ] = None

    def opened(self, stack: ExitStack) -> "Scattering":
        from hsiforge.io.observation import Scattering
        from hsiforge.io.photometry import open_parameters

        given = {name: value for name, value in vars(self).items() if value is not None}
        path, h_function = given.pop("photometry", None), given.pop("h_function", None)
        file = path and open_parameters(path, stack, self.phase_function)
        return Scattering(given, file, h_function)


@dataclasses.dataclass(frozen=True)
class Viewing:
    incidence: _Angle = None
    emergence: _Angle = None
    azimuth: _Angle = None
    angles: Annotated[
        Path | None,
        Option(help="A file of angle maps, in place of those. An exported scene has its own."),
    ] = None
    angle_bands: AngleBands = None
    third: Third = None
    elevation: Annotated[
        Path | None, Option(help="An elevation model on the cube's pixels, in place of those.")
    ] = None
    sun: Annotated[
        _Ray, Option(help="For that: zenith angle, and azimuth clockwise from the image's top.")
    ] = None
    view: Annotated[_Ray, Option(help="Likewise; by default from straight above.")] = None
    spacing: Annotated[
        float | None, Option(help="Between its pixels, in the unit of its heights, if not stated.")
    ] = None
    radiance_factor: RadianceFactor = False

    def __post_init__(self) -> None:
        numbers = self.incidence, self.emergence, self.azimuth
        ways = [self.incidence, self.angles, self.elevation]
        if ways.count(None) < 2 or (self.incidence is None and numbers.count(None) < 3):
            raise ValueError(_CHOICES)
        if (self.elevation is None) != (self.sun is None) or (
            self.elevation is None and (self.view or self.spacing)
        ):
            raise ValueError(
                "--elevation and --sun go together, and --view and --spacing with them"
            )

    def constant(self) -> "Geometry | None":
        if self.incidence is None:
            return None
        return geometry_of((self.incidence, self.emergence or 0, self.azimuth or 0), "--")

    def observed(self, file: "SceneFile", stack: ExitStack) -> tuple["Observation", list[Path]]:
        """The cube with its geometry, and all the files that they are read from."""
        from hsiforge.io import terrain
        from hsiforge.io.observation import Observation

        angles: Geometry | Image | None = self.constant()
        inputs: tuple[Path, ...] = ()
        if self.angles is not None:
            angles, inputs = terrain.open_angles(self.angles, stack, self.angle_bands, self.third)
        elif self.elevation is not None and self.sun is not None:
            angles = terrain.angles_on(self.elevation, self.spacing, self.sun, self.view or (0, 0))
        elif angles is None and (angles := terrain.angles_in(file.truth.maps)) is None:
            raise ValueError(_CHOICES)
        named = (each for each in options.with_headers(self.angles, self.elevation) if each)
        return Observation.of(file, angles, self.radiance_factor), [*inputs, *file.inputs, *named]


def geometry_of(angles: Angles, prefix: str) -> "Geometry":
    from hsiforge import Geometry
    from hsiforge.core import checks

    return Geometry(
        checks.number(f"{prefix}incidence", angles[0], 0, 89.99),
        checks.number(f"{prefix}emergence", angles[1], 0, 89.99),
        checks.number(f"{prefix}azimuth", angles[2], -720, 720),
    )


def files_of(scattering: "Scattering") -> list[Any]:
    return [] if scattering.file is None else options.with_headers(*scattering.file.files)


def prepared(
    cube: Path,
    output: Path,
    overwrite: bool,
    given: tuple["Reading", Viewing, Model],
    stack: ExitStack,
) -> tuple["Observation", "Scattering"]:
    """What a command needs that turns one cube into another."""
    from hsiforge.io.image_writer import image_files

    (reading, viewing, model), outputs = given, image_files(output)
    options.refuse_existing(outputs, overwrite, options.with_headers(cube, viewing.angles))
    scattering = model.opened(stack)
    seen, inputs = viewing.observed(stack.enter_context(reading.opened(cube)), stack)
    options.refuse_existing(outputs, overwrite, [*inputs, *files_of(scattering)])
    return seen, scattering
