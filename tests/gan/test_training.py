import sys

import pytest
import torch
from scipy import stats

import hsiforge as hf
from helpers import minerals, simplex
from hsiforge.gan import default_preset, examples, paper_preset, stepping, training
from hsiforge.gan.model import Pixels
from reference.components import codes_of
from reference.render import network


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    """Toy scenes need less of the fits that `epochs` does not shorten."""
    monkeypatch.setattr(default_preset, "_WARM_STEPS", 500)
    monkeypatch.setattr("hsiforge.gan.learning.atlas._ROUNDS", 2)


def toy_scene(materials=2, bands=12, size=40):
    """Each material's brightness is skewed, which no Gaussian fit can learn."""
    maps, means = simplex(size, size, materials) ** 3, 0.2 + 0.5 * torch.rand(materials, bands)
    maps /= maps.sum(-1, keepdim=True)
    brightness = 0.8 + 0.2 * torch.empty_like(maps).exponential_()
    cube = (maps * brightness) @ means + 0.002 * torch.randn(size, size, bands)
    return hf.Scene(cube, torch.ones(size, size, dtype=torch.bool), maps, means)


@pytest.mark.slow
def test_the_default_learns_the_mean_the_spread_and_the_shape():
    real = toy_scene()
    generator = hf.gan.train(real, epochs=40)
    torch.testing.assert_close(generator.endmembers(), real.endmembers, rtol=0.05, atol=0)
    for material, mean in enumerate(real.endmembers):
        brightness = generator.sample(material, 5000).sum(1) / mean.sum()
        assert brightness.std() == pytest.approx(0.2, rel=0.15)
        assert stats.skew(brightness) > 0.8


@pytest.mark.slow
def test_the_paper_preset_learns_to_tell_the_materials_apart():
    real = toy_scene()
    early, generator = (hf.gan.train(real, "paper", epochs=epochs) for epochs in (1, 150))
    assert generator.spectra.widths == [11, 16, 64, 12]
    assert (
        generator.scale is generator.spectra.texture is generator.layout is generator.noise is None
    )
    assert torch.cdist(generator.endmembers(), real.endmembers).argmin(1).tolist() == [0, 1]
    before, after = (
        (each.endmembers() - real.endmembers).abs().mean() for each in (early, generator)
    )
    assert after < before / 3


def test_the_exported_paper_network_is_the_trained_one(monkeypatch):
    monkeypatch.setattr(paper_preset, "DROPOUT", 0)
    real = toy_scene(3)
    model = paper_preset.PaperModel(Pixels.of(real), torch.Generator())
    codes = torch.randn(1, paper_preset.BATCH, paper_preset.LATENT)
    monkeypatch.setattr(model, "_codes", lambda *shape: codes)
    batch, fields = model.draw(1), model.export()
    purity, material = batch.labels[0].max(1)
    each = network(
        torch.cat([codes[0], purity[:, None]], 1).expand(3, -1, -1),
        fields["spectra"].layers,
        fields["spectra"].slopes,
    )
    torch.testing.assert_close(
        each[material, range(paper_preset.BATCH)], batch.fake[0] * real.cube.max()
    )


@pytest.mark.slow
def test_the_exported_default_network_is_the_trained_one(monkeypatch):
    real, normals = toy_scene(3), torch.randn(1, 50, 4)
    model = default_preset.DefaultModel(Pixels.of(real), torch.Generator())
    variation, maps = model.export()["spectra"].variation, simplex(50, 3)
    monkeypatch.setattr(torch, "randn", lambda *shape, **options: normals)
    trained = model._generated(default_preset._LABEL_GAIN * maps[None])[0]
    torch.testing.assert_close(codes_of(variation, maps, normals[0]), trained)


@pytest.mark.slow
def test_several_modes_are_learned():
    real = toy_scene(1, 20)
    kinds = 0.1 * torch.randn(3, 20)
    cube = real.endmembers[0] + kinds[torch.randint(3, (40, 40))] + 0.002 * torch.randn(40, 40, 20)
    samples = hf.gan.train(real.replace(cube=cube), epochs=10).sample(0, 3000)
    gaps, nearest = torch.cdist(samples, real.endmembers[0] + kinds).min(1)
    assert (gaps < 0.25 * torch.pdist(kinds).min()).float().mean() > 0.7
    assert nearest.bincount().min() > 800
    gaussian = (
        cube.mean((0, 1)) + torch.randn(3000, 1600) @ (cube - cube.mean((0, 1))).flatten(0, 1) / 40
    )
    assert (
        torch.cdist(gaussian, real.endmembers[0] + kinds).amin(1) < 0.25 * torch.pdist(kinds).min()
    ).float().mean() < 0.35


