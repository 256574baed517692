"""Pictures, as matplotlib figures that need no screen."""

from hsiforge.plot.colour import rgb
from hsiforge.plot.realism import realism_figure
from hsiforge.plot.scenes import scene_figure

__all__ = ["realism_figure", "rgb", "scene_figure"]
