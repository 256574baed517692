"""Porosity, coherent backscatter, the other phase functions, and parameters by band."""

import numpy as np
import pytest
import torch

import hsiforge as hf
from helpers import FLOATS, assert_close, simplex
from hsiforge import hapke
from hsiforge.hapke import per_band
from reference import hapke_2012

# Each one's definition, and ranges of b and c in which it is positive.
FORMS = {
    "double-hg-2012": (hapke_2012.double_henyey_greenstein, (0, 0.7), (-1, 1)),
    "hg": (hapke_2012.henyey_greenstein, (-0.7, 0.7), (0, 0)),
    "legendre": (hapke_2012.legendre, (-0.8, 0.8), (0, 0.8)),
}
LUNAR = {"b": 0.23, "c": 1.1, "bs0": 1.7, "hs": 0.07, "roughness": 23.657}


def between(low, high, *shape):
    return low + (high - low) * torch.rand(shape, dtype=torch.float64)


def angles(*shape):
    return [between(0, top, *shape) for top in (85, 85, 180)]


def parameters(form, *shape):
    _, b, c = FORMS[form]
    ranges = {"b": b, "c": c, "h": (0.01, 0.3), "b0": (0, 2), "roughness": (1, 40)}
    ranges |= {"porosity": (1.01, 2.5), "bc0": (0, 1), "hc": (0.002, 1)}
    return {name: between(*ends, *shape) for name, ends in ranges.items()}


def phase_angle(i, e, psi):
    i, e, psi = np.radians([i, e, psi])
    return np.degrees(
        np.arccos(np.clip(np.cos(i) * np.cos(e) + np.sin(i) * np.sin(e) * np.cos(psi), -1, 1))
    )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("form", FORMS)
def test_equals_the_formulas_of_isis(device, dtype, form):
    count = 400
    own = {name: each.to(dtype) for name, each in parameters(form, count).items()}
    (i, e, psi), w = (each.to(dtype) for each in angles(count)), torch.rand(count, dtype=dtype)
    filling = between(0, 0.7, count)
    if form == "double-hg-2012":
        own["b"][:40], own["c"][:40] = 0.23, between(1, 1.3, 40)
    for at, each in enumerate([i, e, filling, own["h"], own["hc"], own["bc0"], own["roughness"]]):
        each[at::17] = 0
    own["porosity"] = hapke.porosity_factor(filling).to(dtype)
    g = phase_angle(i.double(), e.double(), psi.double())
    g[0], e[0] = 0, i[0]
    names = "b", "c", "bc0", "hc", "b0", "h", "roughness"
    rows = zip(
        *(each.tolist() for each in (i, e, g, w, *map(own.get, names), filling)), strict=True
    )
    wanted = torch.tensor(
        [hapke_2012.radiance_factor(*row, FORMS[form][0]) for row in rows], dtype=torch.float64
    )

    geometry = hf.Geometry(*(each.to(device) for each in (i, e, psi)))
    photometry = hf.Photometry(**{k: v.to(device) for k, v in own.items()}, phase_function=form)
    found = hapke.reflectance(
        w[:, None].to(device), geometry, photometry, "2002", radiance_factor=True
    )
    tolerance = 1e-8 if dtype == torch.float64 else 1e-4
    torch.testing.assert_close(found[:, 0].cpu().double(), wanted, rtol=tolerance, atol=0)


def test_published_lunar_parameters_mean_what_they_do_in_isis(data):
    (path,) = (data / "missions/isis").glob("*wbhs*.cub")
    import rasterio

    with rasterio.open(path) as file:
        maps = file.read().astype(np.float64).reshape(7, 9, 4, 11)  # bands, w to phi, the map
    photometry, albedo = hf.io.read_photometry(path), maps[:, 0].transpose(1, 2, 0)
    assert photometry.phase_function == "double-hg-2012"
    wanted = np.vectorize(lambda *own: hapke_2012.radiance_factor(55, 20, 60, *own))(
        *maps.swapaxes(0, 1)
    )
    geometry = hf.Geometry.from_phase(55.0, 20.0, 60.0)
    found = hapke.reflectance(albedo, geometry, photometry, radiance_factor=True)
    np.testing.assert_allclose(found, wanted.transpose(1, 2, 0), rtol=1e-8)


