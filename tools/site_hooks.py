"""What MkDocs adds to docs/: the README as the first page, and the API and command references."""

import re
from pathlib import Path

import api_pages
import typer
from mkdocs.structure.files import File

import hsiforge_cli

ROOT = Path(__file__).parents[1]
LINK = re.compile(r"(?<=\]\()(?!#|\w+:)[^)#\s]+")
# Pages that lie outside docs/, where a checkout wants them.
OUTSIDE = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "python/hsiforge/data/README.md": "data.md",
}


def on_config(config):
    titles = [{title: f"api/{name}.md"} for name, (title, _) in api_pages.PAGES.items()]
    config.nav.insert(-1, {"API": titles})


def on_files(files, config):
    def add(uri, content):
        if uri not in files.src_uris:
            files.append(File.generated(config, uri, content=content))

    def placed(link, source, uri):
        """A link of the checkout, as one of the site. Source files come along as pages."""
        target = (source.parent / link).resolve()
        if not (target.is_file() and target.is_relative_to(ROOT)):
            return link  # MkDocs reports it
        name = target.relative_to(ROOT).as_posix()
        found = OUTSIDE.get(name) or name.removeprefix("docs/")
        if found == name:
            found = f"source/{name.replace('/', '-')}.md"
            add(found, f"# {name}\n\n````{target.suffix[1:]}\n{target.read_text()}````\n")
        return "../" * uri.count("/") + found

    def relinked(source, uri):
        return LINK.sub(lambda link: placed(link[0], source, uri), source.read_text())

    for page in files.documentation_pages():
        page.content_string = relinked(Path(page.abs_src_path), page.src_uri)
    for name, uri in OUTSIDE.items():
        add(uri, relinked(ROOT / name, uri))
    for name in api_pages.PAGES:
        add(f"api/{name}.md", api_pages.page(name))
    add("options.md", options_page())


def options_page():
    lines = [
        "# Command options",
        "As `--help` gives them. [The commands](command-line.md) has examples.",
    ]
    for name, command in typer.main.get_command(hsiforge_cli.app).commands.items():
        context = command.make_context(f"hsiforge {name}", [], resilient_parsing=True)
        lines += [f"## `{name}`", f"```text\n{command.get_help(context)}\n```"]
    return "\n\n".join(lines)
