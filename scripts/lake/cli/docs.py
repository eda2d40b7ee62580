"""`lake docs`."""

import click

from lake.cli.app import main
from lake.settings import load_settings


@main.command()
def docs() -> None:
    """Build the docs site.

    \b
    Example:
      lake docs
    """
    from lake.site.build import build_site

    settings = load_settings()
    build_site(settings, settings.root / "site")
    click.echo(settings.root / "site" / "index.html")
