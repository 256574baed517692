import sys

import pytest

import hsiforge_cli


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs hsiforge in an empty folder. Gives what it printed, or with `fails` its error line."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["hsiforge", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            hsiforge_cli.main()
        assert bool(ended.value.code) == fails, ended.value.code
        assert "\n" not in str(ended.value.code)
        return ended.value.code if fails else capsys.readouterr().out

    return run
