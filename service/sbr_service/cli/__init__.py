"""The `sbr` command. Commands import their dependencies lazily, so that `--help` is fast."""

import atexit
import gc
import io
import sys
lazy from importlib.metadata import version

import typer

from sbr_service.cli import admin, local, remote
lazy from sbr_core.errors import InvalidInput, SbrError
lazy from sbr_service.cli.terminal import print_error

EXIT_FAILURE, EXIT_INVALID_INPUT = 1, 2

app = typer.Typer(
    help="Learning in games, locally or on the server in SBR_URL.\n\n"
    "Try: sbr run rock_paper_scissors",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # Help rendered by Rich takes three times as long.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)
for name, command in (local.COMMANDS | remote.COMMANDS | admin.COMMANDS).items():
    app.command(name)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print("sbr", version("sbr"))
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: bool = typer.Option(
        False, "--version", help="Show the version and exit.", callback=_print_version
    ),
) -> None:
    pass


def main() -> None:
    """Run the command in `sys.argv`, and exit with its exit code."""
    # Imports create many long-lived objects. Garbage collection over them, especially at exit,
    # takes a large fraction of a short command's run time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels may be any Unicode
    try:
        app(prog_name="sbr")
    except Exception as error:
        if not isinstance(error, SbrError | OSError | MemoryError):
            raise
        print_error(error)
        sys.exit(EXIT_INVALID_INPUT if isinstance(error, InvalidInput) else EXIT_FAILURE)
