"""The command group, and what all commands share: messages, errors and common options."""

import io
import logging
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

from lake.errors import LakeError, describe, is_expected, redact
from lake.settings import TARGETS, Settings, load_settings

Command = TypeVar("Command", bound=Callable[..., Any])


# How `lake --help` lists the commands.
SECTIONS = {
    "Start": ("init", "demo", "generate"),
    "Load and build": ("add-source", "load", "build", "run"),
    "Look at the data": ("status", "sql", "docs"),
    "See and undo changes": ("history", "diff", "rollback", "erase"),
    "Look after the lake": ("maintain", "check", "backup", "restore"),
    "Work as a team": ("team", "sandbox", "migrate", "mirror"),
}


class _Group(click.Group):
    group_class = type  # `lake team` and `lake sandbox` list their commands in the same way.

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Gives each command its whole summary, which click would cut off."""
        sections = {"Commands": tuple(self.commands)} if ctx.parent else SECTIONS
        width = max(map(len, self.commands))
        for title, names in sections.items():
            commands = [self.commands[name] for name in names]
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{each.name:{width}}", each.get_short_help_str(200)) for each in commands]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:
            if isinstance(error.__cause__, KeyboardInterrupt):  # DuckDB wraps Ctrl-C.
                raise click.Abort from None
            settings = _settings_if_any()
            debug = (settings.env if settings else os.environ).get("LAKE_DEBUG")
            if is_expected(error) and not debug:
                raise click.ClickException(describe(error, settings)) from None
            import traceback

            say(redact(traceback.format_exc(), settings))
            ctx.exit(1)


def _settings_if_any() -> Settings | None:
    try:
        return load_settings()
    except (LakeError, OSError):
        return None


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="datalake")
def main() -> None:
    """Load files into a DuckLake, build it with dbt, and look after it.

    \b
    Example:
      lake run exports/
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # Results hold any text, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    log = logging.getLogger("lake")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    log.propagate = False


def target_option(default: str, text: str) -> Callable[[Command], Command]:
    return click.option(
        "--target", "-t", type=click.Choice(TARGETS), default=default, show_default=True, help=text
    )


def say(message: str) -> None:
    """Progress and messages go to standard error, results to standard output."""
    click.echo(message, err=True)
