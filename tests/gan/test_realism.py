import math

import numpy as np
import pytest
import torch
from scipy import linalg

import hsiforge as hf
from helpers import simplex
from hsiforge.gan import telling_apart
from hsiforge.gan.measures import Moments, distance

SCENES = {
    "jasper": ("jasper/palsson/Jasper.mat", 0.2, 0.69),
    "samson": ("samson/palsson/Samson.mat", 0.2, 0.91),
    "urban": ("urban/urban_crop_hysupp.mat", 0.25, 0.73),
}


def test_distance_equals_the_textbook_formula():
    real, made = (
        torch.randn(500, 6).double() @ torch.randn(6, 6).double() + shift for shift in (0, 1)
    )
    first, second = np.cov(real.T), np.cov(made.T)
    frechet = float((real.mean(0) - made.mean(0)).square().sum()) + np.trace(
        first + second - 2 * linalg.sqrtm(first @ second).real
    )
    pooled = Moments(6).add(made[:100]).add(made[100:])
    assert distance(Moments(6).add(real), pooled) == pytest.approx(
        np.sqrt(frechet / np.trace(first))
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENES)
def test_bundled_generators_are_close_to_their_scenes(data, name):
    path, limit, texture = SCENES[name]
    real, generator = hf.read_scene(data / "scenes" / path), hf.gan.load(name)
    result = hf.gan.realism(generator, real)
    assert result.pure <= limit and result.mixed <= limit
    assert result.real_texture == pytest.approx(texture, abs=0.01)
    assert result.texture == pytest.approx(texture, abs=0.1)
    assert result.pixel_accuracy <= 0.7 and result.patch_accuracy <= 0.65 and result.copied <= 0.1
    for index, material in enumerate(result.materials):
        assert material.proportion == pytest.approx(material.real_proportion, abs=0.04)
        assert material.endmember_angle <= 1.25 * material.real_angle
        darkest = real.cube[real.abundances[..., index] > 0.8].mean(1).min()
        assert generator.sample(index, 20_000).mean(1).min() > 0.5 * darkest
        # New spectra: no nearer to a training pixel than a tenth of those pixels' own spacing.
        pixels = real.cube[real.abundances[..., index] > 0.8].double()
        spacing = torch.cdist(pixels, pixels).topk(2, largest=False).values[:, 1].median()
        assert torch.cdist(generator.sample(index, 500).double(), pixels).min() > 0.1 * spacing


@pytest.mark.slow
def test_training_reaches_that_on_jasper(jasper):
    result = hf.gan.realism(hf.gan.train(jasper, seed=1, epochs=5), jasper)
    assert result.pure <= 0.2 and result.mixed <= 0.2
    assert result.texture == pytest.approx(result.real_texture, abs=0.1)
    assert result.pixel_accuracy <= 0.7 and result.patch_accuracy <= 0.65 and result.copied <= 0.1


@pytest.mark.slow
def test_the_classifiers_are_at_chance_on_twins_and_sure_of_strangers():
    generator, mask = hf.gan.load("samson"), torch.ones(60, 60, dtype=torch.bool)
    maps = [generator.maps(60, scene=scene) for scene in range(9)]
    first, second = (
        generator.render(maps[0], seed=s, texture=0).cube[mask].double() for s in (0, 1)
    )
    assert telling_apart.pixel_accuracy(first, second, mask) == pytest.approx(0.5, abs=0.04)
    assert (
        telling_apart.pixel_accuracy(first, second + 0.002 * torch.randn_like(second), mask) > 0.95
    )
    white = [simplex(160, 160, 3) for _ in range(4)]
    assert telling_apart.patch_accuracy(white[0], white[1:]) == pytest.approx(0.5, abs=0.08)
    assert telling_apart.patch_accuracy(maps[0], white) > 0.95
    assert math.isnan(telling_apart.patch_accuracy(maps[0][:9, :9], white))


def test_copies_are_found_when_turned_or_flipped():
    real, other = simplex(50, 70, 3), simplex(32, 32, 3)
    windows = [
        real[3:35, 30:62].rot90(),
        real[18:, :32].flip(0),
        other,
        torch.full((32, 32, 3), 1 / 3),
    ]
    assert telling_apart.copied_share(real, windows) == pytest.approx(2 / 3)
