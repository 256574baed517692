import pickle

import numpy as np
import pytest
import safetensors.torch
import torch

import hsiforge as hf
from helpers import RELEASED, simplex
from hsiforge.gan import files


@pytest.fixture(scope="module", params=["jasper", "samson", "urban"])
def bundled(request):
    return hf.gan.load(request.param)


@pytest.fixture(scope="module")
def generator():
    return hf.gan.load("jasper")


def spread(generator, material, truncation, min_purity):
    return float(generator.sample(material, 20_000, truncation, min_purity).var(0).sum())


def test_spread_rises_with_truncation_and_falls_with_min_purity(bundled):
    for material in range(bundled.materials):
        by_truncation = [spread(bundled, material, t, 0.9) for t in (0, 0.1, 0.4, 0.7, 1.5)]
        by_purity = [spread(bundled, material, 0.4, purity) for purity in (0.5, 0.75, 0.9, 1)]
        assert (np.diff(by_truncation) > 0).all() and (np.diff(by_purity) < 0).all()


@pytest.mark.parametrize("settings", [{}, {"truncation": 3, "min_purity": 0.2, "texture": 0}])
def test_the_cube_is_the_abundances_times_the_pixel_endmembers(bundled, settings):
    scene = bundled.render(simplex(2, 21, 17, bundled.materials), seed=4, **settings)
    each = scene.pixel_endmembers()
    assert each.min() >= 0
    mixed = torch.einsum("...r,...rb->...b", scene.abundances.double(), each.double())
    assert (scene.cube - mixed).abs().max() < 1e-5


def test_no_spectrum_is_black(bundled):
    for material in range(bundled.materials):
        assert bundled.sample(material, 50_000, truncation=1.0).sum(1).min() > 0


def test_without_variability_it_is_the_linear_model(bundled):
    maps = simplex(9, 9, bundled.materials)
    scene = bundled.render(maps, truncation=0, scale=False)
    assert scene.scale is None
    torch.testing.assert_close(scene.cube, maps @ scene.endmembers, rtol=0, atol=1e-6)


def test_the_scale_is_one_at_a_pure_pixel_bounded_and_smooth(bundled):
    count = bundled.materials
    assert (bundled.render(torch.eye(count)[None]).scale[0].diagonal() - 1).abs().max() < 1e-6
    ends = simplex(2, 100, 1, count)
    lines = torch.lerp(*ends, torch.linspace(0, 1, 500)[:, None])
    scale = bundled.render(lines).scale
    assert scale.min() > 0.1 and scale.max() < 10
    assert scale.log().diff(dim=1).abs().max() < 0.05


def test_true_endmembers_are_the_mean_of_the_pixels(generator):
    scene = generator.render(simplex(160, 160, 4), 0.9, 0.8, scale=False, texture=0)
    each = scene.pixel_endmembers().flatten(0, 1)
    assert ((each.mean(0) - scene.endmembers).norm(dim=1) < 0.03 * each.std(0).norm(dim=1)).all()


def test_texture_sets_the_correlation_length(generator):
    def correlation(texture, lag):
        cube = generator.render(torch.eye(4)[0].expand(200, 200, 4), texture=texture).cube
        cube = cube - cube.mean((0, 1))
        return float((cube[lag:] * cube[:-lag]).mean() / cube.square().mean())

    assert abs(correlation(0, 1)) < 0.02 and correlation(1, 1) > 0.5
    assert correlation(3, 6) == pytest.approx(correlation(1, 2), abs=0.05)


@pytest.mark.parametrize("snr", [10, 40])
def test_noise_reaches_its_ratio(generator, snr):
    maps = simplex(128, 128, 4)
    clean, noisy = generator.render(maps), generator.render(maps, snr=snr)
    noise = noisy.cube - clean.cube
    assert 10 * (clean.cube.square().mean() / noise.square().mean()).log10() == pytest.approx(
        snr, abs=0.2
    )
    torch.testing.assert_close(noise.std((0, 1)), noisy.noise_sigma, rtol=0.03, atol=0)


def test_learned_noise_has_its_stated_level_and_leaves_the_truth_alone(bundled):
    maps = bundled.maps(128)
    maps[:9] = torch.nan
    clean, noisy = bundled.render(maps), bundled.render(maps, snr="learned")
    found = (noisy.cube - clean.cube)[9:].square().mean((0, 1)).sqrt()
    torch.testing.assert_close(found, noisy.noise_sigma, rtol=0.06, atol=0)
    assert clean.noise_sigma is None and clean == bundled.render(maps, snr=float("inf"))
    assert torch.equal(noisy.pixel_endmembers()[9:], clean.pixel_endmembers()[9:])


def test_pixel_endmembers_stay_their_material(bundled):
    scene = bundled.render(bundled.maps(96))
    each = scene.pixel_endmembers()
    angles = hf.metrics.spectral_angle(each[..., None, :], scene.endmembers)
    right = angles.argmin(-1) == torch.arange(bundled.materials)
    assert (right * scene.abundances).sum((0, 1)).div(scene.abundances.sum((0, 1))).min() > 0.97


