import pytest

from hsiforge.archive import layout


@pytest.fixture
def path(tmp_path, monkeypatch):
    """For an archive whose files hold four of the tests' small scenes."""
    monkeypatch.setattr(layout, "_BATCH_BYTES", 1 << 20)
    return tmp_path / "scenes.zarr"
