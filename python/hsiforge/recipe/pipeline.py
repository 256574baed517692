"""Runs a recipe's stages. Abundances and heights are held whole; angles and spectra can be made a
strip of rows at a time, with the same result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor

from hsiforge.core.arrays import spans_of
from hsiforge.core.scene import Scene
from hsiforge.ops.memory import release_memory
from hsiforge.recipe.endmembers import FromLibrary, Learned, Materials
from hsiforge.recipe.mixing import Hapke
from hsiforge.recipe.settings import Settings
from hsiforge.recipe.stage import Arrays, Job
from hsiforge.sensor.noise import Levels, mean_of_parts

ROW_MULTIPLE = 4  # where a strip may begin
_HUGE_MAPS = 64 << 20  # bytes


@dataclass(frozen=True)
class Inputs:
    """What all scenes of a recipe share."""

    materials: Materials
    maps: Tensor | None
    terrain: Arrays
    responses: Tensor | None
    wavelengths: Tensor | None


class Pipeline:
    def __init__(
        self,
        settings: Settings,
        inputs: Inputs,
        job: Job,
        may_fuse_noise: bool,
        abundances: tuple[Tensor, Tensor] | None = None,
    ) -> None:
        """`abundances` are the maps and their mask, if those are made already."""
        self._settings, self._inputs, self._job = settings, inputs, job
        materials = len(inputs.materials.names)
        # First, because terrain takes more memory to make than to keep.
        is_hapke = isinstance(settings.mixing, Hapke)
        self._angles = settings.geometry.make(job, inputs.terrain) if is_hapke else None
        self._abundances, self._mask = abundances or settings.abundances.make(
            job, materials, inputs.maps
        )
        self._own_maps = settings.endmembers.maps(job, materials)
        fused = may_fuse_noise and isinstance(settings.endmembers, Learned)
        snr = settings.sensor.plain_snr if fused else None
        self._fused_snr = snr if snr is None or job.snr is None else job.snr

    def whole(self) -> Scene:
        return self._strip(slice(0, self._job.size[0]))

    def strips(self, height: int) -> list[Callable[[], Scene]]:
        """A function for each strip. Noise follows the whole scene's power, so that comes first."""
        spans = spans_of(height, self._job.size[0])
        sensor, endmembers = self._settings.sensor, self._settings.endmembers
        power, levels = None, None
        self._make_room()
        if self._fused_snr is not None:
            assert isinstance(endmembers, Learned)
            power_of = partial(endmembers.power, self._inputs.materials)
            power = mean_of_parts(lambda: (power_of(self._shares(span)) for span in spans))
        elif sensor.snr is not None:
            levels = sensor.levels(self._noiseless(span).cube for span in spans)
        self._make_room()
        return [partial(self._strip, span, power, levels) for span in spans]

    def _make_room(self) -> None:
        """Each pass has buffers of its own sizes, and beside huge maps the last one's are too much."""
        if self._abundances.nbytes >= _HUGE_MAPS:
            release_memory()

    def _strip(
        self, rows: slice, power: Tensor | None = None, levels: Levels | None = None
    ) -> Scene:
        batch = self._noiseless(rows, power)
        if batch.noise_sigma is None:
            batch = self._settings.sensor.add_noise(self._job, batch, levels, rows.start)
        return batch.replace(
            names=self._inputs.materials.names, wavelengths=self._inputs.wavelengths
        )

    def _shares(self, rows: slice) -> Tensor:
        return self._settings.abundances.limit(self._abundances[:, rows])

    def _noiseless(self, rows: slice, power: Tensor | None = None) -> Scene:
        """But for the noise that a render adds itself."""
        settings, job, materials = self._settings, self._job, self._inputs.materials
        margin = -(-settings.sensor.reach // ROW_MULTIPLE) * ROW_MULTIPLE
        wider = slice(max(0, rows.start - margin), min(job.size[0], rows.stop + margin))
        shares, mask = self._shares(wider), self._mask[:, wider]
        if isinstance(settings.mixing, Hapke):
            assert isinstance(settings.endmembers, FromLibrary) and self._angles is not None
            spectra, drawn = settings.endmembers.spectra(job, materials)
            angles = self._angles(wider)
            batch = settings.mixing.make(shares, mask, spectra, angles).replace(library_rows=drawn)
        else:
            strip = replace(job, first_row=wider.start, snr=self._fused_snr, power=power)
            own = {name: each[:, wider] for name, each in self._own_maps.items()}
            batch = settings.mixing.apply(
                settings.endmembers.linear(strip, materials, shares, mask, own)
            )
        batch = settings.sensor.observe(job, batch, self._inputs.responses)
        return (
            batch
            if wider == rows
            else batch.rows(slice(rows.start - wider.start, rows.stop - wider.start))
        )
