"""Recipes that between them have every stage, the example's included."""

import runpy
from pathlib import Path

import hsiforge as hf
from helpers import RELEASED

EXAMPLE = Path(__file__).parents[1] / "examples/own_stage.py"
runpy.run_path(str(EXAMPLE))

THREE = {"kind": "library", "names": ["chlorite", "Spruce", "siderite"]}
BUNDLES = {
    "kind": "bundles",
    "members": {"plant": ["spruce", "pine", "dry-grass"], "rock": ["calcite", "dolomite"]},
}
FEW_BANDS = {"bands": {"first": 450, "last": 850, "count": 19}}
NOISY = {"snr": 30, "blur": 1.5, "stripes": 0.01, "dead_bands": 2, "photon_fraction": 0.3}
LOW_SUN = {"sun_zenith": 70, "view_zenith": 20}
MENU = {
    "learned": {"endmembers": {"generator": "jasper"}, "sensor": {"snr": 30}},
    "as learned": {"endmembers": {"generator": "jasper"}},
    "plain mixtures": {"endmembers": {"generator": "samson", "scale": False}},
    "networks": {
        "endmembers": {"generator": RELEASED / "generator.safetensors"},
        "sensor": {"snr": 30},
    },
    "learned, then changed": {
        "abundances": {"proportions": [1, 0, 2], "feature_size": 0.6},
        "endmembers": {"generator": "samson", "min_purity": 0.8},
        "sensor": FEW_BANDS | {"dead_bands": 2, "band_correlation": 0.5},
    },
    "a borrowed layout": {"abundances": {"generator": "samson", "feature_size": 2.5}},
    "drawn": {
        "abundances": {"kind": "dirichlet", "proportions": [3, 1, 1, 0, 1]},
        "endmembers": {"kind": "library", "count": 5, "scaling": 0.2, "min_angle": 6},
        "mixing": {"kind": "bilinear"},
        "targets": {"names": ["snow"], "count": 1},
        "sensor": NOISY | {"noise": "per-band"},
    },
    "bundles": {
        "abundances": {"kind": "field", "max_purity": 0.9, "proportions": [0.3, 0.7]},
        "endmembers": BUNDLES,
        "variability": {"kind": "smooth", "length": 3},
        "mixing": {"kind": "polynomial"},
        "sensor": {"bands": "landsat-8", "impulses": 0.02},
    },
    "intimate": {
        "abundances": {"start": "noise", "until_purity": 0.9},
        "geometry": {"kind": "fractal", **LOW_SUN},
        "mixing": {"kind": "intimate", "b": [0.1, 0.3, 0.5]},
        "sensor": {"snr": 20},
    },
    "areal": {"geometry": {"kind": "random"}, "mixing": {"kind": "areal"}},
    "constant": {"mixing": {"kind": "areal"}, "targets": {"names": ["snow"], "count": 1}},
    "crater under the sky": {
        "geometry": {"kind": "crater", **LOW_SUN},
        "mixing": {"kind": "intimate", "radiance_factor": True},
        "shading": {},
        "targets": {"names": ["snow", "pine"], "count": 1},
    },
    "pairs": {
        "endmembers": {"generator": "jasper", "materials": ["road", "tree"]},
        "variability": {"db": 15},
        "geometry": {"kind": "fractal", **LOW_SUN},
        "shading": {"diffuse": 0.3},
        "view": {"bands": "sentinel-2", "snr": 35},
        "downsample": {"factor": 3, "snr": 25},
        "sensor": FEW_BANDS | NOISY | {"band_correlation": 0.7},
    },
    "smooth": {"variability": {"kind": "smooth"}, "downsample": {"factor": 2}},
    "own": {
        "abundances": {"kind": "parcels", "side": 5, "max_purity": 0.8},
        "endmembers": {"generator": "samson"},
        "haze": {"depth": {"min": 0.1, "max": 0.5}},
        "sensor": FEW_BANDS | {"snr": 30},
    },
}
# These have files of a fixed size.
FILES = RELEASED / "menu"
SMALL_MENU = {
    "maps": {
        "abundances": {"kind": "scene", "path": FILES / "maps.npy"},
        "geometry": {"kind": "elevation", "path": FILES / "heights.npy", "spacing": 2, **LOW_SUN},
        "mixing": {"kind": "areal"},
    },
    "angles": {
        "geometry": {"kind": "angles", "path": FILES / "angles.npz"},
        "mixing": {"kind": "areal"},
    },
}
NAMES = [*MENU, *SMALL_MENU]


def from_menu(name, size):
    tables = MENU[name] if name in MENU else SMALL_MENU[name]
    return hf.Recipe({"size": (13, 11) if name == "maps" else size, "endmembers": THREE, **tables})


def requested(recipe):
    return [name for name, field in recipe.fields.items() if field.on_request]
