"""A batch of patches with one setting ranged, beside the same with it fixed at either end."""

import copy
import itertools
import tempfile
from pathlib import Path

import numpy as np

import hsiforge as hf
from benchmarks.harness import Case
from hsiforge.recipe.ranges import LEVELS, place_of

PATCH, BATCH = 32, 64

LIBRARY = {"kind": "library", "names": ["chlorite", "spruce", "siderite", "illite"]}
BUNDLES = {"kind": "bundles", "members": {"plant": ["spruce", "pine"], "rock": ["illite", "topaz"]}}
AUTOMATON = {"abundances": {"kind": "automaton"}}
SHARES = [0.1, 0.6, 0.2, 0.1]
SUN = {
    "sun_zenith": (20, 70),
    "sun_azimuth": (0, 360),
    "view_zenith": (0, 40),
    "view_azimuth": (0, 360),
}
PHOTOMETRY = {
    "b": (0.2, 0.44),
    "c": (0.3, 0.6),
    "h": (0.05, 0.2),
    "b0": (0.2, 1),
    "roughness": (0, 25),
}

# A preset, changes to it, the table whose settings are ranged in turn, and their ends.
GROUPS = [
    ("jasper", {}, "abundances", {"feature_size": (0.7, 2)}),
    (
        "jasper",
        {"abundances": {"proportions": SHARES}},
        "abundances",
        {"proportions.2": (0.1, 0.5)},
    ),
    (
        "jasper",
        AUTOMATON,
        "abundances",
        {"region_size": (6, 16), "iterations": (20, 200), "window": (3, 7)},
    ),
    (
        "jasper",
        AUTOMATON,
        "abundances",
        {"p_mix": (0.1, 0.4), "p_exchange": (0.2, 0.7), "until_purity": (0.8, 0.95)},
    ),
    ("jasper", AUTOMATON, "abundances", {"mix_weight": (0.01, 0.4)}),
    ("jasper", {}, "abundances", {"max_purity": (0.7, 1), "max_materials": (2, 4)}),
    (
        "jasper",
        {"abundances": {"kind": "automaton", "proportions": SHARES}},
        "abundances",
        {"proportions.1": (0.2, 0.8)},
    ),
    ("jasper", {"abundances": {"kind": "dirichlet"}}, "abundances", {"alpha": (0.2, 3)}),
    (
        "jasper",
        {"abundances": {"kind": "dirichlet", "proportions": SHARES}},
        "abundances",
        {"proportions.0": (0, 0.5)},
    ),
    (
        "jasper",
        {"abundances": {"kind": "field"}},
        "abundances",
        {"length": (3, 12), "smoothness": (0.5, 3), "contrast": (1, 5)},
    ),
    (
        "jasper",
        {"abundances": {"kind": "field", "proportions": SHARES}},
        "abundances",
        {"proportions.0": (0, 0.5)},
    ),
    (
        "jasper",
        {},
        "endmembers",
        {"truncation": (0.2, 1), "min_purity": (0.8, 1), "texture": (0, 2)},
    ),
    (
        "jasper",
        {"endmembers": LIBRARY | {"scaling": 0.2}},
        "endmembers",
        {"scaling": (0, 0.3), "scaling_length": (2, 12)},
    ),
    (
        "jasper",
        {"endmembers": {"kind": "library", "count": 4}},
        "endmembers",
        {"min_angle": (3, 10)},
    ),
    (
        "jasper",
        {"endmembers": {"kind": "library", "path": "spectra.npz", "divisor": 100}},
        "endmembers",
        {"divisor": (90, 110)},
    ),
    ("jasper", {"endmembers": BUNDLES | {"scaling": 0.2}}, "endmembers", {"scaling": (0, 0.3)}),
    (
        "jasper",
        {"variability": {"kind": "scaling"}},
        "variability",
        {"db": (15, 30), "length": (2, 12)},
    ),
    (
        "jasper",
        {"endmembers": LIBRARY, "variability": {"kind": "smooth", "length": 3}},
        "variability",
        {"db": (15, 30)},
    ),
    (
        "jasper",
        {"endmembers": LIBRARY, "mixing": {"kind": "bilinear"}},
        "mixing",
        {"gamma": (0, 1)},
    ),
    ("jasper", {"mixing": {"kind": "polynomial"}}, "mixing", {"b": (-0.3, 0.3)}),
    ("regolith", {}, "mixing", PHOTOMETRY | {"b.0": (0.2, 0.44)}),
    (
        "basalt",
        {"mixing": {"bc0": 0.3, "hc": 0.02}},
        "mixing",
        {"porosity": (1, 1.5), "bc0": (0.1, 0.5), "hc": (0.01, 0.05)},
    ),
    (
        "basalt",
        {"mixing": {"laboratory": {"grain_size": 70}}},
        "mixing",
        {
            "density.0": (2.5, 3),
            "grain_size.0": (40, 200),
            "laboratory.grain_size": (50, 100),
            "refractive_index": (1.4, 1.8),
        },
    ),
    (
        "regolith",
        {"mixing": {"kind": "areal"}},
        "mixing",
        {f"laboratory.{name}": (0, 30) for name in ("incidence", "emergence", "azimuth")},
    ),
    (
        "regolith",
        {"geometry": {"kind": "constant"}},
        "geometry",
        {"incidence": (0, 70), "emergence": (0, 40), "azimuth": (0, 180)},
    ),
    ("regolith", {"geometry": {"kind": "random"}}, "geometry", {"max_angle": (20, 80)}),
    (
        "regolith",
        {},
        "geometry",
        SUN | {"slope": (2, 20), "hurst": (0.4, 1), "craters": (0, 12), "cliffs": (0, 3)},
    ),
    (
        "crater",
        {},
        "geometry",
        {"sun_zenith": (20, 70), "diameter": (0.5, 1.5), "depth": (0.05, 0.4)},
    ),
    (
        "regolith",
        {"geometry": {"kind": "elevation", "path": "heights.npy", "spacing": 2}},
        "geometry",
        {"exaggeration": (0.5, 3)},
    ),
    (
        "regolith",
        {"geometry": {"kind": "elevation", "path": "heights.npy", "spacing": 2, "corner": [0, 9]}},
        "geometry",
        {"corner.0": (0, 100)},
    ),
    (
        "jasper",
        {"geometry": {"kind": "fractal", "sun_zenith": 70}, "shading": {}},
        "shading",
        {"diffuse": (0, 0.4)},
    ),
    ("regolith", {"shading": {}}, "shading", {"diffuse": (0, 0.4)}),
    (
        "jasper",
        {"targets": {"names": ["calcite", "snow"]}},
        "targets",
        {"count": (0, 10), "fraction": (0.05, 0.5)},
    ),
    (
        "jasper",
        {},
        "sensor",
        {
            "snr": (20, 40),
            "blur": (0, 3),
            "stripes": (0, 0.05),
            "dead_bands": (0, 9),
            "impulses": (0, 0.05),
        },
    ),
    (
        "jasper",
        {"sensor": {"snr": 30}},
        "sensor",
        {"photon_fraction": (0.1, 1), "band_correlation": (0, 0.9)},
    ),
    ("jasper", {"view": {"bands": "sentinel-2"}}, "view", {"snr": (20, 40)}),
    ("jasper", {"downsample": {}}, "downsample", {"blur": (2, 6), "snr": (20, 40)}),
]
RANGES = [
    (*base, f"{table}.{key}", ends) for *base, table, keys in GROUPS for key, ends in keys.items()
]


