"""What a type checker sees of public functions. mypy reads this in `make lint`; nothing runs it."""

from typing import assert_type

from torch import Tensor

import hsiforge as hf
from hsiforge.core.arrays import Values


def answers_are_in_kind(tensor: Tensor, array: Values) -> None:
    assert_type(hf.mix(array, array), Values)
    assert_type(hf.mix(array, tensor), Tensor)
    assert_type(hf.metrics.spectral_angle(tensor, [1.0, 2.0]), Tensor)
    assert_type(hf.unmix.vca(array, 3, seed=1), Values)
    assert_type(hf.unmix.fcls(tensor, array), Tensor)
    assert_type(hf.unmix.elmm(array, array).abundances, Values)
    assert_type(hf.unmix.elmm(tensor, array).pixel_endmembers, Tensor | None)
    endmembers, _ = hf.unmix.nmf(tensor, 3)
    assert_type(endmembers, Tensor)


def mistakes_are_seen(array: Values) -> None:
    hf.unmix.vca(array, 3, sead=1)  # type: ignore[call-overload]
    hf.read_scene("cube.hdr", nodata="none")  # type: ignore[arg-type]
