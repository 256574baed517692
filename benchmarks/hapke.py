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
    directions = {"reflectance": albedo, "albedo": reflectance}
    for name, values in directions.items():
        ours, theirs = getattr(hf.hapke, name), getattr(hapke, name)
        new, into = (
            compiled(theirs),
            compiled(lambda *given, theirs=theirs: given[0].copy_(theirs(*given[1:]))),
        )
        peers = {"torch.compile": lambda f=new, x=values: f(x, *terms())}
        yield Case(f"Hapke {name}", lambda f=ours, x=values: f(x, *model), peers)
        peers = {"torch.compile": lambda f=into, x=values: f(out, x, *terms())}
        yield Case(f"Hapke {name}, out=", lambda f=ours, x=values: f(x, *model, out=out), peers)

    maps, albedos = work.abundances(), work.rand(work.materials, work.bands)
    mixed = compiled(lambda maps, *terms: hapke.reflectance(maps @ albedos, *terms))
    yield Case(
        "Hapke intimate mixture",
        lambda: hf.hapke.intimate(maps, albedos, *model),
        {"torch.compile": lambda: mixed(maps, *terms())},
    )
