"""The steps of recipes, and what is needed to write one. docs/stages.md has the manual."""

from hsiforge.core.fields import Field
from hsiforge.stages import order  # noqa: F401  # before any of a user's, whose names must be free
from hsiforge.stages.batch import Batch
from hsiforge.stages.plan import Plan
from hsiforge.stages.sensor.named import sensor_names
from hsiforge.stages.stage import Outputs, Stage
from hsiforge.stages.tables import setting

__all__ = ["Batch", "Field", "Outputs", "Plan", "Stage", "sensor_names", "setting"]
