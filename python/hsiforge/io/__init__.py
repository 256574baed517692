"""Users' files."""

from hsiforge.io.scenes import read_scene

__all__ = ["read_scene"]
