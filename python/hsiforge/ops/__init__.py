"""The native kernels as torch custom ops. Importing this registers torch.ops.hsiforge.*."""

from hsiforge.ops import (  # noqa: F401
    automaton,
    blur,
    components,
    confine,
    draw,
    expand,
    hapke,
    hapke_terms,
    horizon,
    layout,
    least_squares,
    mix,
    moments,
    nmf,
    noise,
    render,
    scale,
    total_variation,
    voronoi,
)
