"""Impulse noise: a share of a cube's values read 0 or 1, with equal chances."""

import torch
from torch import Tensor

from hsiforge.ops import native
from hsiforge.ops.draw import Stream
from hsiforge.ops.registration import define


def _check(
    cube: Tensor, hits: Tensor, shares: Tensor, scenes: Tensor, seed: int, first_row: int
) -> None:
    native.check_optional("cube", cube, torch.float32, "scenes", "height", "width", "bands")
    native.check_optional("hits", hits, torch.bool, *cube.shape)
    native.check_optional("shares", shares, torch.float32, cube.shape[0], cube.shape[3])
    native.check_scenes(scenes, cube.shape[0], seed)


def _run(
    cube: Tensor, hits: Tensor, shares: Tensor, scenes: Tensor, seed: int, first_row: int
) -> None:
    _check(cube, hits, shares, scenes, seed, first_row)
    count, height, width, bands = cube.shape
    if cube.numel():
        native.launch(
            "add_impulses",
            cube=cube,
            hits=hits,
            shares=shares.contiguous(),
            scenes=scenes.contiguous(),
            count=count,
            pixels=height * width,
            bands=bands,
            seed=seed,
            stage=int(Stream.IMPULSES),
            origin=native.origin_of(first_row, width, noisy=False),
        )


# `shares` [N, B] are the chances, and `hits` is filled with where they fell.
add_impulses_ = define(
    "add_impulses_(Tensor(a!) cube, Tensor(b!) hits, Tensor shares, Tensor scenes, SymInt seed, "
    "SymInt first_row) -> ()",
    _run,
    _check,
)
