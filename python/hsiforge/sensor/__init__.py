"""What an instrument does to a scene."""

from hsiforge.sensor.bands import resample

__all__ = ["resample"]
