import csv

import pytest
import torch

import hsiforge as hf
from helpers import FLOATS, assert_close, check_op, simplex
from hsiforge.hapke.terms import H_FUNCTIONS
from reference import hapke, linear

LIMITS = torch.tensor([88, 88, 360, 0.85, 1, 1, 1, 45], dtype=torch.float64)


def random_parameters(*shape, dtype=torch.float64, edges=True):
    """[8, *shape]; with `edges`, about a third of each is on one."""
    values = torch.rand(*shape, 8, dtype=torch.float64) * LIMITS
    if edges:
        choices = (
            [0, 88],
            [0, 88],
            [0, 180, -40, -180, 270, 360, 900],
            [0, 0.85],
            [0, 1],
            [0],
            [0, 1],
            [0, 45],
        )
        for column, each in zip(values.unbind(-1), choices, strict=True):
            edge = torch.tensor(each, dtype=torch.float64)[torch.randint(len(each), shape)]
            column.copy_(column.where(torch.rand(shape) > 0.3, edge))
        values[..., 1] = values[..., 1].where(torch.rand(shape) > 0.2, values[..., 0])
    return values.movedim(-1, 0).to(dtype).contiguous()


def model(parameters):
    return hf.Geometry(*parameters[:3]), hf.Photometry(*parameters[3:])


def test_published_values(device, data):
    with (data / "hapke/reference.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 392
    for h_function in H_FUNCTIONS:
        chosen = [row for row in rows if row["h_function"] == h_function]
        names = [
            "w",
            "reflectance_factor",
            "incidence_deg",
            "emergence_deg",
            "azimuth_deg",
            "b",
            "c",
            "h",
            "B0",
            "theta_deg",
        ]
        w, wanted, *parameters = torch.tensor(
            [[float(row[name]) for row in chosen] for name in names],
            dtype=torch.float64,
            device=device,
        )
        found = hf.hapke.reflectance(w[:, None], *model(parameters), h_function)[:, 0]
        tolerance = torch.tensor([5e-6 if "ISIS" in row["source"] else 1e-8 for row in chosen])
        assert ((found - wanted).abs() <= tolerance.to(device) * wanted).all()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("shape", "pixels", "h_function"),
    [
        ((19, 23, 37), (19, 23), "1981"),
        ((401, 1), (401,), "1993"),
        ((3, 5, 7, 3), (5, 1), "2002"),
        ((3, 4, 5, 2), (3, 1, 5), "1981"),
        ((9, 13, 1), (13,), "1981"),
        ((2, 2501), (), "1993"),
        ((1, 1, 1), (1, 1), "2002"),
        ((0, 4), (0,), "1981"),
    ],
)
def test_equals_the_definition_and_inverts_it(device, dtype, shape, pixels, h_function):
    w, parameters = (
        torch.rand(shape, dtype=dtype),
        random_parameters(*pixels, dtype=dtype) if pixels else LIMITS.to(dtype) / 3,
    )
    wanted = hapke.reflectance(w.double(), *hapke.terms(*parameters.double()), h_function)
    given = model(parameters.to(device))
    assert_close(hf.hapke.reflectance(w.to(device), *given, h_function), wanted, 2e-5, 1e-11)
    assert_close(hf.hapke.albedo(wanted.to(device, dtype), *given, h_function), w, 2e-5, 1e-11)


@pytest.mark.parametrize("h_function", H_FUNCTIONS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-9)])
def test_round_trip_over_the_whole_range(dtype, tolerance, h_function):
    w = torch.rand(100_000, 24, dtype=dtype)
    w[:, :6] = torch.tensor([0, 1, 1e-12, 1 - 1e-7, 1e-4, 1 - 1e-4])
    given = *model(random_parameters(len(w), dtype=dtype)), h_function
    found = hf.hapke.albedo(hf.hapke.reflectance(w, *given), *given)
    assert (found - w).abs().max() <= tolerance
    assert found.min() >= 0 and found.max() <= 1 and (found[:, 0] == 0).all()
    torch.testing.assert_close(found[:, 2], w[:, 2], rtol=1e-4, atol=0)


def test_never_a_wrong_albedo_far_outside_the_usual_range():
    parameters = (
        random_parameters(100_000)
        * torch.tensor([1.0226, 1.0226, 1, 1.17, 1, 5, 10, 1.95])[:, None]
    )
    w = torch.rand(100_000, 8, dtype=torch.float64)
    found = hf.hapke.albedo(hf.hapke.reflectance(w, *model(parameters)), *model(parameters))
    assert (found - w).abs().max() < 1e-8


@pytest.mark.parametrize("dtype", FLOATS)
def test_what_has_no_answer_is_nan_there_only(device, dtype):
    nan, inf = torch.nan, torch.inf
    row = torch.tensor([0.2, nan, -0.01, 5.0, inf, 0.0], dtype=dtype, device=device)
    incidence = torch.tensor([30, 90, 120, nan, -1], dtype=dtype, device=device)
    geometry, values = hf.Geometry(incidence), row.expand(5, 6)
    for convert in hf.hapke.albedo, hf.hapke.reflectance:
        missing = convert(values, geometry).isnan().cpu()
        assert missing[1:].all() and missing[0].tolist() == [False, True, True, True, True, False]
    clipped = hf.hapke.albedo(values, geometry, clip=True).cpu()
    assert clipped[1:].isnan().all()
    assert_close(clipped[0, 1:], torch.tensor([nan, 0, 1, 1, 0]), 1e-6)


