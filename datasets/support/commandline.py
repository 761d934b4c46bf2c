"""What every command shares. It imports nothing heavy, so that `--help` is instant."""

import atexit
import contextlib
import gc
import importlib
import io
import os
import pkgutil
import sys
import traceback
from typing import Any

import click

from regate.datasets.support.errors import RegateError
from regate.datasets.support.locations import DEFAULT_WAREHOUSE, WAREHOUSE_VARIABLE

EXIT_ERROR = 2
EXIT_UNSCORED = 4
EXIT_INTERRUPTED = 130
HELP_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}

warehouse_option = click.option(
    "--warehouse",
    "location",
    envvar=WAREHOUSE_VARIABLE,
    default=DEFAULT_WAREHOUSE,
    show_default=True,
    show_envvar=True,
    metavar="DIR|s3://BUCKET/PREFIX",
    help="Where runs, verdicts, reviews and policies are kept.",
)


class GuardedCommand(click.Command):
    """A command whose errors never exit with a code that could be read as a verdict."""

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")  # a limited console must not crash the gate
        try:
            return super().invoke(ctx)
        except (click.UsageError, click.exceptions.Exit):
            raise
        except (KeyboardInterrupt, click.Abort):
            notice("Interrupted.")
            ctx.exit(EXIT_INTERRUPTED)
        except BrokenPipeError:
            ctx.exit(EXIT_ERROR)
        except (RegateError, OSError, click.ClickException) as error:
            notice(f"Error: {error}")
            ctx.exit(EXIT_ERROR)
        except Exception:
            notice(f"{traceback.format_exc()}\nError: regate met an unexpected error.")
            ctx.exit(EXIT_ERROR)


class GuardedGroup(GuardedCommand, click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The program's entry point. A caller that outlives the command uses `main`."""
        atexit.register(gc.freeze)  # spares a last search for cycles, a tenth of a short command's time
        gc.set_threshold(50_000)  # and most of those that its imports would set off
        try:
            return self.main(*args, **kwargs)
        finally:
            _drop_unwritable_output()


def _drop_unwritable_output() -> None:
    """Python would try to write it again as it ends, and then exit with 120 in place of the verdict's code."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def command_group(package: str, summary: str) -> click.Group:
    """A group of the `COMMANDS` that each module of the package lists."""
    group = GuardedGroup(package.split(".")[1], help=summary, context_settings=HELP_SETTINGS)
    for found in pkgutil.iter_modules(importlib.import_module(package).__path__):
        if not found.name.startswith("_"):
            for command in importlib.import_module(f"{package}.{found.name}").COMMANDS:
                group.add_command(command)
    return click.version_option(package_name="regate", prog_name="regate")(group)


def printable(text: str) -> str:
    """The text without the control characters by which it could steer a terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else " " for c in text)


def notice(message: str) -> None:
    with contextlib.suppress(OSError):  # a full or closed log must not change the exit code
        click.echo(printable(message), err=True)
