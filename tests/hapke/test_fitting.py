import numpy as np
import pytest
import torch

import hsiforge as hf
from hsiforge import hapke

BASALT = {"b": 0.42, "c": 0.32, "h": 0.14, "b0": 0.16, "roughness": 25}
MOON = {"b": 0.23, "c": 1.1, "h": 0.07, "b0": 1.7, "roughness": 23.657}


def views(*shape):
    return hf.Geometry(*(top * torch.rand(shape, dtype=torch.float64) for top in (75, 75, 180)))


@pytest.mark.parametrize(
    ("form", "truth"),
    [
        ("double-hg", BASALT),
        ("double-hg-2012", MOON),
        ("hg", {"b": -0.3, "h": 0.06, "b0": 1.0, "roughness": 12}),
        ("legendre", {"b": -0.4, "c": 0.25, "h": 0.1, "b0": 0.8, "roughness": 35}),
    ],
)
def test_exact_views_give_the_parameters_back(form, truth):
    geometry, albedo = views(150), torch.tensor([0.1, 0.6, 0.99], dtype=torch.float64)
    observed = hapke.reflectance(albedo, geometry, hf.Photometry(**truth, phase_function=form))
    observed[::7, 1] = torch.nan
    fit = hapke.fit_photometry(observed, geometry, hf.Photometry(phase_function=form))
    assert {name: float(each) for name, each in fit.values.items()} == pytest.approx(
        truth, rel=1e-4
    )
    torch.testing.assert_close(fit.albedo, albedo, rtol=1e-5, atol=0)
    assert fit.misfit < 1e-8 and fit.photometry.phase_function == form


def test_errors_by_band_are_the_scatter_between_bands():
    geometry, free = views(120), ("b", "c", "roughness")
    clean = hapke.reflectance(torch.full([150], 0.5).double(), geometry, hf.Photometry(**BASALT))
    noisy = clean + 1e-3 * torch.randn_like(clean)
    fit = hapke.fit_photometry(
        noisy, geometry, hf.Photometry(h=0.14, b0=0.16), free=free, by_band=True
    )
    for name in free:
        scores = (fit.values[name] - BASALT[name]) / fit.errors[name]
        assert abs(scores.mean()) < 0.3 and 0.8 < scores.std() < 1.2
    assert fit.misfit == pytest.approx(1e-3, rel=0.05)


@pytest.mark.parametrize("by_band", [False, True])
def test_regions_are_fitted_apart_and_the_result_corrects_a_view(by_band, caplog):
    regions, albedo = (
        np.repeat([[2, 2, 7, 7, 7, 0]], 9, 0),
        np.random.default_rng(0).random((9, 6, 3)),
    )
    regions[0, 5] = 9
    lobes = np.where(regions == 2, 0.2, 0.5)[..., None] + by_band * np.array([0, 0.05, 0.1])
    truth = hf.Photometry(b=hapke.per_band(lobes), c=0.7, roughness=20)
    angles = np.array(views(4, 9, 6).values())
    observed = np.stack(
        [hapke.reflectance(albedo, hf.Geometry(*each), truth) for each in angles.swapaxes(0, 1)]
    )
    observed[1:, 0, 5] = np.nan
    fit = hapke.fit_photometry(
        observed,
        hf.Geometry(*angles),
        hf.Photometry(roughness=20),
        free=("b", "c"),
        by_band=by_band,
        regions=regions,
        pixels=12,
    )
    assert fit.regions == (2, 7, 9) and "region 9 has too few" in caplog.text
    np.testing.assert_allclose(
        fit.values["b"][:2].reshape(2, -1), lobes[0, [0, 2], : 3 if by_band else 1], atol=1e-6
    )
    albedo[:, 5] = np.nan
    np.testing.assert_allclose(fit.albedo, albedo, atol=1e-6)
    np.testing.assert_allclose(
        hapke.albedo(observed[0], hf.Geometry(*angles[:, 0]), fit.photometry), albedo, atol=1e-6
    )


def test_each_view_may_have_one_geometry_and_what_it_cannot_tell_is_said(caplog):
    geometry = hf.Geometry([20, 40, 60], 0, 0)
    observed = hapke.reflectance(
        torch.rand(3, 3, 1, 4).expand(3, 3, 3, 4), geometry, hf.Photometry(b=0.3)
    )
    observed = observed.movedim(2, 0)
    assert hapke.fit_photometry(observed, geometry, free=["b"]).values["b"] == pytest.approx(
        0.3, abs=1e-4
    )
    assert not caplog.text
    hapke.fit_photometry(observed + 1e-3 * torch.randn_like(observed), geometry)
    assert "do not determine" in caplog.text


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((1, 5), {}, "2 views or more"),
        ((3, 1), {}, "too few values"),
        ((3, 5), {"free": ["w"]}, "a free parameter must be"),
        ((3, 5), {"free": ["b0"]}, "b0 does nothing while h is 0"),
        ((3, 4, 5), {"regions": [0.5, 1, 1, 1]}, "whole numbers"),
        ((3, 4, 5), {"regions": [1, 1]}, "regions must have shape"),
        ((3, 4, 5), {"geometry": hf.Geometry([1, 2, 3, 4])}, "for each of the 3 views"),
    ],
)
def test_bad_arguments(shape, options, message):
    with pytest.raises(ValueError, match=message):
        hapke.fit_photometry(np.full(shape, 0.2), **{"geometry": hf.Geometry(30)} | options)
