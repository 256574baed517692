"""Rebuilds the bundled USGS library from the data folder: python tools/build_library.py DATA"""

import sys
from pathlib import Path

import numpy as np

# Our name for each measured spectrum, by the start of its USGS title.
TITLES = {
    "vegetation": {
        "spruce": "Engelmann-Spruce",
        "rangeland": "Rangeland",
        "dry-grass": "Grass_Golden",
        "pine": "Lodgepole",
    },
    "snow": {"snow": "Melting_snow_mSnw01a", "slush": "Melting_snow_mSnw09"},
    "water": {
        "seawater": "Seawater",
        "muddy-water": "Water+Montmor_SWy-2+5",
        "turbid-water": "Water+Montmor_SWy-2+0",
    },
    "mineral": {
        "alunite": "Alunite_GDS96",
        "alunite-pyrophyllite": "Alun366",
        "antigorite": "Antigorite",
        "buddingtonite": "Buddingtonite",
        "calcite": "Calcite_WS272",
        "chalcedony": "Chalcedony",
        "chlorite": "Chlorite_SMR",
        "chlorite-muscovite": "Chlorite+Muscovite",
        "chrysotile": "Chrysotile",
        "dickite": "Dickite",
        "dolomite": "Dolomite_HS102",
        "epidote": "Epidote",
        "gypsum": "Gypsum_HS333",
        "halloysite": "Halloysite",
        "illite": "Illite_IMt",
        "illite-marblehead": "Illite_GDS4",
        "jarosite": "Jarosite_GDS99",
        "jarosite-muscovite": "Muscov+Jaros",
        "kaolinite": "Kaolinite_CM9",
        "kaolinite-muscovite": "Kaol+Muscov",
        "montmorillonite": "Montmorillonite_SWy",
        "muscovite": "Muscovite_GDS113",
        "nontronite": "Nontronite",
        "opal": "Opal",
        "pyrophyllite": "Pyrophyllite_PYS1A",
        "siderite": "Siderite",
        "talc": "Talc",
        "topaz": "Topaz",
        "tremolite": "Tremolite",
    },
}


def main(data):
    source = np.load(Path(data) / "libraries/splib07/rf77_splib07_1nm.npz")
    titles = source["label"].tolist()
    entries = [
        (name, group, next(row for row, title in enumerate(titles) if title.startswith(start)))
        for group, starts in TITLES.items()
        for name, start in starts.items()
    ]
    names, groups, rows = map(list, zip(*entries, strict=True))
    assert not any("synth" in titles[row] or "AMX" in titles[row] for row in rows)
    np.savez_compressed(
        Path(__file__).parents[1] / "python/hsiforge/data/usgs.npz",
        names=names,
        groups=groups,
        titles=source["label"][rows],
        wavelengths=np.round(source["grid"][::2] * 1000).astype(np.float32),
        spectra=source["spectra"][rows, ::2].astype(np.float32),
    )


if __name__ == "__main__":
    main(sys.argv[1])
