"""Rebuilds the bundled USGS libraries from the data folder: python tools/build_library.py DATA"""

import sys
from pathlib import Path

import numpy as np
import scipy.io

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
# Rock-forming minerals, which that selection of version 7 lacks, by their title in the library of 1995.
IGNEOUS = {
    "olivine": "Olivine GDS71.a TSD 65um",
    "olivine-fayalitic": "Olivine KI3005 <60um",
    "augite": "Augite NMNH120049",
    "diopside": "Diopside NMNHR18685 ~160",
    "pigeonite": "Pigeonite HS199.3B",
    "enstatite": "Enstatite NMNH128288",
    "hypersthene": "Hypersthene PYX02.f 60um",
    "pyroxene": "Pyroxene HS119.3B",
    "plagioclase": "Bytownite HS106.3B",
    "labradorite": "Labradorite HS105.3B",
    "anorthite": "Anorthite HS201.3B",
    "ilmenite": "Ilmenite HS231.3B",
    "magnetite": "Magnetite HS195.3B",
}
FOLDER = Path(__file__).parents[1] / "python/hsiforge/data"


def library_of_1995(data):
    """Titles, wavelengths in rising order and spectra. AVIRIS's spectrometers overlap."""
    source = scipy.io.loadmat(Path(data) / "libraries/usgs1995/USGS_1995_Library.mat")
    table = source["datalib"][np.argsort(source["datalib"][:, 0])].T
    titles = [" ".join(row.astype(np.uint8).tobytes().decode().split()) for row in source["names"]]
    return titles[3:], table[0] * 1000, table[3:]


def main(data):
    old_titles, centres, old_spectra = library_of_1995(data)
    np.savez_compressed(
        FOLDER / "usgs1995.npz",
        names=old_titles,
        groups=[title.split()[0].lower() for title in old_titles],
        wavelengths=centres.astype(np.float32),
        spectra=old_spectra.astype(np.float32),
    )

    source = np.load(Path(data) / "libraries/splib07/rf77_splib07_1nm.npz")
    titles, grid = source["label"].tolist(), np.round(source["grid"][::2] * 1000)
    entries = []
    for group, starts in TITLES.items():
        for name, start in starts.items():
            row = next(row for row, title in enumerate(titles) if title.startswith(start))
            assert "synth" not in titles[row] and "AMX" not in titles[row]
            entries.append((name, group, titles[row], source["spectra"][row, ::2]))
    for name, title in IGNEOUS.items():
        spectrum = np.interp(grid, centres, old_spectra[old_titles.index(title)], np.nan, np.nan)
        entries.append((name, "igneous", title, spectrum))
    names, groups, chosen, spectra = zip(*entries, strict=True)
    np.savez_compressed(
        FOLDER / "usgs.npz",
        names=names,
        groups=groups,
        titles=chosen,
        wavelengths=grid.astype(np.float32),
        spectra=np.array(spectra, np.float32),
    )


if __name__ == "__main__":
    main(sys.argv[1])
