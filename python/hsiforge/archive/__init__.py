"""Scenes stored as a Zarr v3 group. docs/archives.md has the format."""

from hsiforge.archive.reading import Archive, Fault, open_archive
from hsiforge.archive.writing import repair_archive, write_archive

__all__ = ["Archive", "Fault", "open_archive", "repair_archive", "write_archive"]
