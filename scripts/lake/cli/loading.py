"""`lake load`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lake.cli.app import main, say, target_option
from lake.cli.terminal import print_table
from lake.settings import Settings, load_settings

if TYPE_CHECKING:
    from lake.loading import Report


@main.command()
@click.argument("paths", nargs=-1, required=True)
@click.option("--source", help="Consider only this source's tables.")
@target_option("prod", "Land in this target's lake.")
@click.option("--force", is_flag=True, help="Land files that were loaded before.")
def load(paths: tuple[str, ...], **options: Any) -> None:
    """Land files in the tables that the source YAML declares.

    \b
    Example:
      lake load exports/
    """
    run_load(load_settings(), paths, **options)


def run_load(settings: Settings, paths: Sequence[str | Path], **options: Any) -> "Report":
    from lake import loading

    report = loading.load(settings, paths, **options)
    for path in report.unmatched:
        say(f"{path} matches no table.")
    print_table(
        ["table", "added", "changed", "unchanged", "files skipped"],
        [
            (t.table, t.rows.added, t.rows.changed, t.rows.unchanged, len(t.skipped))
            for t in report.tables
        ],
    )
    return report
