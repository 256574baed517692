"""A recipe, which makes scene i as a pure function of its settings, its seed and i."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks, storage
from hsiforge.core.scene import Scene, concatenate
from hsiforge.recipe import ranges
from hsiforge.recipe.mixing import Hapke, Linear
from hsiforge.recipe.pipeline import ROW_MULTIPLE, Inputs, Pipeline
from hsiforge.recipe.ranges import Range
from hsiforge.recipe.settings import Settings, overridden, plain, read
from hsiforge.recipe.stage import Job, Sources, check_crop
from hsiforge.sensor.bands import responses

USUAL_SIZE = 256
MAX_STORED_VALUES = 2**36  # in the cube of a scene that is made in strips, 256 GiB


class Recipe:
    """One choice for each stage. docs/recipes.md lists the settings.

    Its files are read when it is made, and never again.
    """

    @runtime.isolated
    def __init__(self, settings: Mapping[str, Any], sources: Sources | None = None) -> None:
        self._given = plain(settings)
        self.sources = sources or Sources()
        self._base, self._ranges = _checked(self._given)
        base = self._base
        self.seed = base.seed
        materials = base.endmembers.read(self.sources, base.sensor)
        self.names = materials.names
        self.pool = materials.pool
        """The names of the spectra that each scene draws its materials from, if it does."""

        maps = base.abundances.read(self.sources)
        usual = USUAL_SIZE if maps is None else maps.shape[:2]
        self.size = checks.size(usual if base.size is None else base.size)
        if maps is not None:
            check_crop("the abundance map", maps.shape, self.size)
            if maps.shape[-1] != len(self.names):
                raise ValueError(
                    f"the abundances have {maps.shape[-1]} materials but the endmembers {len(self.names)}"
                )

        self.wavelengths, self.bands, resampling = materials.wavelengths, materials.bands, None
        if (centres := base.sensor.centres) and not materials.on_sensor_bands:
            if self.wavelengths is None:
                raise ValueError("sensor.bands needs a generator that knows its wavelengths")
            resampling = torch.from_numpy(
                responses(self.wavelengths, centres, base.sensor.widths)
            ).float()
            self.wavelengths, self.bands = torch.tensor(centres, dtype=torch.float64), len(centres)
        self.values = self.size[0] * self.size[1] * max(self.bands, materials.bands)
        """In one scene's cube, before or after the sensor's bands, whichever is more."""
        if (
            self.values > MAX_STORED_VALUES
            or math.prod(self.size) * len(self.names) > checks.MAX_VALUES // 2
        ):
            raise ValueError(
                f"a scene of {self.size[0]}×{self.size[1]}×{self.bands} is over the limit of 2^36 "
                "values in its cube or 2^31 in its abundances"
            )
        if isinstance(base.mixing, Hapke):
            base.mixing.photometry(len(self.names))
        terrain = base.geometry.read(self.sources, self.size)
        self._inputs = Inputs(materials, maps, terrain, resampling, self.wavelengths)

    @classmethod
    def load(cls, source: storage.PathLike, **overrides: Any) -> "Recipe":
        """A preset by name, a TOML file or a generator file, with overrides such as `size=64` or
        `sensor={"snr": 30}`."""
        try:
            return cls(overridden(read(source), overrides))
        except ValueError as error:
            raise ValueError(
                str(error) if str(source) in str(error) else f"{source}: {error}"
            ) from None

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, defaults included, as `Recipe(settings)` takes them."""
        whole = self._base.model_dump(exclude_none=True) | {"size": list(self.size)}
        if not isinstance(self._base.mixing, Hapke):
            del whole["geometry"]
        for name, (low, high) in self._ranges.items():
            holder, key = _place(whole, name)
            holder[key] = {"min": low, "max": high}
        return whole

    def scene(self, index: int, device: str | torch.device = "cpu") -> Scene:
        return self.named(self.scenes([index], device).pick(0))

    @runtime.isolated
    def scenes(self, indices: Iterable[int] | Tensor, device: str | torch.device = "cpu") -> Scene:
        """Those scenes as one batch, each the same as alone."""
        if self.values > checks.MAX_VALUES:
            raise ValueError(
                f"a scene of {self.size[0]}×{self.size[1]}×{self.bands} is over the limit of 2^32 "
                "values in memory; write it to an archive, or take it in strips"
            )
        pipelines, drawn = self._pipelines(indices, device)
        return concatenate([pipeline.whole() for pipeline in pipelines]).replace(drawn=drawn)

    @runtime.isolated
    def strips(
        self, index: int, height: int, device: str | torch.device = "cpu"
    ) -> list[Callable[[], Scene]]:
        """A function for each strip of `height` rows of a scene, which makes it as a batch of one.

        They give the same values as `scenes([index])`, in any order and from any thread.
        """
        if checks.integer("height", height, 1) % ROW_MULTIPLE:
            raise ValueError(f"height must be a multiple of {ROW_MULTIPLE}, not {height}")
        (pipeline,), drawn = self._pipelines([index], device)
        return [partial(_with_drawn, make, drawn) for make in pipeline.strips(height)]

    def named(self, scene: Scene) -> Scene:
        """One scene, under the names of the spectra that it drew."""
        if self.pool is None or scene.library_rows is None:
            return scene
        return scene.replace(names=tuple(self.pool[row] for row in scene.library_rows.tolist()))

    def __repr__(self) -> str:
        return f"Recipe({self.settings})"

    def _pipelines(
        self, indices: Iterable[int] | Tensor, device: str | torch.device
    ) -> tuple[Iterator[Pipeline], dict[str, Tensor]]:
        """One for all scenes, or one for each if they have their own settings; and those settings."""
        indices = indices.tolist() if isinstance(indices, Tensor) else indices
        numbers = [checks.integer("a scene's index", i, 0, checks.MAX_SCENE_INDEX) for i in indices]
        if not numbers:
            raise ValueError("indices must name at least one scene")
        on_host = torch.tensor(numbers)
        scenes = on_host.to(runtime.usable_device(device))
        drawn = {name: each.drawn(name, on_host, self.seed) for name, each in self._ranges.items()}
        job = Job(scenes, self.seed, self.size, snr=drawn.get("sensor.snr"))
        return self._divided(job, drawn), {
            name: values.to(job.device) for name, values in drawn.items()
        }

    def _divided(self, job: Job, drawn: dict[str, Tensor]) -> Iterator[Pipeline]:
        # Judged on the recipe and not on a scene's draws, so that all scenes go one way.
        fuse = isinstance(self._base.mixing, Linear) and "sensor.photon_fraction" not in drawn
        if drawn.keys() <= {"sensor.snr"}:
            yield Pipeline(self._base, self._inputs, job, fuse)
            return
        shared = None
        if not any(name.startswith("abundances.") for name in drawn):
            shared = self._base.abundances.make(job, len(self.names), self._inputs.maps)
        for at, scene in enumerate(job.scenes.split(1)):
            own = shared and (shared[0][at : at + 1], shared[1][at : at + 1])
            yield Pipeline(
                self._with(drawn, at), self._inputs, Job(scene, self.seed, self.size), fuse, own
            )

    def _with(self, drawn: dict[str, Tensor], at: int) -> Settings:
        return Settings.checked(ranges.filled(self._given, lambda name, _: drawn[name][at].item()))


def _with_drawn(make: Callable[[], Scene], drawn: dict[str, Tensor]) -> Scene:
    return make().replace(drawn=drawn)


def _checked(given: dict[str, Any]) -> tuple[Settings, dict[str, Range]]:
    """The settings with every range at its low end, and the ranges, typed as their settings are."""
    names: list[str] = []

    def lowest(name: str, each: Range) -> float:
        names.append(name)
        return each.low

    low = Settings.checked(ranges.filled(given, lowest))
    ends = (
        low.model_dump(),
        Settings.checked(ranges.filled(given, lambda _, each: each.high)).model_dump(),
    )
    return low, {
        name: Range(*(holder[key] for holder, key in (_place(end, name) for end in ends)))
        for name in sorted(names)
    }


def _place(settings: Any, name: str) -> tuple[Any, str | int]:
    """The table or list that holds a dotted name, and the key in it."""
    *outer, last = (int(step) if step.isdigit() else step for step in name.split("."))
    for step in outer:
        settings = settings[step]
    return settings, last
