"""Synthetic ground, in units of the distance between pixels."""

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.draw import Stream
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define

MAX_FEATURES = 1000


def _shape(
    fields: Tensor, settings: Tensor, scenes: Tensor, seed: int, height: int
) -> tuple[int, int, int]:
    native.check_dtype((torch.float32,), fields=fields, settings=settings)
    checks.shape("fields", fields, "scenes", 2, "rows", "width")
    count, _, rows, width = fields.shape
    native.check_scenes(scenes, count, seed)
    checks.shape("settings", settings, 1 if settings.shape[:1] == (1,) else count, 3)
    checks.integer("width", width, 0, checks.MAX_SIDE)
    return count, checks.integer("height", height, 0, min(rows, checks.MAX_SIDE)), width


def _run(fields: Tensor, settings: Tensor, scenes: Tensor, seed: int, height: int) -> Tensor:
    out = new_output(fields, _shape(fields, settings, scenes, seed, height))
    if out.numel():
        native.launch(
            "relief",
            fields=fields.contiguous(),
            settings=settings.contiguous(),
            scenes=scenes.contiguous(),
            out=out,
            count=len(out),
            kinds=len(settings),
            rows=fields.shape[2],
            height=height,
            width=out.shape[2],
            seed=seed,
            crater_stage=int(Stream.CRATERS),
            cliff_stage=int(Stream.CLIFFS),
        )
    return out


# Heights [N, height, W] from `fields`: ground of unit slope, and how the cliffs bend. `settings`
# [N or 1, 3] are the slope's tangent and the numbers of craters and cliffs.
relief = define(
    "relief(Tensor fields, Tensor settings, Tensor scenes, SymInt seed, SymInt height) -> Tensor",
    _run,
    lambda fields, *rest: fields.new_empty(_shape(fields, *rest)),
)


def _bowls_shape(shapes: Tensor, height: int, width: int) -> tuple[int, int, int]:
    native.check_optional("shapes", shapes, torch.float64, "bowls", 2)
    return shapes.shape[0], *checks.size((height, width))


def _run_bowls(shapes: Tensor, height: int, width: int) -> Tensor:
    out = new_output(shapes, _bowls_shape(shapes, height, width), torch.float32)
    if out.numel():
        native.launch(
            "bowl", out=out, shapes=shapes.contiguous(), count=len(out), height=height, width=width
        )
    return out


# `shapes` [N, 2] are the diameter over the shorter side, and the depth over that.
bowls = define(
    "bowls(Tensor shapes, SymInt height, SymInt width) -> Tensor",
    _run_bowls,
    lambda shapes, *rest: shapes.new_empty(_bowls_shape(shapes, *rest), dtype=torch.float32),
)
