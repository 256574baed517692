import pytest
import torch

import hsiforge as hf
from hsiforge.gan.learning import atlas


@pytest.fixture(scope="module")
def generator():
    return hf.gan.load("jasper")


def edges(maps):
    return float(maps.diff(dim=0).abs().mean() + maps.diff(dim=1).abs().mean())


def learned_maps(example, size, count=4):
    layout = atlas.fit(example, torch.Generator().manual_seed(0))
    return layout.plan(torch.arange(count), 0, (size, size), None).maps(range(size))


@pytest.mark.parametrize("size", [1, (3, 70), (131, 17)])
@pytest.mark.parametrize("feature_size", [0.25, 1, 16])
def test_maps_of_any_size_lie_on_the_simplex(generator, size, feature_size):
    maps = generator.maps(size, feature_size=feature_size)
    assert maps.shape == (*((size, size) if size == 1 else size), 4)
    assert maps.min() >= 0 and (maps.sum(-1) - 1).abs().max() < 1e-5


@pytest.fixture(scope="module")
def usual_map(generator):
    return generator.maps((37, 45), 3, proportions=[1, 2, 0, 1], scene=9)


def test_every_backend_makes_the_same_map(generator, usual_map, device):
    found = generator.maps((37, 45), 3, proportions=[1, 2, 0, 1], scene=9, device=device)
    torch.testing.assert_close(found.cpu(), usual_map, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "wanted", [[0.1, 0.6, 0.2, 0.1], [0.55, 0.15, 0.2, 0.1], [0.5, 0, 0.3, 0.2]]
)
def test_proportions_are_met(generator, wanted):
    found = torch.stack([generator.maps(256, proportions=wanted, scene=at) for at in range(4)])
    assert found.mean((0, 1, 2)).tolist() == pytest.approx(wanted, abs=0.05)
    assert not found[..., [at for at, share in enumerate(wanted) if not share]].any()


def test_patches_differ_but_have_the_proportions_on_average(generator):
    means = (
        hf.Recipe.load("jasper", size=32)
        .arrays(range(512), fields=["abundances"])["abundances"]
        .mean((1, 2))
    )
    assert (means.mean(0) - generator.layout.proportions).abs().max() < 0.04 and means[
        :, 1
    ].std() > 0.25


def test_larger_features_have_fewer_edges(generator):
    usual = edges(generator.maps(256))
    assert edges(generator.maps(512, feature_size=4)) == pytest.approx(usual / 4, rel=0.25)
    shores = [
        edges((generator.maps(512, feature_size=size)[..., 1] > 0.5).float()) for size in (0.5, 1)
    ]
    assert shores[0] == pytest.approx(2 * shores[1], rel=0.25)


def test_a_large_map_has_no_period_and_no_seams(generator):
    maps = generator.maps(1024)
    water = maps[..., 1] - maps[..., 1].mean()
    correlation = torch.fft.irfft2(torch.fft.rfft2(water).abs().square()) / water.square().sum()
    assert correlation[96:-96].abs().max() < 0.2
    steps = maps.diff(dim=0).abs().mean((1, 2))
    for cell in 2, 4, 8, 16:  # where the levels' cells meet
        assert steps[cell - 1 :: cell].mean() < 1.05 * steps.mean()


def test_a_subset_has_the_others_proportions_among_its_own(generator):
    maps = generator.subset(["road", "tree", "dirt"]).maps(384)
    wanted = generator.layout.proportions[[3, 0, 2]]
    torch.testing.assert_close(maps.mean((0, 1)), wanted / wanted.sum(), rtol=0, atol=0.05)


@pytest.mark.slow
def test_neighbours_are_the_examples_and_what_is_masked_is_not_learned():
    y, x = torch.meshgrid(torch.arange(90.0), torch.arange(90.0), indexing="ij")
    waves = torch.sin(y / 5 + 2 * torch.sin(x / 11)) + torch.sin(x / 7 + 1)
    example = torch.eye(3)[torch.bucketize(waves, torch.tensor([-0.45, 0.45]))]
    example[:30, 50:] = torch.nan
    maps = learned_maps(example, 128)
    labels = maps.argmax(-1)
    steps = torch.cat([labels.diff(dim=1).flatten(), labels.diff(dim=2).flatten()]).abs()
    assert (steps == 2).sum() < 0.02 * (steps == 1).sum()  # in the example, 0 never touches 2
    torch.testing.assert_close(maps.mean((0, 1, 2)), example.nanmean((0, 1)), rtol=0, atol=0.03)


@pytest.mark.slow
def test_a_rare_material_stays_rare_and_present():
    example = torch.eye(3)[(torch.arange(80) // 16 % 2).expand(80, 80)].clone()
    for y, x in (9, 40), (33, 7), (52, 58), (70, 22):
        example[y : y + 4, x : x + 4] = torch.eye(3)[2]
    assert 0.004 < learned_maps(example, 256)[..., 2].mean() < 0.02


@pytest.mark.slow
def test_fields_keep_to_one_grid_and_coasts_do_not(generator):
    fields = (
        torch.eye(4)[torch.randint(4, (8, 8))].repeat_interleave(10, 0).repeat_interleave(10, 1)
    )
    assert atlas._is_gridded([fields]) and not atlas._is_gridded([generator.maps(256)])
    assert all(atlas._is_gridded([maps]) for maps in learned_maps(fields, 200))
