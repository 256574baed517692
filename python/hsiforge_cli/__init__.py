"""The hsiforge command.

It is a package of its own, and its commands import hsiforge only when they run, because importing
hsiforge imports torch and --help should not wait for that.
"""

import functools
import gc
import importlib
import logging
import os
import re
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from hsiforge_cli import (
    bench,
    correct,
    evaluate,
    export,
    fit_photometry,
    generate,
    info,
    invert,
    methods,
    minerals,
    reproduce,
    show,
    sweep,
    train,
    unmix,
    verify,
)

app = typer.Typer(
    help="Synthetic hyperspectral scenes with exact ground truth.",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print("hsiforge", metadata.version("hsiforge"))
        raise typer.Exit


_VERSION = typer.Option(
    "--version", help="Print the version.", callback=_print_version, is_eager=True
)


@app.callback()
def _options(version: Annotated[bool, _VERSION] = False) -> None:
    pass


def _after_importing(command: Callable[..., None]) -> Callable[..., None]:
    """Keeps the garbage collector away from torch's modules, which costs a second of each run."""

    @functools.wraps(command)
    def run(**arguments: object) -> None:
        if "hsiforge" not in sys.modules:
            gc.disable()
            importlib.import_module("hsiforge")
            gc.freeze()
            gc.enable()
        command(**arguments)

    return run


_COMMANDS = (
    generate,
    train,
    show,
    info,
    verify,
    export,
    invert,
    correct,
    minerals,
    fit_photometry,
    unmix,
    evaluate,
    sweep,
    reproduce,
    bench,
)
for module in _COMMANDS:
    epilog = methods.TABLE if module in (unmix, evaluate, sweep) else None
    function = getattr(module, module.__name__.rpartition(".")[2])
    first_sentence = re.split(r"(?<=\.)\s", function.__doc__ or "")[
        0
    ]  # or click would cut it short
    app.command(epilog=epilog, short_help=first_sentence)(_after_importing(function))


def main() -> None:
    logging.basicConfig(format="note: %(message)s", level=logging.ERROR)
    logging.getLogger("hsiforge").setLevel(logging.WARNING)
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="hsiforge", standalone_mode=False))
    except Exception as error:
        if os.environ.get("HSIFORGE_TRACEBACK"):
            raise
        sys.exit("error: " + _without_foreign_options(" ".join(_described(error).split())))


def _without_foreign_options(message: str) -> str:
    """A reader's error names its option, as in "divisor (--divisor)", which a recipe's command lacks."""
    commands = getattr(typer.main.get_command(app), "commands", {})
    if (command := commands.get(next(iter(sys.argv[1:]), ""))) is None:
        return message
    own = {name for each in command.params for name in each.opts}
    return re.sub(r" \((--[\w-]+)[^()]*\)", lambda hint: hint[0] * (hint[1] in own), message)


def _described(error: Exception) -> str:
    if hasattr(error, "format_message"):  # the parser's
        return f"{error.format_message()} (see --help)"
    if isinstance(error, ValueError | TypeError | IndexError | OSError) and str(error):
        return str(error)
    # torch reports a lack of memory as a RuntimeError.
    if isinstance(error, MemoryError) or "allocate" in str(error):
        return f"out of memory: {error}"
    return f"{type(error).__name__}: {error} (HSIFORGE_TRACEBACK=1 shows where)"
