"""The machine's limits, for scale."""

import torch

from benchmarks.harness import Case
from hsiforge.ops.native import new_output


def cases(work):
    cube = work.rand(*work.image, work.bands)
    out = torch.empty_like(cube)
    yield Case("copy a cube, to warm memory", lambda: out.copy_(cube))
    yield Case(
        "copy a cube, to a new output",
        lambda: new_output(cube, cube.shape).copy_(cube),
        {"clone": cube.clone},
    )
    square = work.rand(1024, 1024)
    yield Case("matrix product, 2.1 GFLOP", lambda: square @ square)
