"""Elevation models, and the angles at which the Sun and a sensor see them."""

from hsiforge.terrain.lighting import illuminate
from hsiforge.terrain.relief import bowl, fractal

__all__ = ["bowl", "fractal", "illuminate"]