@pytest.mark.slow
def test_noise_is_learned_by_band_and_by_signal_and_kept_out_of_the_truth():
    maps, bands = simplex(80, 80, 2) ** 3, 90
    maps /= maps.sum(-1, keepdim=True)
    means = torch.stack([torch.full([bands], 0.03), torch.linspace(0.5, 0.7, bands)])
    floor = 0.002 * (1.5 + torch.sin(torch.arange(bands) / 5))
    spread = (floor**2 + 5e-5 * (maps @ means)).sqrt()
    real = hf.Scene(maps @ means + spread * torch.randn(80, 80, bands), maps[..., 0] >= 0, maps)
    generator = hf.gan.train(real, epochs=2)
    for material, mean in enumerate(means):
        pure, wanted = torch.eye(2)[material].expand(90, 90, 2), (floor**2 + 5e-5 * mean).sqrt()
        clean, noisy = generator.render(pure), generator.render(pure, snr="learned")
        ratios = (noisy.cube - clean.cube).std((0, 1)) / wanted
        assert ratios.median() == pytest.approx(1, abs=0.1) and ratios.log().std() < 0.15
        assert clean.cube.var((0, 1)).sum() < 0.2 * wanted.square().sum()


@pytest.mark.slow
def test_a_material_with_three_pure_pixels_varies_little_and_is_no_brighter_than_the_scene():
    real = toy_scene(3)
    maps = (
        real.abundances * torch.tensor([1, 1, 0.1])
        + torch.tensor([0.3, 0.3, 0]) * real.abundances[..., 2:]
    )
    maps /= maps.sum(-1, keepdim=True)
    maps[0, :3] = torch.tensor([0.05, 0.05, 0.9])
    cube = maps @ real.endmembers * (0.7 + 0.6 * torch.rand(40, 40, 1))
    generator = hf.gan.train(real.replace(cube=cube, abundances=maps), epochs=2)
    assert generator.variability_kept == pytest.approx((1, 1, 0.15))
    brightness = [generator.sample(m, 2000).sum(1) for m in (0, 2)]
    assert (
        brightness[1].std() / brightness[1].mean()
        < 0.05
        < brightness[0].std() / brightness[0].mean()
    )
    assert generator.render(simplex(60, 60, 3), 3.0).pixel_endmembers().max() <= 1.0501 * cube.max()


@pytest.mark.slow
@pytest.mark.parametrize("normalised", [False, True])
def test_endmembers_alone_are_enough_and_the_abundances_are_kept(normalised, tmp_path):
    real = minerals(size=40, alpha=0.1)
    spectra = real.endmembers * (torch.tensor([[3], [9], [0.2], [1]]) if normalised else 1)
    bare = real.replace(abundances=None, endmembers=None)
    hf.gan.train(bare, endmembers=spectra.numpy(), epochs=1).save(tmp_path / "a.safetensors")
    generator = hf.gan.load(tmp_path / "a.safetensors")
    assert (
        generator.names == real.names
        and (generator.abundances - real.abundances).abs().mean() < 0.01
    )
    torch.testing.assert_close(generator.endmembers(), real.endmembers, rtol=0, atol=0.02)
    assert hf.gan.realism(generator, bare, 1).mixed < 0.1


def test_scenes_hold_the_quantity_that_was_learned(tmp_path):
    real, path = toy_scene(size=12).replace(quantity="I/F"), tmp_path / "a.safetensors"
    hf.gan.train(real, "paper", epochs=1).save(path)
    recipe = hf.Recipe.load(path, size=8)
    scenes = hf.gan.load(path).render(real.abundances), recipe.scene(0)
    assert {scene.quantity for scene in scenes} == {"I/F"}
    assert hf.write_archive(recipe, tmp_path / "a.zarr", 1)[0] == scenes[1]


def test_a_class_map_is_enough():
    real, classes = toy_scene(3), torch.tensor([2, 0, 5, 9]).repeat_interleave(10).expand(40, 40)
    cube = real.endmembers[[0, 1, 1, 2]].repeat_interleave(10, 0) * (
        0.9 + 0.2 * torch.rand(40, 40, 1)
    )
    cube[:, 10:20] = 50  # unlabelled, and so never looked at
    generator = hf.gan.train(hf.Scene(cube, real.mask), classes=classes.numpy(), epochs=1)
    assert generator.names == ("class 2", "class 5", "class 9") and generator.abundances is None
    torch.testing.assert_close(generator.endmembers(), real.endmembers, rtol=0.02, atol=0)
    assert generator.maps(70).unique().tolist() == [0, 1]


