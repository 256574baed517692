import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import reference.render
from helpers import assert_close, check_op, random_layers, simplex
from hsiforge.ops import render
from reference import linear, random

SEED = 2**62 + 3


def random_texture(materials):
    return render.pack_texture(1 + 8 * torch.rand(materials, 2), 0.45 * torch.rand(materials, 2, 4))


def compare(device, count, height, width, materials, widths, truncation, extras):
    layers, slopes = random_layers(materials, widths), [0.2, 1.0, 0.0, 0.05][-len(widths) + 1 :]
    maps = simplex(count, height, width, materials)
    maps *= torch.rand_like(maps) > 0.3
    scenes, scale, sigma, texture = [5, 2**33][:count], None, None, None
    if extras:
        scale, sigma, texture = (
            2 * torch.rand_like(maps),
            torch.rand(count, widths[-1]),
            random_texture(materials),
        )

    def run(*inputs):
        tensors = (
            *inputs,
            torch.tensor(scenes, dtype=torch.int64),
            texture,
            render.pack_weights(layers),
        )
        placed = (None if tensor is None else tensor.to(device) for tensor in tensors)
        return render.render(*placed, height, width, SEED, truncation, 0.7, widths, slopes)

    cube, apart = run(maps, scale, sigma), run(None, scale, None)
    assert cube.shape == (count, height, width, widths[-1])
    for n, scene in enumerate(scenes if cube.numel() else []):
        spectra = reference.render.pixel_endmembers(
            layers, slopes, height, width, SEED, scene, truncation, 0.7, texture
        )
        spectra = spectra * scale[n, ..., None] if extras else spectra
        wanted = linear.mix(maps[n].double(), spectra)
        if extras:
            wanted += sigma[n] * random.noise(SEED, scene, height * width, widths[-1]).view(
                wanted.shape
            )
        assert_close(apart[n], spectra)
        assert_close(cube[n], wanted)


@pytest.mark.parametrize(
    ("count", "height", "width", "materials", "widths", "truncation", "extras"),
    [
        (1, 9, 13, 3, [11, 16, 64, 198], 0.7, False),
        (2, 7, 5, 2, [16, 32, 16, 156], 0.7, True),
        (1, 23, 13, 1, [5, 7, 3], 2.0, True),
        (1, 2, 3, 2, [64, 33, 1, 40, 489], 3.0, False),
        (1, 1, 1, 32, [1, 2, 1], 0.0, True),
        (0, 3, 3, 2, [3, 4, 5], 1.0, True),
        (1, 0, 3, 2, [3, 4, 5], 1.0, False),
    ],
)
def test_equals_the_definition(device, count, height, width, materials, widths, truncation, extras):
    compare(device, count, height, width, materials, widths, truncation, extras)


@given(
    st.integers(1, 20),
    st.integers(1, 20),
    st.integers(1, 6),
    st.lists(st.integers(1, 64), min_size=2, max_size=4),
    st.integers(1, 300),
    st.floats(0, 1.5),
    st.booleans(),
)
def test_any_shape(height, width, materials, widths, bands, truncation, extras):
    compare("cpu", 1, height, width, materials, [*widths, bands], truncation, extras)


def codes(size, truncation, texture, scenes):
    """What the generator is given, through layers that pass it on."""
    layers = [(torch.eye(6)[None], torch.zeros(1, 6))] * 2
    inputs = None, None, None, torch.arange(scenes), texture, render.pack_weights(layers)
    return render.render(*inputs, size, size, 1, truncation, 0.6, [6, 6, 6], [1.0, 1.0])[..., 0, :]


@pytest.mark.parametrize("truncation", [0.4, 2.0, 50.0])
@pytest.mark.parametrize("textured", [False, True])
def test_a_pixels_code_is_truncated_normal_with_or_without_texture(truncation, textured):
    drawn = codes(2, truncation, random_texture(1) if textured else None, 20_000)[:, 1, 1]
    assert drawn[:, :5].abs().max() <= truncation * (1 + 1e-6)
    for code in drawn[:, :5].T:
        assert stats.kstest(code, stats.truncnorm(-truncation, truncation).cdf).pvalue > 1e-3
    assert stats.kstest(drawn[:, 5], stats.uniform(0.6, 0.4).cdf).pvalue > 1e-3
    assert (torch.corrcoef(drawn.T) - torch.eye(6)).abs().max() < 0.03


@pytest.mark.parametrize("dim", [1, 2])
def test_texture_has_the_correlation_that_its_fit_assumes(dim):
    from hsiforge.gan.learning.texture import REACH

    texture = render.pack_texture(
        torch.tensor([[8.0, 3.0]]), torch.tensor([[[0.9] * 4, [0.0] * 4]])
    )
    field = codes(256, 50.0, texture, 4)[..., :4]
    for lag in 1, 2, 4, 8:
        found = (field.narrow(dim, lag, 240) * field.narrow(dim, 0, 240)).mean()
        assert found == pytest.approx(0.9 * 2.71828 ** -((lag / (REACH * 8)) ** 2), abs=0.04)


def test_a_strip_takes_the_draws_of_its_place(device):
    maps, weights = simplex(1, 11, 7, 2), render.pack_weights(random_layers(2, [6, 4, 9]))
    shared = [
        each.to(device)
        for each in (torch.rand(1, 9), torch.tensor([3]), random_texture(2), weights)
    ]
    whole, strip = (
        render.render(
            maps[:, top:].to(device),
            None,
            *shared,
            11 - top,
            7,
            SEED,
            0.7,
            0.5,
            [6, 4, 9],
            [0.2, 1.0],
            top,
        )
        for top in (0, 4)
    )
    assert torch.equal(strip, whole[:, 4:])


def test_nan_spoils_only_its_pixel(device):
    maps, weights = simplex(1, 5, 7, 2), render.pack_weights(random_layers(2, [3, 4, 9]))
    maps[0, 2, 3, 1] = torch.nan
    inputs = maps.to(device), None, None, torch.tensor([0], device=device), None, weights.to(device)
    spoiled = render.render(*inputs, 5, 7, 0, 1.0, 1.0, [3, 4, 9], [0.2, 0.0]).isnan()
    assert spoiled[0, 2, 3].all() and spoiled.sum() == 9


def test_op():
    maps, weights = simplex(2, 3, 4, 2), render.pack_weights(random_layers(2, [5, 4, 9]))
    rest = torch.tensor([0, 1]), random_texture(2), weights, 3, 4, 0, 1.0, 0.9
    check_op(render.render, maps, maps, torch.rand(2, 9), *rest, [5, 4, 9], [0.2, 0.0])
    with pytest.raises(ValueError, match="weights must have shape"):
        render.render(maps, None, None, *rest, [5, 4, 90], [0.2, 0.0])
