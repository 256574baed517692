"""Abundance maps: float tensors [..., H, W, R] on the simplex."""

from hsiforge.abundance.cellular import automaton
from hsiforge.abundance.limits import limit
from hsiforge.abundance.starts import noise, voronoi

__all__ = ["automaton", "limit", "noise", "voronoi"]
