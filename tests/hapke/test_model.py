import numpy as np
import pytest
import torch

import hsiforge as hf
from helpers import simplex
from hsiforge import hapke

BASALT = hf.Photometry(b=0.42, c=0.32, h=0.14, b0=0.16, roughness=25)
SLANT = hf.Geometry(60, 20, 130)


def test_a_number_gives_a_number_and_the_radiance_factor_is_times_cos_i():
    factor = hapke.reflectance(0.6, SLANT, BASALT)
    radiance = hapke.reflectance(0.6, SLANT, BASALT, radiance_factor=True)
    assert isinstance(factor, float) and radiance == pytest.approx(factor / 2, rel=1e-14)
    assert hapke.albedo(radiance, SLANT, BASALT, radiance_factor=True) == pytest.approx(
        0.6, rel=1e-13
    )


def test_a_spectrum_spreads_over_many_geometries_and_parameters_can_vary_by_band():
    w, incidence, lobes = (
        np.linspace(0.1, 0.9, 5),
        np.array([[10.0, 30, 50]]),
        np.linspace(0, 0.6, 5),
    )
    found = hapke.reflectance(w, hf.Geometry(incidence), BASALT)
    assert found.shape == (1, 3, 5)
    np.testing.assert_allclose(found[0, 1], hapke.reflectance(w, hf.Geometry(30), BASALT))
    by_band = hapke.reflectance(np.tile(w, (2, 1))[..., None], SLANT, hf.Photometry(b=lobes))[
        ..., 0
    ]
    np.testing.assert_allclose(
        by_band[1],
        [hapke.reflectance(a, SLANT, hf.Photometry(b=b)) for a, b in zip(w, lobes, strict=True)],
    )


def test_out_may_be_the_input():
    w = np.random.default_rng(0).random((4, 5, 30), "f4")
    values = w.copy()
    assert hapke.reflectance(values, SLANT, BASALT, out=values) is values
    hapke.albedo(values, SLANT, BASALT, out=values)
    np.testing.assert_allclose(values, w, atol=1e-5)


def test_phase_angles_give_back_the_azimuth():
    i, e, psi = np.radians(np.random.default_rng(0).uniform(1, [88, 88, 179], (500, 3)).T)
    phase = np.arccos(np.cos(i) * np.cos(e) + np.sin(i) * np.sin(e) * np.cos(psi))
    np.testing.assert_allclose(
        hf.Geometry.from_phase(*np.degrees([i, e, phase])).azimuth, np.degrees(psi), atol=1e-6
    )
    edges = hf.Geometry.from_phase([0, 30, 30, 30], [20, 20, 20, 20], [20, 9.9, 50.1, 70]).azimuth
    np.testing.assert_allclose(edges, [0, 0, 180, np.nan], atol=1e-6)


def test_mass_and_cross_section_fractions():
    found = hapke.cross_section_fractions([0.5, 0.5], density=[3, 3], grain_size=[10, 40])
    np.testing.assert_allclose(found, [0.8, 0.2])
    mass, grains = simplex(9, 3), ([2.7, 3.3, 5.2], [45, 60, 5])
    torch.testing.assert_close(
        hapke.mass_fractions(hapke.cross_section_fractions(mass, *grains), *grains), mass
    )


@pytest.mark.parametrize("mixture", [hapke.intimate, hapke.areal])
def test_mixtures_with_gradients_equal_the_fused_ones(mixture):
    shares, albedos = simplex(4, 2, dtype=torch.float64), torch.rand(2, 5, dtype=torch.float64)
    lobes = torch.tensor([0.2, 0.5], dtype=torch.float64)

    def cube(albedos, lobes):
        return mixture(shares, albedos, SLANT, hf.Photometry(b=lobes))

    fused = cube(albedos, lobes)
    torch.testing.assert_close(cube(albedos.requires_grad_(), lobes.requires_grad_()), fused)
    assert torch.autograd.gradcheck(cube, (albedos, lobes))


def test_a_bad_parameter_in_a_map_spoils_only_its_pixel():
    found = hapke.reflectance(np.full((4, 2), 0.5), SLANT, hf.Photometry(b=[0.3, 1, -0.1, np.nan]))
    assert np.isnan(found).all(1).tolist() == [False, True, True, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hf.Photometry(b=1), "b must be below 1"),
        (lambda: hf.Photometry(c=-0.3), "c must be from 0 to 1"),
        (lambda: hf.Geometry(emergence=-10), "emergence must not be negative"),
        (lambda: hapke.reflectance(0.5, SLANT, h_function="2012"), "h_function must be one of"),
        (lambda: hapke.reflectance(0.5, BASALT, SLANT), "geometry must be a Geometry"),
        (lambda: hapke.albedo(np.ones((5, 5, 9)), hf.Geometry(np.ones((5, 5, 1)))), "pixel axes"),
        (lambda: hapke.albedo(np.ones((5, 5, 9)), SLANT, hf.Photometry(b=np.zeros(9))), "by band"),
        (
            lambda: hapke.intimate([0.5, 0.5], [[0.5], [1.2]], SLANT),
            r"albedos must lie in \[0, 1\]",
        ),
        (lambda: hapke.intimate([1.0], [[0.5]], SLANT, hf.Photometry(b=[0, 0])), "one value per"),
        (lambda: hapke.mass_fractions([0.5, 0.5], [1, 0], 1), "density must be positive"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
