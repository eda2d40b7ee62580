"""`lake status`."""

import json
from typing import TYPE_CHECKING

import click

from lake.cli.app import main, say
from lake.cli.terminal import format_option, printable
from lake.settings import load_settings

if TYPE_CHECKING:
    from lake.health.verdict import Verdict


@main.command()
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@click.option("--notify", is_flag=True, help="Send what is new to the addresses in LAKE_NOTIFY.")
@click.option(
    "--dismiss",
    "dismissed",
    multiple=True,
    metavar="ID",
    help="Accept a doubt as it stands, such as rejects:landing_crm.contacts. Repeatable.",
)
@format_option("text", "json")
def status(strict: bool, notify: bool, dismissed: tuple[str, ...], style: str) -> None:
    """Say whether prod's data can be trusted, and if not, why.

    It exits with 1 if the data cannot be trusted.

    \b
    Example:
      lake status --format json
    """
    from lake.health import verdict

    settings = load_settings()
    if dismissed:
        verdict.dismiss(settings, dismissed)
    found = verdict.verdict(settings)
    if style == "json":
        click.echo(json.dumps(found.as_json()))
    else:
        print_verdict(found)
    if notify or dismissed:
        from lake.health.alerts import announce

        announce(settings, found)
    if notify and "LAKE_NOTIFY" not in settings.env:
        say("No alert was sent, because LAKE_NOTIFY is not set.")
    if not found.trusted or (strict and found.doubts):
        raise click.exceptions.Exit(1)


def print_verdict(found: "Verdict") -> None:
    from lake.health.doubt import when

    built = (
        f" Prod was last built at {when(found.published.finished_at)}." if found.published else ""
    )
    click.echo(found.headline + built)
    for doubt in found.doubts:
        lines = "\n         ".join(map(printable, doubt.lines()))
        click.echo(f"\n{doubt.severity.upper():9}{lines}")
