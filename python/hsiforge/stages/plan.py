"""What a recipe's scenes will be like, as its stages settle it one after another."""

import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import ArrayLike
from hsiforge.core.fields import IMAGE, PIXEL_ENDMEMBERS, STANDARD, Field, is_row_axis
from hsiforge.core.scene import Scene
from hsiforge.stages.sources import Arrays, Sources
from hsiforge.stages.stage import Stage, is_built_in

USUAL_SIZE = 256
ROW_MULTIPLE = 4  # where a strip may begin: four pixels share a draw of noise
# The per-pixel endmembers as a value, where they are more than the endmembers times the scale.
VARIABILITY = Field("_variability", STANDARD[PIXEL_ENDMEMBERS].axes)
LIT = Field("lit", IMAGE, dtype="bool", on_request=True)
_COMMON = STANDARD | {each.name: each for each in (VARIABILITY, LIT)}
# Archives and exports have their own use for these.
_RESERVED = {
    "finished",
    "sources",
    "scene",
    "material",
    "band",
    "wavelength",
    "byte",
    "x",
    "y",
    "file",
    "allow_pickle",
}
_RESERVED |= {*dir(Scene), *Scene.__annotations__} - STANDARD.keys()


@dataclass
class Step:
    """A stage in its place."""

    stage: Stage
    ranges: Mapping[str, tuple[float, float]]  # by the setting's dotted name in its table
    reads: set[str] = field(default_factory=set)
    writes: dict[str, Field] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)  # of the axes, once it has run
    peeks: set[str] = field(default_factory=set)  # read only if they are made anyway


