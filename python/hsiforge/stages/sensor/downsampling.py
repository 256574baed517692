"""The scene on coarser pixels, with exact truth: the other half of a pair for super-resolution or
fusion."""

from hsiforge.core.fields import Field
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import Plan
from hsiforge.stages.sensor.blur import MAX_BLUR, Footprint, PointSpread, gaussian_taps
from hsiforge.stages.sensor.noise import SecondNoise
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import setting

_COARSE = ("coarse_y", "coarse_x")


class Downsampling(Stage):
    table = "downsample"
    reads = ("cube", "abundances", "mask")
    writes = (
        Field("coarse_cube", (*_COARSE, "band"), "reflectance"),
        Field("coarse_abundances", (*_COARSE, "material")),
        Field("coarse_mask", _COARSE, dtype="bool"),
        Field(
            "coarse_pixel_endmembers",
            (*_COARSE, "material", "band"),
            "reflectance",
            on_request=True,
        ),
    )
    fixed = ("factor",)
    batched = True

    factor: int = setting(4, ge=2, le=int(MAX_BLUR))
    """Fine pixels along a coarse one's side. It must divide the scene's size."""
    blur: float | None = setting(None, ge=0, le=2 * MAX_BLUR)
    """The full width, in fine pixels, of the Gaussian around each coarse pixel's middle; by
    default `factor`."""

    @property
    def fwhm(self) -> float:
        return float(self.factor) if self.blur is None else self.blur

    def reach(self) -> int:
        return len(gaussian_taps(self.fwhm, 0.5)) // 2

    def setup(self, plan: Plan) -> None:
        for axis, side in zip(_COARSE, plan.size, strict=True):
            if side % self.factor:
                raise ValueError(f"downsample.factor {self.factor} does not divide the size {side}")
            plan.add_axis(axis, side // self.factor)
        plan.read_pixel_endmembers()

    def run(self, batch: Batch) -> Outputs:
        factor, spread = self.factor, PointSpread.of(batch, self.fwhm, self.factor)
        made = {
            f"coarse_{name}": spread(batch[name])
            for name in ("cube", "abundances")
            if f"coarse_{name}" in batch.wanted
        }
        made["coarse_mask"] = (
            batch["mask"].unflatten(2, (-1, factor)).unflatten(1, (-1, factor)).all(4).all(2)
        )
        if "coarse_pixel_endmembers" in batch.wanted:
            rows = range(len(batch.rows) // factor)
            means = Footprint(batch.pixel_endmembers(), batch["abundances"], spread, rows)
            made["coarse_pixel_endmembers"] = means.whole()
        return made


class CoarseNoise(SecondNoise):
    table = "downsample"
    reads = ("coarse_cube",)
    writes = (*reads, Field("coarse_noise_sigma", ("band",), "reflectance"))
