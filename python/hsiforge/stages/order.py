"""The order in which a recipe's stages run."""

from typing import NamedTuple

# Importing a kind makes it known.
from hsiforge.stages.abundances import automaton, dirichlet, field, maps  # noqa: F401
from hsiforge.stages.abundances.learned import LearnedLayout  # noqa: F401
from hsiforge.stages.abundances.limits import Limits
from hsiforge.stages.endmembers import bundles, learned, library, variation  # noqa: F401
from hsiforge.stages.lighting import angles, terrain  # noqa: F401
from hsiforge.stages.lighting.shading import Shading
from hsiforge.stages.mixing import hapke, linear  # noqa: F401
from hsiforge.stages.mixing.targets import Targets
from hsiforge.stages.requested import Clean, Everywhere, Labels, WholePixelEndmembers
from hsiforge.stages.sensor.bands import Bands
from hsiforge.stages.sensor.blur import Blur
from hsiforge.stages.sensor.correlation import BandCorrelation
from hsiforge.stages.sensor.downsampling import CoarseNoise, Downsampling
from hsiforge.stages.sensor.gain import Gain
from hsiforge.stages.sensor.impulses import Impulses
from hsiforge.stages.sensor.noise import Noise
from hsiforge.stages.sensor.view import View, ViewNoise
from hsiforge.stages.stage import Stage


class After(NamedTuple):
    """Where users' stages with this `after` run."""

    place: str


# A name stands for the kind that is chosen in that table.
ORDER: list[str | After | type[Stage]] = [
    *(Everywhere, "abundances", Limits, After("abundances")),
    *("endmembers", "variability", After("endmembers")),
    *("geometry", After("geometry")),
    *("mixing", Shading, Targets, After("mixing")),
    *(View, ViewNoise, Bands, Blur, After("optics")),
    *(Clean, Downsampling, CoarseNoise),
    *(Gain, BandCorrelation, Noise, Impulses, After("sensor")),
    *(Labels, WholePixelEndmembers),
]
