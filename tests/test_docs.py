import re
from pathlib import Path

import pytest

import hsiforge as hf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    for recipe in blocks(page, "toml"):
        Path("recipe.toml").write_text(recipe)
        assert hf.Recipe.load("recipe.toml").scene(0).cube.isfinite().all()
    for target in re.findall(r"\]\(([\w./-]+)", page.read_text()):
        assert (page.parent / target).exists(), target