@pytest.mark.slow
def test_a_large_scene_is_learned_from_tiles_that_include_its_rare_material(monkeypatch):
    monkeypatch.setattr(examples, "_TILES", 2)
    real = toy_scene(3, 6, 330)
    maps = torch.eye(3)[(torch.arange(330) // 30 % 2).expand(330, 330)].clone()
    maps[310:316, 20:26] = torch.eye(3)[2]
    real = real.replace(cube=maps @ real.endmembers, abundances=maps)
    assert examples.sampled(real).mask.sum() <= 5 * 64**2
    generator = hf.gan.train(real, epochs=1)
    torch.testing.assert_close(generator.endmembers(), real.endmembers, rtol=0.01, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_resumed_run_equals_an_unbroken_one_at_any_thread_count(
    preset, tmp_path, monkeypatch, threads
):
    real, path, maps = toy_scene(size=20), tmp_path / "run.checkpoint", simplex(5, 5, 2)
    state = torch.get_rng_state()
    unbroken = hf.gan.train(real, preset, 3, epochs=4).render(maps)
    assert torch.equal(state, torch.get_rng_state())
    assert hf.gan.train(real, preset, 4, epochs=4).render(maps) != unbroken

    ran, run_epoch = [], training.Trainer.run_epoch

    def interrupted_once(trainer, epoch):
        ran.append(epoch)
        if ran == [1, 2, 3]:
            raise KeyboardInterrupt
        run_epoch(trainer, epoch)

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training.Trainer, "run_epoch", interrupted_once)
    threads(3)
    with pytest.raises(KeyboardInterrupt):
        hf.gan.train(real, preset, 3, epochs=4, checkpoint=path)
    assert hf.gan.train(real, preset, 3, epochs=4, checkpoint=path).render(maps) == unbroken
    assert ran == [1, 2, 3, 3, 4] and torch.get_num_threads() == 3
    with pytest.raises(ValueError, match="checkpoint of other data or settings"):
        hf.gan.train(real, preset, 4, epochs=4, checkpoint=path)


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize(
    "kind",
    [
        "holes",
        "no pure pixels",
        "no variability",
        "one material",
        "three bands",
        "many materials",
        "tiny",
        "one row",
    ],
)
def test_awkward_scenes_train(kind, preset):
    shape = {
        "one material": (1, 12, 12),
        "three bands": (4, 3, 16),
        "many materials": (12, 30, 24),
        "tiny": (2, 9, 2),
    }
    real = toy_scene(*shape.get(kind, (3, 12, 16)))
    if kind == "one row":
        real = real.rows(slice(0, 1))
    elif kind == "holes":
        real.cube[::3, ::2, 4] = torch.nan
    elif kind.startswith("no"):
        maps = hf.abundance.limit(real.abundances, 0.6 if kind == "no pure pixels" else 1)
        real = real.replace(cube=maps @ real.endmembers, abundances=maps)
    generator = hf.gan.train(real, preset, epochs=1)
    cube = generator.render(real.abundances).cube
    assert cube.isfinite().all()
    if preset == "default":
        assert (generator.maps(40).sum(-1) - 1).abs().max() < 1e-5
        assert generator.render(real.abundances, snr="learned").cube.isfinite().all()
        assert cube.mean() == pytest.approx(float(real.cube.nanmean()), rel=0.15)


def test_training_on_the_gpu(gpu):
    real = toy_scene()
    torch.testing.assert_close(
        hf.gan.train(real, epochs=2, device=gpu).endmembers(), real.endmembers, rtol=0.05, atol=0
    )
    assert hf.gan.train(real, "paper", epochs=2, device=gpu).sample(0, 5).isfinite().all()


@pytest.mark.parametrize("preset", training.PRESETS)
def test_replayed_steps_on_the_gpu_equal_eager_ones(gpu, monkeypatch, preset):
    monkeypatch.setattr(default_preset, "_WARM_STEPS", 6)
    pixels, results = Pixels.of(toy_scene(size=20)), []
    for rehearsals in 10**9, 1:
        monkeypatch.setattr(stepping, "_REHEARSALS", rehearsals)
        random = torch.Generator(gpu)
        random.manual_seed(0)
        model = training.PRESETS[preset](pixels, random)
        model.steps_per_epoch = 2
        trainer = training.Trainer(model, model.schedule)
        for epoch in 1, 60:  # with a new seed, and for the default preset a new rate
            random.manual_seed(epoch)
            trainer.run_epoch(epoch)
        parts = *model.parameters, *trainer.averages, model.critic.parameters
        results.append([part.detach().cpu() for part in parts])
    torch.testing.assert_close(*results)
    if pretend := sys.modules.get("pretend_cuda"):
        pretend.counts.clear()
        trainer.step()
        assert pretend.counts == {"launches": 1}


def test_scenes_that_cannot_teach_are_refused():
    real = toy_scene()
    absent = torch.cat([real.abundances, 0 * real.abundances[..., :1]], -1)
    for changes, message in [
        ({"abundances": None, "endmembers": None}, "no abundances"),
        ({"abundances": 2 * real.abundances}, "must sum to 1"),
        ({"abundances": absent}, "material 2 is at most 0 of any pixel"),
        ({"cube": 0 * real.cube}, "no usable pixel"),
    ]:
        with pytest.raises(ValueError, match=message):
            hf.gan.train(real.replace(**changes))
    for given, message in [
        ({"materials": 2, "classes": real.mask}, "only one of"),
        ({"classes": real.abundances[..., 0]}, "whole numbers"),
        ({"classes": ~real.mask}, "number of classes must be from 1"),
        ({"endmembers": torch.rand(2, 11)}, r"must have shape \[materials, 12\]"),
        ({"endmembers": torch.eye(2, 12)}, "unexplained"),
    ]:
        with pytest.raises(ValueError, match=message):
            hf.gan.train(real, **given)
