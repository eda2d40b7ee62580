"""The command group, and what all commands share: messages, errors and common options."""

import logging
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

from lake.errors import LakeError, describe, redact
from lake.settings import TARGETS, Settings, load_settings

Command = TypeVar("Command", bound=Callable[..., Any])
# Their errors describe the user's data, files or servers; any other error is a bug of ours.
_USER_FACING_LIBRARIES = ("duckdb", "_duckdb", "psycopg", "botocore", "boto3", "sqlite3")


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:
            if isinstance(error.__cause__, KeyboardInterrupt):  # DuckDB wraps Ctrl-C.
                raise click.Abort from None
            library = type(error).__module__.partition(".")[0]
            expected = isinstance(error, LakeError | OSError) or library in _USER_FACING_LIBRARIES
            settings = _settings_if_any()
            if expected and not (settings.env if settings else os.environ).get("LAKE_DEBUG"):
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
      lake load exports/ && lake build --target prod
    """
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