@pytest.mark.slow_emulated
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("shape", "pixels", "h_function"),
    [((5, 7, 19), (5, 7), "1981"), ((2, 21, 1), (21,), "1993"), ((2, 2100), (1,), "2002")],
)
def test_gradients_equal_the_definitions(device, dtype, shape, pixels, h_function):
    exact = [0.05 + 0.9 * torch.rand(shape), 0.9 * random_parameters(*pixels, edges=False) + 0.05]
    exact = [each.to(dtype).double().requires_grad_() for each in exact]
    upstream = torch.rand(shape, dtype=torch.float64) / shape[-1]
    reflectance = hapke.reflectance(exact[0], *hapke.terms(*exact[1]), h_function)
    wanted = torch.autograd.grad(reflectance, exact, upstream)

    w, parameters = (each.detach().to(device, dtype).requires_grad_() for each in exact)
    given = *model(parameters), h_function
    found = hf.hapke.reflectance(w, *given)
    for mine, theirs in zip(
        torch.autograd.grad(found, (w, parameters), upstream.to(w), retain_graph=True),
        wanted,
        strict=True,
    ):
        assert_close(mine, theirs, 1e-4, 1e-10)
    # There and back is the identity, whatever the parameters.
    in_w, in_parameters = torch.autograd.grad(
        hf.hapke.albedo(found, *given), (w, parameters), upstream.to(w)
    )
    assert_close(in_w, upstream, 1e-4, 1e-10)
    assert_close(in_parameters, torch.zeros_like(parameters), 1e-4, 1e-10)


@pytest.mark.parametrize("h_function", H_FUNCTIONS)
@pytest.mark.parametrize("convert", [hf.hapke.reflectance, hf.hapke.albedo])
def test_gradcheck(convert, h_function):
    values = (0.02 + 0.1 * torch.rand(3, 2, dtype=torch.float64)).requires_grad_()
    parameters = (0.7 * random_parameters(3, edges=False) + 0.05).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda v, p: convert(v, *model(p), h_function, radiance_factor=True), (values, parameters)
    )


def test_gradients_are_finite_on_the_edges_and_beside_bad_pixels():
    parameters = random_parameters(5000, dtype=torch.float32)
    parameters[0, ::7] = 95
    w = torch.rand(5000, 3) * 0.99
    w[::5, 0] = torch.nan
    for each in w, parameters:
        each.requires_grad_()
    hf.hapke.reflectance(w, *model(parameters)).nansum().backward()
    assert w.grad.isfinite().all() and parameters.grad.isfinite().all()


def test_clipped_values_have_no_slope_and_second_derivatives_raise():
    values = torch.tensor([-0.1, 0.2, 7.0], requires_grad=True)
    (slopes,) = torch.autograd.grad(
        hf.hapke.albedo(values, hf.Geometry(), clip=True).sum(), values, create_graph=True
    )
    assert slopes[0] == 0 and slopes[1] > 0 and slopes[2] == 0
    with pytest.raises(NotImplementedError, match="no gradient"):
        slopes.sum().backward()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("pixels", "materials", "bands"),
    [((7, 9), 3, 205), ((1, 1), 1, 1), ((5,), 32, 8), ((0,), 2, 3)],
)
def test_mixtures_equal_their_definitions(device, dtype, pixels, materials, bands):
    shares, albedos = (
        simplex(*pixels, materials, dtype=dtype),
        0.95 * torch.rand(materials, bands, dtype=dtype),
    )
    angles, table = (
        random_parameters(*pixels, dtype=dtype)[:3],
        random_parameters(materials, dtype=dtype)[3:],
    )
    terms = hapke.terms(*angles.double(), *(shares.double() @ table.double().T).unbind(-1))
    each = hapke.reflectance(albedos.double(), *(term[..., None] for term in terms))
    inputs = shares.to(device), albedos.to(device), *model([*angles.to(device), *table.to(device)])
    assert_close(
        hf.hapke.intimate(*inputs),
        hapke.reflectance(shares.double() @ albedos.double(), *terms),
        2e-5,
        1e-11,
    )
    assert_close(hf.hapke.areal(*inputs), linear.mix(shares.double(), each), 2e-5, 1e-11)


def test_ops():
    ops, angles = torch.ops.hsiforge, (60 * torch.rand(2, 5)).requires_grad_()
    given = *angles, *[None] * 9, [0, 0, 10, 20, 1.2, 0.3, 0.4, 0.1, 0.2, 0.3, 0.05], 1993, 1, False
    check_op(
        ops.hapke_terms.default,
        torch.empty(0),
        *(g.detach().requires_grad_() for g in given[:2]),
        *given[2:],
    )
    given = *angles.detach(), *given[2:]
    check_op(ops.hapke_terms_gradient.default, torch.rand(6, 5), 1, *given)
    terms, values = ops.hapke_terms(torch.empty(0), *given), 0.2 * torch.rand(5, 9)
    check_op(ops.hapke_out.default, values, terms, 1993, True, False, torch.zeros(5, 9))
    check_op(ops.hapke_gradient.default, values, terms, values, 1993, True, True)
    check_op(ops.hapke_mix.default, simplex(5, 2), values[:2], terms, 1993, False)
    grains, lit = 0.5 * torch.rand(6, 9), torch.rand(2, 3, 5) > 0.3
    check_op(
        ops.hapke_by_band.default,
        values,
        terms,
        1981,
        True,
        True,
        grains,
        0,
        True,
        torch.zeros(5, 9),
    )
    table = torch.rand(8, 2, 4) + torch.eye(8)[1, :, None, None]
    check_op(
        ops.hapke_mixed_terms.default,
        simplex(2, 3, 5, 4),
        table,
        *(60 * torch.rand(3, 2, 3, 5)),
        lit,
        1981,
        0,
        False,
    )
    for inverse in False, True:
        check_op(
            ops.hapke.default, values.requires_grad_(), terms.requires_grad_(), 1993, inverse, False
        )
