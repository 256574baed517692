import pytest
import torch
from scipy import stats

import hsiforge as hf
from helpers import simplex
from hsiforge.gan import default_preset, paper_preset, training
from hsiforge.gan.model import Pixels
from reference.render import network


def toy_scene(materials=2, bands=12, size=40):
    """Each material's brightness is skewed, which no Gaussian fit can learn."""
    maps, means = simplex(size, size, materials) ** 3, 0.2 + 0.5 * torch.rand(materials, bands)
    maps /= maps.sum(-1, keepdim=True)
    brightness = 0.8 + 0.2 * torch.empty_like(maps).exponential_()
    cube = (maps * brightness) @ means + 0.002 * torch.randn(size, size, bands)
    return hf.Scene(cube, torch.ones(size, size, dtype=torch.bool), maps, means)


def test_the_default_learns_the_mean_the_spread_and_the_shape():
    real = toy_scene()
    generator = hf.gan.train(real, epochs=40)
    torch.testing.assert_close(generator.endmembers(), real.endmembers, rtol=0.05, atol=0)
    for material, mean in enumerate(real.endmembers):
        brightness = generator.sample(material, 5000).sum(1) / mean.sum()
        assert brightness.std() == pytest.approx(0.2, rel=0.15)
        assert stats.skew(brightness) > 0.8


def test_the_paper_preset_learns_to_tell_the_materials_apart():
    real = toy_scene()
    early, generator = (hf.gan.train(real, "paper", epochs=epochs) for epochs in (1, 150))
    assert generator.widths == [11, 16, 64, 12] and generator.scale is generator.texture is None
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
        fields["layers"],
        fields["slopes"],
    )
    torch.testing.assert_close(
        each[material, range(paper_preset.BATCH)], batch.fake[0] * real.cube.max()
    )


def test_the_exported_default_network_has_the_fitted_moments():
    model = default_preset.DefaultModel(Pixels.of(toy_scene()), torch.Generator())
    model.parameters[-1].detach().normal_(0, 0.1)
    generator = hf.gan.Generator(**model.export(), names=("a", "b"))
    samples = generator.sample(1, 100_000).double()
    torch.testing.assert_close(samples.mean(0), model.means[1], rtol=0, atol=3e-3)
    torch.testing.assert_close(
        samples.T.cov(), model.bases[1].T @ model.bases[1], rtol=0.03, atol=1e-5
    )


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
    if kind == "holes":
        real.cube[::3, ::2, 4] = torch.nan
    elif kind.startswith("no"):
        maps = hf.abundance.limit(real.abundances, 0.6 if kind == "no pure pixels" else 1)
        real = real.replace(cube=maps @ real.endmembers, abundances=maps)
    generator = hf.gan.train(real, preset, epochs=1)
    cube = generator.render(real.abundances).cube
    assert cube.isfinite().all()
    if preset == "default":
        assert cube.mean() == pytest.approx(float(real.cube.nanmean()), rel=0.15)


def test_training_on_the_gpu(gpu):
    real = toy_scene()
    torch.testing.assert_close(
        hf.gan.train(real, epochs=2, device=gpu).endmembers(), real.endmembers, rtol=0.05, atol=0
    )
    assert hf.gan.train(real, "paper", epochs=2, device=gpu).sample(0, 5).isfinite().all()


def test_scenes_that_cannot_teach_are_refused():
    real = toy_scene()
    absent = torch.cat([real.abundances, 0 * real.abundances[..., :1]], -1)
    for changes, message in [
        ({"abundances": None}, "no abundances"),
        ({"abundances": 2 * real.abundances}, "must sum to 1"),
        ({"abundances": absent}, "material 2 is at most 0 of any pixel"),
        ({"cube": 0 * real.cube}, "no usable pixel"),
    ]:
        with pytest.raises(ValueError, match=message):
            hf.gan.train(real.replace(**changes))
