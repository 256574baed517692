"""The hsiforge command.

It is a package of its own, and its commands import hsiforge only when they run, because importing
hsiforge imports torch and --help should not wait for that.
"""

import logging
import sys

import typer

from hsiforge_cli import (
    bench,
    evaluate,
    export,
    generate,
    info,
    invert,
    reproduce,
    show,
    train,
    unmix,
    verify,
)

app = typer.Typer(
    help="Synthetic hyperspectral scenes with exact ground truth.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS = generate, train, show, info, verify, export, invert, unmix, evaluate, reproduce, bench
for module in _COMMANDS:
    app.command()(getattr(module, module.__name__.rpartition(".")[2]))


def main() -> None:
    logging.basicConfig(format="note: %(message)s", level=logging.ERROR)
    logging.getLogger("hsiforge").setLevel(logging.WARNING)
    try:
        app(prog_name="hsiforge")
    except (ValueError, TypeError, IndexError, OSError, MemoryError, RuntimeError) as error:
        # torch reports a lack of memory as a RuntimeError; any other is a fault of ours.
        if isinstance(error, RuntimeError) and "memory" not in str(error).lower():
            raise
        sys.exit("error: " + (" ".join(str(error).split()) or type(error).__name__))
