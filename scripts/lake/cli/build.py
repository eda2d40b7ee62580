"""`lake build`."""

import contextlib
import sys
from collections.abc import Sequence
from typing import Any

import click

from lake.cli.app import main, target_option
from lake.settings import Settings, load_settings


@main.command(context_settings={"ignore_unknown_options": True})
@target_option("dev", "Where to build: your sandbox, a CI sandbox, or prod.")
@click.option(
    "--slim/--no-slim",
    default=None,
    help="Build only what differs from prod, and read the rest there.  [default: on for ci]",
)
@click.option("--spark", metavar="MASTER", help="Build the large models on this Spark cluster.")
@click.argument("dbt_flags", nargs=-1, type=click.UNPROCESSED)
def build(target: str, slim: bool | None, spark: str | None, dbt_flags: tuple[str, ...]) -> None:
    """Build and test whatever has changed. Other flags go to `dbt build`.

    \b
    Example:
      lake build --select fct_orders+
      lake build --target prod
    """
    slim = True if slim is None and target == "ci" else slim
    run_build(load_settings(), target, dbt_flags, slim=slim, spark=spark)


def run_build(
    settings: Settings, target: str, dbt_flags: Sequence[str] = (), **options: Any
) -> None:
    from lake.build.command import build

    with contextlib.redirect_stdout(sys.stderr):  # dbt's log is progress, not a result.
        succeeded = build(settings, target, dbt_flags, **options)
    if not succeeded:
        raise click.exceptions.Exit(1)
