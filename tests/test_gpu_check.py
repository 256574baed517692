"""The check for a real device cannot pass without testing the product."""

import pytest

from tools import gpu_check as check


def test_it_fails_at_once_without_the_wheels(tmp_path, monkeypatch):
    monkeypatch.setattr(check, "CARRIED", {"absent_module": "absent-module"})
    monkeypatch.setattr(check, "fetch_wheels", lambda version: False)
    with pytest.raises(SystemExit, match=r"without absent_module.*make gpu-wheels"):
        check.main(tmp_path / "results.json")


def test_a_skipped_test_or_a_file_without_any_counts_against_it(tmp_path):
    names = [path.removesuffix(".py").replace("/", ".") for path in check.TESTS]
    cases = "".join(f'<testcase classname="{name}" name="ran"/>' for name in names[:-1])
    skipped = f'<testcase classname="{names[0]}" name="left"><skipped/></testcase>'
    (tmp_path / "tests.xml").write_text(f"<testsuite>{cases}{skipped}</testsuite>")
    assert check.untested(tmp_path / "tests.xml") == ["left", check.TESTS[-1]]


def test_every_kernel_has_tests_that_it_runs():
    assert len(check.KERNELS) > 25 and all(map(check.tests_of, check.KERNELS))
    assert {f"tests/ops/test_{op}.py" for op in ("render", "relief")} < set(check.sharing())
