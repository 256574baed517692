"""Scenes stored as a Zarr v3 group. docs/files.md has the format."""

from hsiforge.archive.reading import Archive, open_archive
from hsiforge.archive.writing import write_archive

__all__ = ["Archive", "open_archive", "write_archive"]
