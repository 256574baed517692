"""Users' files."""

from hsiforge.io.export import write_scene
from hsiforge.io.libraries import read_library
from hsiforge.io.photometry import read_photometry
from hsiforge.io.scene_file import SceneFile
from hsiforge.io.scenes import open_scene, read_abundances, read_scene
from hsiforge.io.terrain import read_angles, read_elevation

__all__ = [
    "SceneFile",
    "open_scene",
    "read_abundances",
    "read_angles",
    "read_elevation",
    "read_library",
    "read_photometry",
    "read_scene",
    "write_scene",
]
