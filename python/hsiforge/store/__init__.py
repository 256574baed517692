"""An archive's files, on a disk or at a URL, apart from how its scenes are made."""
