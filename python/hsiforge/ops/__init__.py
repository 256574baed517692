"""The native kernels as torch custom ops. Importing this registers torch.ops.hsiforge.*."""

from hsiforge.ops import automaton, draw, mix, noise, render, scale, total_variation, voronoi

__all__ = ["automaton", "draw", "mix", "noise", "render", "scale", "total_variation", "voronoi"]
