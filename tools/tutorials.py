"""Runs tutorials as a reader would, in an empty folder, with the hsiforge that this Python has.

python tools/tutorials.py [NAME ...]            exits non-zero if an output differs from the page's
python tools/tutorials.py --update [NAME ...]   writes the outputs and pictures into docs/
"""

import argparse
import contextlib
import io
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PAGES = {
    page.stem: page
    for page in (Path(__file__).resolve().parents[1] / "docs/tutorials").glob("*.md")
}
# Code with a title is a file to save. The text block right after code is what it prints.
STEP = re.compile(
    r'^```(?P<language>python|sh)(?: title="(?P<file>.+?)")?\n(?P<code>.*?)^```\n'
    r"(?:\n(?P<varies><!-- figures vary -->\n)?```text\n(?P<shown>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
PICTURE = re.compile(r"!\[[^\]]*\]\(([^)]+)\)")
NUMBER = re.compile(r"-?\d+\.\d+(?:e[+-]?\d+)?|\d+(?=%)")
WORD = re.compile(r"[A-Za-z_]{2,}")
SECONDS = re.compile(r"[\d.]+ s\b")


def printed_by(step, names):
    if step["file"]:
        Path(step["file"]).write_text(step["code"])
        return ""
    if step["language"] == "python":
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(step["code"], names)
        return printed.getvalue()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", step["code"]],
        env=os.environ | {"PATH": path, "COLUMNS": "100"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{step['code']}failed:\n{done.stdout}")
    return done.stdout


def agrees(shown, printed, varies):
    """In every word, and to 5% in every figure but times. Training takes another course on another
    processor, so what follows from it `varies`, and need only use the same words."""
    if varies:
        return set(WORD.findall(shown)) == set(WORD.findall(printed))
    shown, printed = (SECONDS.sub("s", text) for text in (shown, printed))
    if NUMBER.sub("#", shown).split() != NUMBER.sub("#", printed).split():
        return False
    return all(
        math.isclose(float(a), float(b), rel_tol=0.05, abs_tol=1.5 / 10 ** len(a.partition(".")[2]))
        for a, b in zip(NUMBER.findall(shown), NUMBER.findall(printed), strict=True)
    )


def run(page, update=False):
    """Gives what differs from the page."""
    text, faults, names = page.read_text(), [], {"__name__": "__main__"}

    def with_output(step):
        printed = "".join(f"{line.rstrip()}\n" for line in printed_by(step, names).splitlines())
        if not agrees(step["shown"] or "", printed, step["varies"]):
            faults.append(f"{page.name}: after\n{step['code']}the output is\n{printed}")
        code = step.string[step.start() : step.end("code")]
        return f"{code}```\n" + f"\n{step['varies'] or ''}```text\n{printed}```\n" * bool(printed)

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        renewed = STEP.sub(with_output, text)
        for picture in map(Path, PICTURE.findall(text)):
            if not (made := next(Path().rglob(picture.name), None)):
                faults.append(f"{page.name} shows {picture.name}, which it does not make")
            elif update:
                shutil.copy(made, page.parent / picture)
    if update:
        page.write_text(renewed)
    return faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(sorted(PAGES)))
    parser.add_argument("--update", action="store_true")
    given = parser.parse_args()
    for name in given.names or sorted(PAGES):
        if name not in PAGES:
            parser.error(f"there is no tutorial {name!r}")
        if (faults := run(PAGES[name], given.update)) and not given.update:
            sys.exit("\n".join(faults))
        print(f"{name}: {'updated' if given.update else 'as on its page'}")
