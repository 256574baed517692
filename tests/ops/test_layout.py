import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import reference.layout
from helpers import assert_close, check_op, random_level, random_places
from hsiforge.ops.layout import paint_layout, refine_layout

SEED, SCENES, STEERING = 2**62 + 3, [5, 2**33], [900_000, 6, 24]


def compare(device, size, materials, passes, top, jumps, steered, count=2):
    tables, corner = random_level(8, 10, materials, jumps, groups=2), [0, 0] if top else [3, 2]
    parents = None if top else random_places(8, 5, count, size[0] // 2 + 3, size[1] // 2 + 2)
    wanted = (
        torch.randint(65536 // materials, (count, materials)).clamp(max=32768) if steered else None
    )
    choices, scenes = torch.tensor([0.2, 0.7][:count]), torch.tensor(SCENES[:count])

    def placed(*tensors):
        return [None if each is None else each.to(device) for each in tensors]

    where = 2, passes, corner, size
    found = refine_layout(
        placed(*tables), *placed(parents, choices, scenes), SEED, *where, *placed(wanted), STEERING
    )
    for n, scene in enumerate(SCENES[:count]):
        own = None if top else parents[n], float(choices[n]), scene
        right = reference.layout.refine(
            tables, *own, SEED, *where, wanted[n].numpy() if steered else None, STEERING
        )
        np.testing.assert_array_equal(reference.layout.decoded(found[n].cpu()), right)


@pytest.mark.parametrize(
    ("size", "materials", "passes", "top", "jumps", "steered", "count"),
    [
        ([15, 18], 3, 3, True, True, True, 2),
        ([9, 11], 1, 2, True, True, False, 1),
        ([17, 14], 32, 2, False, True, True, 2),
        ([20, 13], 4, 2, False, False, False, 2),
        ([66, 67], 2, 2, False, True, True, 1),  # too large for one block
    ],
)
def test_refining_equals_the_definition(
    device, size, materials, passes, top, jumps, steered, count
):
    compare(device, size, materials, passes, top, jumps, steered, count)


@settings(max_examples=12)
@given(
    st.integers(9, 20),
    st.integers(9, 20),
    st.integers(1, 5),
    st.integers(1, 3),
    *[st.booleans()] * 3,
)
def test_any_grid(rows, columns, materials, passes, top, jumps, steered):
    compare("cpu", [rows, columns], materials, passes, top, jumps, steered, 1)


@pytest.mark.parametrize(("materials", "kept"), [(4, 4), (3, 1), (32, 31)])
def test_painting_equals_the_definition(device, materials, kept):
    shares, gains = random_level(8, 12, materials).shares, 0.5 + torch.rand(2, kept)
    # Blocks of 4 × 4 that go on from one place, so that some pixels are at no seam.
    blocks = random_places(8, 9, 2, 4, 5).repeat_interleave(4, 1).repeat_interleave(4, 2)
    places = blocks + (torch.arange(16)[:, None] % 4 << 10).int() + (torch.arange(20) % 4).int()
    found = paint_layout(shares.to(device), places.to(device), gains.to(device), [1, 2], [14, 17])
    for n in range(2):
        assert_close(
            found[n], reference.layout.paint(shares, places[n], gains[n], [1, 2], [14, 17])
        )


def test_ops():
    level, scenes, places = (
        random_level(4, 6, 2),
        torch.tensor([0, 1]),
        random_places(4, 3, 2, 6, 6),
    )
    wanted = torch.full((2, 2), 16384)
    check_op(
        refine_layout,
        list(level),
        places,
        None,
        scenes,
        0,
        1,
        2,
        [1, 1],
        [10, 11],
        wanted,
        STEERING,
    )
    check_op(paint_layout, level.shares, places, torch.rand(2, 2), [1, 1], [4, 3])
    with pytest.raises(ValueError, match="do not lie inside the places"):
        paint_layout(level.shares, places, torch.rand(2, 2), [1, 1], [5, 3])
