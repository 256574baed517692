import re
from pathlib import Path

import pytest

import hsiforge as hf
from tools import settings_page, tutorials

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
    for target in re.findall(r"\]\((?!https:)([\w./-]+)", page.read_text()):
        assert (page.parent / target).exists(), target


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(tutorials.PAGES))
def test_a_tutorial_prints_and_draws_what_its_page_shows(name):
    assert not tutorials.run(tutorials.PAGES[name])


def test_a_tutorial_that_has_drifted_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    step = "```{}\n{}\n```\n\n```text\n{}\n```\n"
    page.write_text(step.format("sh", "echo error 0.31 in 2.0 s", "error 0.30 in 9.5 s"))
    assert not tutorials.run(page)
    page.write_text(
        step.format("python", "print('error 0.4')", "error 0.20")
        + step.format("sh", "echo wrote a.png", "wrote b.png")
        + "![A picture](b.png)"
    )
    assert len(tutorials.run(page)) == 3


def test_the_settings_page_is_what_the_stages_declare():
    assert settings_page.PAGE.read_text() == settings_page.page(), "run make docs"
