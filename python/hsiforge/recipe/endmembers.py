"""The [endmembers] table."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from hsiforge import gan, library, variability
from hsiforge.core import checks
from hsiforge.core.scene import Scene, default_names
from hsiforge.gan.generator import MAX_TEXTURE
from hsiforge.gan.model import Pixels
from hsiforge.io import read_library, read_scene
from hsiforge.library import Library
from hsiforge.ops import draw
from hsiforge.recipe.abundances import Length
from hsiforge.recipe.sensor import Sensor
from hsiforge.recipe.stage import Arrays, Fraction, Job, Positive, Sources, Table

Maps = dict[str, Tensor]  # a kind's own random values [N, H, W, R], by name


@dataclass(frozen=True)
class Materials:
    """What the endmembers of every scene come from."""

    names: tuple[str, ...]
    bands: int
    wavelengths: Tensor | None
    on_sensor_bands: bool = False
    generator: gan.Generator | None = None
    spectra: Tensor | None = None  # [K, B]
    pool: tuple[str, ...] | None = None  # their names, if each scene draws from them
    bundle_sizes: Tensor | None = None
    bundle_means: Tensor | None = None


class Learned(Table):
    kind: Literal["learned"]
    generator: str
    truncation: float | None = Field(None, ge=0)
    min_purity: Fraction | None = None
    scale: bool = True
    texture: float = Field(1.0, ge=0, le=MAX_TEXTURE)

    def read(self, sources: Sources, sensor: Sensor) -> Materials:
        def file() -> Arrays:
            return {"file": np.frombuffer(gan.bundled.read_bytes(self.generator), np.uint8)}

        found = gan.Generator.from_bytes(
            sources.get("generator", file)["file"].tobytes(), self.generator
        )
        return Materials(found.names, found.bands, found.wavelengths, generator=found)

    def maps(self, job: Job, materials: int) -> Maps:
        return {}

    def power(self, materials: Materials, shares: Tensor) -> Tensor:
        assert materials.generator is not None
        return materials.generator.pixel_power(shares, self.truncation, self.min_purity, self.scale)

    def linear(
        self, job: Job, materials: Materials, shares: Tensor, mask: Tensor, maps: Maps
    ) -> Scene:
        assert materials.generator is not None
        controls = self.truncation, self.min_purity, self.scale, self.texture, job.snr
        rendered = materials.generator.render_scenes(
            shares, job.scenes, job.seed, *controls, job.first_row, job.power
        )
        return rendered.replace(mask=mask)


class _Measured(Table):
    path: str | None = None
    divisor: Positive | None = None
    scaling: Fraction | None = None
    scaling_length: Length = 12.0

    def maps(self, job: Job, materials: int) -> Maps:
        if self.scaling is None:
            return {}
        shape = job.size, materials, self.scaling, self.scaling_length
        return {"scale": variability.scaling_maps(job.scenes, job.seed, *shape)}

    def _library(self) -> Library:
        return (
            library.usgs() if self.path is None else read_library(self.path, divisor=self.divisor)
        )

    def _on_bands(self, chosen: Library, sensor: Sensor) -> Library:
        """Straight onto the sensor's bands, so that fine spectra are resampled only once."""
        if sensor.centres is not None:
            return chosen.resampled(sensor.centres, sensor.widths)
        return chosen.resampled(library.USUAL_BANDS) if self.path is None else chosen


