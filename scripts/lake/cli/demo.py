"""`lake demo`."""

import click

from lake.cli.app import main, say
from lake.cli.build import run_build
from lake.cli.loading import run_load
from lake.cli.terminal import print_table
from lake.settings import load_settings

_NEXT = """
Try next:
  lake docs --serve                                  browse the docs, lineage and report
  lake sql "from marts.dim_customers limit 5"        query prod
  dbt build                                          build your own sandbox
  lake history                                       see what changed, and when
  lake add-source NAME PATH                          bring your own files"""


@main.command()
def demo() -> None:
    """Generate a year of the jaffle shop, load it, build prod and build the docs.

    \b
    Example:
      lake demo
    """
    from lake.example import demo

    settings = load_settings()
    say("1/4 Generating a year of orders")
    folder = demo.example_files(settings)
    say("2/4 Loading")
    run_load(settings, [folder])
    say("3/4 Building and testing prod")
    run_build(settings, "prod")
    say("4/4 Building the docs")
    context = click.get_current_context()
    context.invoke(main.commands["docs"])
    click.echo()
    print_table(demo.SUMMARY_COLUMNS, demo.summary(settings))
    say(_NEXT)
