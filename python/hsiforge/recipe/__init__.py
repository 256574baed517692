"""Recipes: one choice for each stage, from abundances to the sensor."""

from hsiforge.recipe.graph import SceneGraph
from hsiforge.recipe.recipe import Recipe
from hsiforge.recipe.settings import preset_names

__all__ = ["Recipe", "SceneGraph", "preset_names"]
