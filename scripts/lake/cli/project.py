"""`lake init` and `lake generate`."""

import shlex
import sys
from pathlib import Path

import click

from lake.cli.app import main, say

_FOLDER = click.Path(file_okay=False, path_type=Path)


@main.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.option("--empty", is_flag=True, help="Leave out the jaffle shop example.")
@click.option(
    "--workflows/--no-workflows",
    default=None,
    help="Add the GitHub workflows to an existing project.  [default: ask at a terminal]",
)
def init(folder: Path, empty: bool, workflows: bool | None) -> None:
    """Make a new project, or adopt an existing dbt project.

    \b
    Example:
      lake init shop && cd shop && lake demo
      lake init .    # in a folder that has a dbt_project.yml
    """
    from lake.project import adopt, init

    if adopt.is_dbt_project(folder):
        _adopt(folder, workflows)
        return
    files = init.init(folder, empty=empty)
    step = "lake add-source NAME PATH" if empty else "lake demo"
    say(f"Wrote {len(files)} files. Next: cd {shlex.quote(str(folder))} && {step}")


def _adopt(folder: Path, workflows: bool | None) -> None:
    from lake.project import adopt

    is_open = workflows is None and bool(adopt.missing_workflows(folder))
    if is_open and sys.stdin.isatty():
        question = "Add GitHub workflows that test pull requests and deploy prod?"
        workflows, is_open = click.confirm(question, err=True), False
    adoption = adopt.adopt(folder, workflows=bool(workflows))
    for line in adoption.done or ["This project uses the lake already. Nothing was written."]:
        say(line)
    for line in adoption.to_do:
        say(f"To do: {line}")
    if is_open:
        say("For GitHub workflows that test pull requests and deploy prod, add --workflows.")
    if adoption.done:
        say(
            "No model was changed. Next: `lake build --target prod`, or `lake build` for a sandbox."
        )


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
