"""`lake mirror`."""

import click

from lake.cli.app import main
from lake.settings import load_settings


@main.command()
@click.option(
    "--replace",
    is_flag=True,
    help="Send every row again, even if the mirror was filled by another lake.",
)
def mirror(replace: bool) -> None:
    """Bring the PostgreSQL copy for BI tools level with prod.

    LAKE_MIRROR names the database. Every release and rollback does this by itself, so you need
    the command only for the first copy, or after an outage.

    \b
    Example:
      lake mirror
    """
    from lake.health.alerts import alerting
    from lake.mirror.update import update

    settings = load_settings()
    with alerting(settings, settings.prod):
        click.echo(update(settings, replace=replace))
