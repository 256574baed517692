"""Per-pixel geometry. The PyTorch peers compute the pixels' terms in a graph of their own, since in
one graph torch.compile would compute them again for every band."""

import torch

import hsiforge as hf
from benchmarks.harness import Case, compiled
from hsiforge.roofline.workload import BASALT
from reference import hapke


def cases(work):
    albedo = 0.02 + 0.96 * work.rand(*work.image, work.bands)
    model, pixel_terms = work.hapke_model(), compiled(hapke.terms)
    angles, photometry = model[0].values(), albedo.new_tensor(BASALT).unbind()

    def terms():
        return pixel_terms(*angles, *photometry)

    reflectance, out = hf.hapke.reflectance(albedo, *model), torch.empty_like(albedo)
    other = torch.empty_like(out)  # for the peers, so that the results can be compared
    directions = {"reflectance": albedo, "albedo": reflectance}
    for name, values in directions.items():
        ours, theirs = getattr(hf.hapke, name), getattr(hapke, name)
        new, into = (
            compiled(theirs),
            compiled(lambda *given, theirs=theirs: given[0].copy_(theirs(*given[1:]))),
        )
        peers = {"torch.compile": lambda f=new, x=values: f(x, *terms())}
        yield Case(f"Hapke {name}", lambda f=ours, x=values: f(x, *model), peers)
        peers = {"torch.compile": lambda f=into, x=values: f(other, x, *terms())}
        yield Case(f"Hapke {name}, out=", lambda f=ours, x=values: f(x, *model, out=out), peers)

    yield from _by_band(work, albedo, model[0], out, other)

    maps, albedos = work.abundances(), work.rand(work.materials, work.bands)
    mixed = compiled(lambda maps, *terms: hapke.reflectance(maps @ albedos, *terms))
    yield Case(
        "Hapke intimate mixture",
        lambda: hf.hapke.intimate(maps, albedos, *model),
        {"torch.compile": lambda: mixed(maps, *terms())},
    )


def _by_band(work, albedo, geometry, out, other):
    """b, c, h and b0 differ by band. The peer too has what depends on the pixel alone made once."""
    table = albedo.new_tensor(BASALT[:4])[:, None] * (0.8 + 0.4 * work.rand(4, work.bands))
    model = geometry, hf.Photometry(*map(hf.hapke.per_band, table), BASALT[4])
    shared, roughness = (geometry, hf.Photometry(*BASALT)), albedo.new_tensor(BASALT[4])
    pixel_terms = compiled(hapke.geometry_terms)
    for name, values in {
        "reflectance": albedo,
        "albedo": hf.hapke.reflectance(albedo, *model),
    }.items():
        ours, theirs = getattr(hf.hapke, name), getattr(hapke, name)
        into = compiled(
            lambda out, values, table, k, g, tangent, x, y, theirs=theirs: out.copy_(
                theirs(values, k, hapke.single_scattering(g, tangent, *table), x, y)
            )
        )
        peers = {
            "torch.compile": lambda f=into, x=values: f(
                other, x, table, *pixel_terms(*geometry.values(), roughness)
            ),
            "ours with one photometry": lambda f=ours, x=values: f(x, *shared, out=other),
        }
        yield Case(
            f"Hapke {name} by band, out=",
            lambda f=ours, x=values: f(x, *model, out=out),
            peers,
            tuple(peers)[1:],
        )