def test_c_is_that_of_2012_and_so_is_the_h_function():
    ours = hf.Photometry(b=0.23, c=0.7, b0=1.7, h=0.07, roughness=23.657)
    published = hf.Photometry.from_hapke_2012(**LUNAR | {"c": 0.4})
    assert hapke.reflectance(0.4, hapke.LABORATORY, published) == pytest.approx(
        hapke.reflectance(0.4, hapke.LABORATORY, ours, "2002"), rel=1e-14
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-9)])
@pytest.mark.parametrize("by_band", [False, True])
def test_round_trip(form, dtype, tolerance, by_band):
    w = torch.rand(30_000, 24, dtype=dtype)
    w[:, :6] = torch.tensor([0, 1, 1e-12, 1 - 1e-7, 1e-4, 1 - 1e-4])
    own = parameters(form, len(w))
    if form == "double-hg-2012":  # as on the Moon, where c passes 1 only with wide lobes
        own["b"][::3], own["c"][::3] = between(0.1, 0.28, 10_000), between(1, 1.25, 10_000)
    if by_band:
        own |= {name: per_band(own[name][:24]) for name in own.keys() - {"roughness", "porosity"}}
    model = hf.Geometry(*angles(len(w))), hf.Photometry(**own, phase_function=form)
    assert (hapke.albedo(hapke.reflectance(w, *model), *model) - w).abs().max() <= tolerance


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("convert", [hapke.reflectance, hapke.albedo, hapke.corrected])
@pytest.mark.parametrize("by_band", [False, True])
def test_gradcheck(form, convert, by_band):
    own = parameters(form, 2 if by_band else 3)
    own = {name: each for name, each in own.items() if (name, form) != ("c", "hg")}
    inputs = between(0.02, 0.1, 3, 2), *(0.8 * each + 1 for each in angles(3)), *own.values()

    def model(values, i, e, psi, *rest):
        given = dict(zip(own, map(per_band, rest) if by_band else rest, strict=True))
        return convert(values, hf.Geometry(i, e, psi), hf.Photometry(**given, phase_function=form))

    assert torch.autograd.gradcheck(model, [each.requires_grad_() for each in inputs])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("form", "h_function", "shape", "pixels", "banded"),
    [
        ("double-hg-2012", None, (7, 7, 7), (7, 7), ("b", "c", "h", "b0", "bc0", "hc")),
        ("legendre", "1981", (3, 5, 37), (5,), ("b", "c", "h", "b0", "bc0", "hc")),
        ("hg", "1993", (2, 3, 600), (2, 1), ("b", "c", "h", "b0", "bc0", "hc")),
        ("double-hg-2012", None, (7,), (), ("b",)),
        ("double-hg-2012", "1981", (4, 3, 9), (4, 3), ("b", "roughness", "porosity")),
    ],
)
def test_parameters_by_band_equal_one_band_at_a_time(
    device, dtype, form, h_function, shape, pixels, banded
):
    w, geometry = (
        0.98 * torch.rand(shape, dtype=dtype),
        hf.Geometry(*(a.to(dtype) for a in angles(*pixels))),
    )
    table = {name: each.to(dtype) for name, each in parameters(form, shape[-1]).items()}
    shared = {name: each[0].item() for name, each in table.items()}
    photometry = hf.Photometry(
        **shared | {name: per_band(table[name]) for name in banded}, phase_function=form
    )
    found = hapke.reflectance(w.to(device), geometry, photometry, h_function)
    for band in range(0, shape[-1], 1 + shape[-1] // 20):
        own = hf.Photometry(
            **shared | {n: table[n][band].item() for n in banded}, phase_function=form
        )
        wanted = hapke.reflectance(w[..., band, None].double(), geometry, own, h_function)
        assert_close(found[..., band, None], wanted, 2e-5, 1e-11)
    assert hapke.albedo(found, geometry, photometry, h_function, out=found) is found
    assert_close(found, w, 2e-5, 1e-11)


def test_parameters_by_pixel_and_band_are_done_in_parts(monkeypatch):
    w, b, geometry = torch.rand(9, 8, 5), 0.6 * torch.rand(9, 8, 5), hf.Geometry(*angles(9, 8))
    each = hf.Geometry(*(angle[..., None] for angle in geometry.values()))
    wanted = hapke.reflectance(w[..., None], each, hf.Photometry(b=b))[..., 0]
    monkeypatch.setattr("hsiforge.hapke.model._CPU_TERMS", 17)
    torch.testing.assert_close(hapke.reflectance(w, geometry, hf.Photometry(b=per_band(b))), wanted)


def test_a_bad_parameter_spoils_only_its_band():
    photometry = hf.Photometry(b=per_band([0.3, 1, -0.1, np.nan]))
    for convert in hapke.reflectance, hapke.albedo:
        found = convert(np.full((2, 4), 0.2), hapke.LABORATORY, photometry)
        assert np.isnan(found).tolist() == [[False, True, True, True]] * 2


@pytest.mark.parametrize("mixture", [hapke.intimate, hapke.areal])
@pytest.mark.parametrize("lobes", [(4,), (3, 4)])
def test_mixtures_take_parameters_by_band(mixture, lobes):
    shares, albedos, b = simplex(5, 6, 3), torch.rand(3, 4), 0.6 * torch.rand(lobes)
    geometry, roughness = hf.Geometry(*angles(5, 6)), [10, 20, 30]
    found = mixture(shares, albedos, geometry, hf.Photometry(b=per_band(b), roughness=roughness))
    for band in range(4):
        own = hf.Photometry(b=b[..., band], roughness=roughness)
        torch.testing.assert_close(
            found[..., [band]], mixture(shares, albedos[:, [band]], geometry, own)
        )


def test_correction_is_the_model_at_the_standard_geometry_even_beyond_its_range():
    w, geometry = torch.rand(50, 9, dtype=torch.float64), hf.Geometry(*angles(50))
    photometry, standard = hf.Photometry.from_hapke_2012(**LUNAR), hf.Geometry(45, 10, 90)
    w[:, 0], w[:, 1], excess = 1, 1e-9, torch.tensor([1.1, -1e6, *[1] * 7], dtype=torch.float64)
    seen, wanted = (
        excess * hapke.reflectance(w, each, photometry) for each in (geometry, standard)
    )
    found = hapke.corrected(seen, geometry, photometry, standard=standard)
    torch.testing.assert_close(found, wanted, rtol=1e-5, atol=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hf.Photometry(c=1.1), "from_hapke_2012"),
        (lambda: hf.Photometry(b0=0.2), "b0 does nothing without h"),
        (lambda: hf.Photometry.from_hapke_2012(bs0=1.7), "bs0 does nothing without hs"),
        (lambda: hf.Photometry(bc0=[0.2]), "bc0 does nothing without hc"),
        (lambda: hf.Photometry(porosity=0.4), "hapke.porosity_factor"),
        (lambda: hf.Photometry(b=-1, phase_function="hg"), "b must be above -1"),
        (lambda: hf.Photometry(phase_function="mie"), "phase_function must be one of"),
        (lambda: per_band(0.3), "not one number"),
        (lambda: hapke.albedo(np.ones(7), hf.Geometry(), hf.Photometry(b=np.zeros(7))), "per_band"),
        (
            lambda: hapke.albedo(np.ones((7, 7, 7)), hf.Geometry(), hf.Photometry(b=np.zeros(7))),
            "per_band",
        ),
        (
            lambda: hapke.albedo(np.ones(6), hf.Geometry(), hf.Photometry(b=per_band(np.zeros(7)))),
            "b has 7 bands",
        ),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_parameters_by_band_can_be_mapped_and_compiled():
    w, b, geometry = torch.rand(2, 3, 4), 0.6 * torch.rand(2, 4), hf.Geometry(60 * torch.rand(3))

    def reflect(w, b):
        return hapke.reflectance(w, geometry, hf.Photometry(b=per_band(b)))

    wanted = torch.stack([reflect(*each) for each in zip(w, b, strict=True)])
    torch.testing.assert_close(torch.vmap(reflect)(w, b), wanted)
    torch.testing.assert_close(torch.compile(reflect, backend="aot_eager")(w[0], b[0]), wanted[0])
