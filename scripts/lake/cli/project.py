"""Commands that start a project: init, generate and demo."""

import shlex
from pathlib import Path

import click

from lake.cli.app import main, say

_FOLDER = click.Path(file_okay=False, path_type=Path)


@main.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.option("--empty", is_flag=True, help="Leave out the jaffle shop example.")
def init(folder: Path, empty: bool) -> None:
    """Make a new project.

    \b
    Example:
      lake init shop && cd shop && lake demo
    """
    from lake.project import init

    files = init.init(folder, empty=empty)
    step = "lake add-source NAME PATH" if empty else "lake demo"
    say(f"Wrote {len(files)} files. Next: cd {shlex.quote(str(folder))} && {step}")


@main.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.option("--years", type=click.IntRange(1, 20), help="Years of jafgen's shop.  [default: 1]")
@click.option("--orders", type=click.IntRange(1, 10**10), help="This many orders, written quickly.")
@click.option(
    "--day",
    type=click.IntRange(1, 100_000),
    help="With --orders: write only the Nth day that follows them, with a few corrections.",
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=1, show_default=True)
def generate(
    folder: Path, years: int | None, orders: int | None, day: int | None, seed: int
) -> None:
    """Write example CSV files for the jaffle shop.

    \b
    Example:
      lake generate history --orders 1000000
      lake generate tomorrow --orders 1000000 --day 1
    """
    from lake.example.generate import generate

    if years and orders:
        raise click.UsageError("Give --years or --orders, not both.")
    if day and not orders:
        raise click.UsageError("--day needs the --orders that it follows.")
    for file in generate(folder, years=years or 1, orders=orders, day=day, seed=seed):
        click.echo(file)