class Plan:
    """What a recipe's scenes will be like. A stage's `setup` reads it, and sets what that stage
    changes."""

    def __init__(
        self, steps: Sequence[Step], size: tuple[int, int] | None, sources: Sources
    ) -> None:
        self.names: tuple[str, ...] = ()
        """The name of each material."""
        self.wavelengths: Tensor | None = None
        """[B] in nanometres, if they are known."""
        self.bands = 0
        """B, the number of bands so far."""
        self.quantity = "reflectance"
        """What the spectra are."""
        self.pool: tuple[str, ...] | None = None
        """The names of the spectra that each scene draws its materials from, if it does."""
        self.fields: dict[str, Field] = {}
        """Those that the stages so far write."""
        self.on_sensor_bands = False
        self.row_multiple, self.most_bands = ROW_MULTIPLE, 0
        self._steps, self._size, self._sources = list(steps), size, sources
        self._axes: dict[str, int] = {}
        self._step = steps[0]

    @property
    def size(self) -> tuple[int, int]:
        """A scene's rows and columns."""
        return self._size or (USUAL_SIZE, USUAL_SIZE)

    @property
    def materials(self) -> int:
        """R, the number of materials."""
        return len(self.names)

    def suggest_size(self, size: Sequence[int]) -> None:
        """Sets the scenes' size, if the recipe gives none."""
        self._size = self._size or checks.size(tuple(size))

    def set_spectra(self, wavelengths: ArrayLike | None, bands: int | None = None) -> None:
        """The bands from here on: their centres in nanometres, or else their number."""
        if wavelengths is None:
            self.wavelengths, self.bands = None, checks.integer("bands", bands, 1)
        else:
            self.wavelengths = torch.as_tensor(wavelengths).detach().cpu().clone()
            self.bands = len(self.wavelengths)

    def add_axis(self, name: str, length: int) -> None:
        """States the length of an axis of the stage's own. One that ends in "_y" is the rows of a
        coarser image."""
        self._axes[name] = length
        if is_row_axis(name):
            self.row_multiple = math.lcm(self.row_multiple, self.size[0] // length * ROW_MULTIPLE)

    def source(self, part: str, read: Callable[[], Arrays], depends: object = None) -> Arrays:
        """The NumPy arrays that `read` gives by name. Archives keep them, and it is then not called.

        `depends` holds the settings that decide them; by default all of the stage's.
        """
        own = self._step.stage.model_dump() if depends is None else depends
        return self._sources.get(part, read, own)

    def stage[Kind: Stage](self, kind: type[Kind]) -> Kind | None:
        """The recipe's stage of that class, if it has one."""
        return next((s.stage for s in self._steps if isinstance(s.stage, kind)), None)

    def writer(self, name: str) -> Stage | None:
        """The last of the earlier stages that writes that field."""
        earlier = itertools.takewhile(lambda step: step is not self._step, self._steps)
        return next((s.stage for s in reversed(list(earlier)) if name in s.writes), None)

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        """The ends of the stage's ranges, by dotted name: "b", "b.2" or "laboratory.incidence"."""
        return self._step.ranges

    def ends(self, setting: str) -> tuple[float, float]:
        """The least and most that one of the stage's settings can be; "name.0" is a list's first."""
        name, _, item = setting.partition(".")
        value = getattr(self._step.stage, name)
        return self._step.ranges.get(setting) or (value[int(item)] if item else value,) * 2

    def read(self, *names: str) -> None:
        """The stage reads these fields too, if an earlier one writes them."""
        self._step.reads.update(name for name in names if name in self.fields)

    def read_pixel_endmembers(self) -> None:
        self.read(VARIABILITY.name, "endmembers", "scale")

    def write(self, *fields: str | Field) -> None:
        """The stage writes these fields too."""
        for each in fields:
            declared = self._declared(each)
            if declared.name == PIXEL_ENDMEMBERS and not is_built_in(type(self._step.stage)):
                declared = VARIABILITY  # so that the mixing uses them
            self._step.writes[declared.name] = declared

    def change(self, *names: str) -> None:
        """The stage reads and writes these fields too, if an earlier one writes them."""
        self.read(*names)
        self.write(*(name for name in names if name in self.fields))

    def settle(self) -> list[Step]:
        """Sets the stages up, and checks that they fit together."""
        # The endmembers come first, since they say how many materials the abundances have.
        first = next(step for step in self._steps if step.stage.table == "endmembers")
        self._set_up(first)
        checks.integer("the number of materials", self.materials, 1, checks.MAX_MATERIALS)
        if not self.bands:
            raise ValueError(f"the setup of {first.stage.label()} must call plan.set_spectra")
        for step in self._steps:
            if step is not first:
                self._set_up(step)
            self._step, reads = step, set(step.stage.reads) - {PIXEL_ENDMEMBERS}
            if PIXEL_ENDMEMBERS in step.stage.reads:
                self.read_pixel_endmembers()
                reads.add("endmembers")
            self._check_keeps_truth(step)
            for name in reads:
                if name not in self.fields:
                    raise ValueError(
                        f"{step.stage.label()} reads {name}, which no stage before it writes"
                    )
            step.reads.update(reads)
            self.fields |= step.writes
            self.most_bands = max(self.most_bands, self.bands)
            step.sizes = {"material": self.materials, "band": self.bands} | self._axes
        for step in self._steps:
            step.sizes |= dict(zip("yx", self.size, strict=True))
        self._check_ends_alike()
        return self._steps

    def _set_up(self, step: Step) -> None:
        self._step = step
        self.write(*step.stage.writes)
        step.stage.setup(self)

    def _declared(self, given: str | Field) -> Field:
        name, label = given if isinstance(given, str) else given.name, self._step.stage.label()
        known = self.fields.get(name) or _COMMON.get(name)
        if isinstance(given, str):
            if known is None:
                raise ValueError(f"{label} writes {name}, which is new: declare it as a Field")
            return known
        if name in _RESERVED or (known is not None and known != given):
            raise ValueError(f"{label} cannot call a field {name!r}: that name is taken")
        return given

    def _check_keeps_truth(self, step: Step) -> None:
        if (
            "cube" in self.fields
            or VARIABILITY.name in step.writes
            or VARIABILITY.name not in self.fields
        ):
            return
        for name in step.writes.keys() & {"endmembers", "scale"}:
            raise ValueError(
                f"{step.stage.label()} changes {name}, but these endmembers vary from pixel to pixel and "
                "are mixed as such, so it must change pixel_endmembers too"
            )

    def _check_ends_alike(self) -> None:
        last = {name: step for step in self._steps for name in step.writes}
        for name in {"cube", "abundances", "endmembers"} - last.keys():
            raise ValueError(f"no stage of the recipe writes {name}")
        for name, step in last.items():
            for axis in _stale(self.fields[name].axes, step.sizes, self._steps[-1].sizes):
                if not name.startswith("_") or name == VARIABILITY.name:
                    raise ValueError(
                        f"a stage after {step.stage.label()} changes the length of the {axis} axis, "
                        f"so it must rewrite {PIXEL_ENDMEMBERS if name == VARIABILITY.name else name} too"
                    )


def _stale(axes: Collection[str], then: Mapping[str, int], now: Mapping[str, int]) -> list[str]:
    return [axis for axis in axes if axis in then and then[axis] != now[axis]]


def check_crop(what: str, whole: Sequence[int], size: tuple[int, int]) -> None:
    if size[0] > whole[0] or size[1] > whole[1]:
        raise ValueError(f"size is {size[0]}×{size[1]} but {what} is only {whole[0]}×{whole[1]}")