def test_materials_share_a_pixels_light(generator):
    scene = generator.render(torch.tensor([0.5, 0, 0.5, 0]).expand(100, 100, 4), texture=0)
    assert scene.pixel_endmembers()[..., [0, 2], :].sum(-1).flatten(0, 1).T.corrcoef()[0, 1] > 0.5


def test_a_generator_of_format_1_says_what_it_lacks():
    old = hf.gan.load(RELEASED / "generator.safetensors")
    for call in (
        lambda: old.maps(9),
        lambda: old.render(simplex(3, 3, old.materials), snr="learned"),
    ):
        with pytest.raises(ValueError, match=r"has no learned .*; train it again"):
            call()
    maps = simplex(4, 4, old.materials)
    assert hf.gan.Generator.from_bytes(old.to_bytes(), "copy").render(maps) == old.render(maps)


def test_a_batch_holds_the_numbered_scenes_and_owns_its_truth(generator):
    maps = simplex(3, 8, 8, 4).numpy()
    batch = generator.render(maps, snr=30, scene=5)
    assert (
        batch.pick(2)
        == generator.render(maps[2], snr=30, scene=7)
        != generator.render(maps[2], snr=30)
    )
    maps[:] = 0
    assert batch.abundances.sum() > 0
    copy = pickle.loads(pickle.dumps(batch.pick(1)))
    assert torch.equal(copy.pixel_endmembers(), batch.pixel_endmembers()[1])


def test_a_nan_pixel_is_masked_and_leaves_the_rest_right(generator):
    maps = simplex(8, 8, 4)
    whole = generator.render(maps)
    maps[1, 2] = torch.nan
    holed = generator.render(maps)
    assert (~holed.mask).nonzero().tolist() == [[1, 2]] and holed.cube[1, 2].isnan().all()
    assert torch.equal(holed.cube[holed.mask], whole.cube[holed.mask])
    assert generator.render(maps, snr=20).cube[holed.mask].isfinite().all()


def test_empty_input(generator):
    assert generator.sample("water", 0).shape == (0, 198)
    assert generator.render(torch.ones(0, 5, 4), snr=20).pixel_endmembers().shape == (0, 5, 4, 198)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: g.render(simplex(5, 5, 3)), r"4 materials, not \[5, 5, 3\]"),
        (lambda g: g.render(torch.rand(5, 5, 4) + 1), "must sum to 1"),
        (lambda g: g.render(simplex(5, 5, 4), truncation=-1), "truncation must be at least 0"),
        (lambda g: g.render(simplex(5, 5, 4), min_purity=float("nan")), "min_purity"),
        (lambda g: g.render(simplex(5, 5, 4), snr="loud"), "decibels or 'learned'"),
        (lambda g: g.maps(9, proportions=[1, 2]), "must be 4 numbers"),
        (lambda g: g.maps(9, feature_size=0), "feature_size must be from 0.25 to 16"),
        (lambda g: g.sample(4, 1), "material must be from 0 to 3"),
        (lambda g: g.sample("snow", 1), "one of 'tree'"),
    ],
)
def test_bad_arguments(generator, call, message):
    with pytest.raises(ValueError, match=message):
        call(generator)


def test_a_saved_generator_is_the_same(generator, tmp_path):
    generator.save(tmp_path / "copy.safetensors")
    maps = simplex(6, 6, 4)
    copy = hf.gan.load(tmp_path / "copy.safetensors")
    assert copy.render(maps, snr="learned") == generator.render(maps, snr="learned")
    assert torch.equal(copy.maps(50), generator.maps(50))
    assert [file.name for file in tmp_path.iterdir()] == ["copy.safetensors"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-100], "is damaged or is not a generator file"),
        (lambda data: b"", "is damaged or is not a generator file"),
        (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "do not match its checksum"),
        (lambda data: data.replace(b"water", b"wafer"), "do not match its checksum"),
        (lambda data: data.replace(b'"format_version":"2"', b'"format_version":"9"'), "upgrade"),
        (lambda data: safetensors.torch.save({"w": torch.ones(1)}), "not an hsiforge generator"),
        (lambda data: files.encode("generator", {}, {"slopes": [0, 0]}), "not a valid generator"),
    ],
)
def test_a_damaged_file_gives_one_line(generator, tmp_path, damage, message):
    path = tmp_path / "bad.safetensors"
    path.write_bytes(damage(generator.to_bytes()))
    with pytest.raises(ValueError, match=f"bad.safetensors .*{message}") as caught:
        hf.gan.load(path)
    assert "\n" not in str(caught.value)


def test_a_file_with_any_part_missing_or_misshapen_is_refused(generator):
    tensors, settings = files.decode("generator", generator.to_bytes(), "jasper")
    for name in tensors.keys() - {"wavelengths"}:
        rest = {key: value for key, value in tensors.items() if key != name}
        for changed in rest, rest | {name: tensors[name].flatten()[None, :3]}:
            with pytest.raises(ValueError, match="not a valid generator"):
                hf.gan.Generator.from_bytes(files.encode("generator", changed, settings), name)
