"""`lake docs`."""

import contextlib
import sys
from pathlib import Path

import click

from lake.cli.app import main, say
from lake.errors import LakeError
from lake.settings import load_settings


@main.command()
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where to write the site.  [default: site/ in the project]",
)
@click.option("--serve", is_flag=True, help="Then serve it to this machine only, until Ctrl-C.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8080,
    show_default=True,
    metavar="N",
    help="The port for --serve; 0 takes any free one.",
)
def docs(out: Path | None, serve: bool, port: int) -> None:
    """Build a static site from prod: docs, column lineage, data health and reports.

    \b
    Example:
      lake docs --serve
      lake docs --out public
    """
    from lake.site import serving
    from lake.site.build import build_site

    settings = load_settings()
    folder = (out or settings.root / "site").resolve()
    with contextlib.redirect_stdout(sys.stderr):  # dbt's log is progress, not a result.
        site = build_site(settings, folder)
    click.echo(f"The site is at {folder / 'index.html'}")
    for line in (*site.lineage_gaps, *site.problems):
        say(line)
    if serve:
        with serving.server(folder, port) as server, contextlib.suppress(KeyboardInterrupt):
            click.echo(f"Serving it at http://{serving.HOST}:{server.server_port}/ until Ctrl-C.")
            server.serve_forever()
    elif site.problems:
        raise LakeError("The site was written without the parts named above. Fix them.")