def write_inputs(folder):
    """The files that some of the recipes read."""
    random = np.random.default_rng(0)
    np.savez(
        folder / "spectra.npz",
        spectra=random.uniform(10, 80, (4, 200)),
        wavelengths=np.arange(400, 2400, 10.0),
    )
    np.save(folder / "heights.npy", random.normal(size=(150, 150)).cumsum(0).cumsum(1) / 9)


def with_setting(folder, size, preset, changes, name, value):
    changes = copy.deepcopy(changes)
    for table in changes.values():
        table |= {"path": folder / table["path"]} if "path" in table else {}
    settings = hf.Recipe.load(preset, size=size, **changes).settings
    holder, key = place_of(settings, name)
    holder[key] = value
    return hf.Recipe(settings)


def cases(work):
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        for preset, changes, name, (low, high) in RANGES:
            ranged, *fixed = (
                iter(
                    hf.SceneStream(
                        with_setting(Path(folder), PATCH, preset, changes, name, value),
                        BATCH,
                        work.device,
                    )
                )
                for value in ({"min": low, "max": high}, low, high)
            )
            # Until nearly every value has come once, and what it costs to prepare is kept.
            for _ in itertools.islice(ranged, 6 * LEVELS // BATCH):
                pass
            peers = {
                f"fixed at {end}": each.__next__
                for end, each in zip((low, high), fixed, strict=True)
            }
            kinds = [table["kind"] for table in changes.values() if "kind" in table]
            yield Case(
                f"{name}, {' '.join([preset, *kinds])}", ranged.__next__, peers, tuple(peers)
            )