class FromLibrary(_Measured):
    kind: Literal["library"]
    names: list[str] | None = Field(None, min_length=1)
    group: Literal["mineral", "vegetation", "water", "snow"] | None = None
    count: int | None = Field(None, ge=1, le=checks.MAX_MATERIALS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.group and (self.names or self.path):
            raise ValueError(
                "group picks from the bundled library, so it goes without names and path"
            )
        if not (self.names or self.count or self.path):
            raise ValueError("give names, or a count to draw in each scene")
        return self

    def read(self, sources: Sources, sensor: Sensor) -> Materials:
        stored = sources.get("library", lambda: _arrays(self._chosen(sensor)))
        names = tuple(stored["names"].tolist())
        if self.count is None:
            checks.integer("the number of materials", len(names), 1, checks.MAX_MATERIALS)
            return _materials(names, stored)
        if self.count > len(names):
            raise ValueError(f"count is {self.count} but only {len(names)} spectra cover the bands")
        return _materials(default_names(self.count), stored, pool=names)

    def _chosen(self, sensor: Sensor) -> Library:
        whole = self._library()
        if self.names:
            return self._on_bands(whole.select(whole.rows(self.names)), sensor).complete()
        whole = self._on_bands(whole, sensor)
        if self.count is None:
            return whole.complete()
        covering = np.flatnonzero(np.isfinite(whole.spectra).all(1)).tolist()
        return whole.select(
            [row for row in covering if not self.group or whole.groups[row] == self.group]
        )

    def spectra(self, job: Job, materials: Materials) -> tuple[Tensor, Tensor | None]:
        """Each scene's spectra [N, R, B], and their rows in the pool if they were drawn."""
        assert materials.spectra is not None
        spectra = materials.spectra.to(job.device)
        if self.count is None:
            return spectra.repeat(len(job), 1, 1), None
        rows = draw.distinct(job.scenes, job.seed, draw.Stream.LIBRARY, self.count, len(spectra))
        return spectra[rows], rows

    def linear(
        self, job: Job, materials: Materials, shares: Tensor, mask: Tensor, maps: Maps
    ) -> Scene:
        spectra, rows = self.spectra(job, materials)
        return variability.fixed_scenes(shares, maps.get("scale"), mask, spectra).replace(
            library_rows=rows
        )


class Bundles(_Measured):
    kind: Literal["bundles"]
    members: dict[str, Annotated[list[str], Field(min_length=1)]] | None = None
    truth: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.members or self.path):
            raise ValueError("give members, or the path of a real scene")
        return self

    def read(self, sources: Sources, sensor: Sensor) -> Materials:
        stored = sources.get("bundles", lambda: self._bundles(sensor))
        names, sizes = tuple(stored["materials"].tolist()), stored["sizes"]
        checks.integer("the number of materials", len(names), 1, checks.MAX_MATERIALS)
        means = [
            part.mean(0, np.float64) for part in np.split(stored["spectra"], sizes.cumsum()[:-1])
        ]
        return _materials(
            names,
            stored,
            bundle_sizes=torch.tensor(sizes),
            bundle_means=torch.tensor(np.array(means)).float(),
        )

    def maps(self, job: Job, materials: int) -> Maps:
        ranks = draw.uniform(job.scenes, job.seed, draw.Stream.BUNDLE, *job.size, materials)
        return super().maps(job, materials) | {"ranks": ranks}

    def _bundles(self, sensor: Sensor) -> Arrays:
        if self.members:
            whole, names = self._library(), tuple(self.members)
            chosen = whole.select(
                whole.rows([name for each in self.members.values() for name in each])
            )
            sizes = [len(each) for each in self.members.values()]
        else:
            assert self.path is not None
            real = read_scene(self.path, self.truth, divisor=self.divisor)
            pixels = Pixels.of(real)
            names = real.names or default_names(pixels.abundances.shape[1])
            pixels.check_presence(names)
            parts = [pixels.spectra[pixels.purest(material)] for material in range(len(names))]
            sizes = [len(part) for part in parts]
            wavelengths = None if real.wavelengths is None else real.wavelengths.numpy()
            chosen = Library(("",) * sum(sizes), torch.cat(parts).numpy(), wavelengths)
        return {
            **_arrays(self._on_bands(chosen, sensor).complete()),
            "materials": names,
            "sizes": sizes,
        }

    def linear(
        self, job: Job, materials: Materials, shares: Tensor, mask: Tensor, maps: Maps
    ) -> Scene:
        parts = materials.spectra, materials.bundle_sizes, materials.bundle_means
        spectra, sizes, means = (part.to(job.device) for part in parts if part is not None)
        return variability.bundle_scenes(
            shares, maps.get("scale"), mask, spectra, sizes, means, maps["ranks"]
        )


def _arrays(chosen: Library) -> Arrays:
    return {
        "names": chosen.names,
        "spectra": chosen.spectra.astype(np.float32),
        "wavelengths": chosen.wavelengths,
    }


def _materials(names: tuple[str, ...], stored: Arrays, **more: Any) -> Materials:
    spectra, wavelengths = torch.from_numpy(stored["spectra"]), stored.get("wavelengths")
    listed = None if wavelengths is None else torch.from_numpy(wavelengths)
    return Materials(names, spectra.shape[1], listed, on_sensor_bands=True, spectra=spectra, **more)


Endmembers = Annotated[Learned | FromLibrary | Bundles, Field(discriminator="kind")]
