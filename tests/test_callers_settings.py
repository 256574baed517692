"""What a caller sets for their own model changes nothing that hsiforge computes."""

import dataclasses
from contextlib import contextmanager

import pytest
import torch

import hsiforge as hf
from helpers import minerals
from hsiforge.recipe import preset_names


@contextmanager
def default_device():
    torch.set_default_device("meta")  # where anything that is made by default has no values
    try:
        yield
    finally:
        torch.set_default_device(None)


@contextmanager
def default_dtype():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


SETTINGS = [default_device, default_dtype, lambda: torch.autocast("cpu", torch.bfloat16)]
SENSOR = {"snr": {"min": 20, "max": 30}, "blur": 1.2, "stripes": 0.01, "dead_bands": 2}


def truth(scene):
    return scene.fields(), scene.pixel_endmembers(), scene.wavelengths


def preset(name, **changes):
    return lambda *_: truth(hf.Recipe.load(name, size=13, **changes).scene(1))


def strips(*_):
    return [
        truth(make()) for make in hf.Recipe.load("regolith", size=9, sensor=SENSOR).strips(0, 4)
    ]


def archive(scene, folder):
    return truth(hf.write_archive(hf.Recipe.load("samson", size=6), folder / "a.zarr", 2)[1])


def export(scene, folder):
    hf.write_scene(scene, folder / "a.npz")
    return truth(hf.read_scene(folder / "a.npz"))


def training(preset):
    def run(scene, _):
        generator = hf.gan.train(scene, preset, epochs=1, progress=False)
        return truth(generator.render(scene.abundances)), hf.gan.realism(generator, scene).pure

    return run


def unmixer(name, **options):
    return lambda scene, _: getattr(hf.unmix, name)(scene.cube, 4, **options)


def gradients(scene, _):
    inputs = [each.clone().requires_grad_() for each in (scene.abundances, scene.endmembers)]
    return torch.autograd.grad(hf.total_variation(hf.mix(*inputs)), inputs)


JOBS = {
    **{name: preset(name) for name in preset_names()},
    "sensor": preset("samson", sensor=SENSOR | {"bands": [500, 600, 700]}),
    "field": preset("samson", abundances={"kind": "field", "length": 2.5}),
    "strips": strips,
    "archive": archive,
    "export": export,
    "training": training("default"),
    "the paper's training": training("paper"),
    **{name: unmixer(name) for name in ("vca", "nfindr", "nabo", "sisal", "spice")},
    "nmf": unmixer("nmf", iterations=20),
    "cnnaeu": unmixer("cnnaeu", epochs=1, patch_size=8, patches=4),
    "fcls": lambda s, _: [f(s.cube, s.endmembers) for f in (hf.unmix.fcls, hf.unmix.ucls)],
    "score": lambda s, _: (
        hf.metrics.score(s, s.endmembers + 0.01, s.abundances).reconstruction_rmse
    ),
    "gradients": gradients,
    "sample": lambda *_: (hf.gan.load("urban").sample(1, 5), hf.gan.load("urban").endmembers()),
    "starts": lambda *_: hf.abundance.automaton(hf.abundance.voronoi(9, 3), until_purity=0.9),
    "terrain": lambda *_: dataclasses.astuple(hf.terrain.illuminate(hf.terrain.bowl(9))[0]),
    "hapke": lambda s, _: hf.hapke.intimate(
        s.abundances, s.endmembers, hf.Geometry(), hf.Photometry(b=[0.1] * 4)
    ),
    "resample": lambda s, _: hf.sensor.resample(s.cube, s.wavelengths, [500, 600]),
}


@pytest.mark.parametrize("job", JOBS)
def test_results_are_the_same(job, tmp_path):
    scene = minerals(size=16)
    found = []
    for at, setting in enumerate(SETTINGS):  # first, so that no cache hides them
        with setting():
            found.append(JOBS[job](scene, tmp_path / str(at)))
    torch.testing.assert_close(found, [JOBS[job](scene, tmp_path)] * len(found), rtol=0, atol=0)
