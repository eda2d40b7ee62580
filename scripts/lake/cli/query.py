"""`lake sql`."""

import sys
from typing import TYPE_CHECKING

import click

from lake.cli.app import main, target_option
from lake.cli.terminal import print_table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation


@main.command()
@click.argument("query")
@target_option("prod", "Read prod, or a sandbox with prod beside it.")
@click.option(
    "--format",
    "style",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    show_default=True,
    help="How to print the result.",
)
def sql(query: str, target: str, style: str) -> None:
    """Run a query on the lake, read-only.

    \b
    Example:
      lake sql "from marts.fct_store_days limit 5"
    """
    from lake import results
    from lake.reading import connect

    with connect(target) as con:
        _print_result(con, results.query(con, query), style)


def _print_result(con: "DuckDBPyConnection", result: "DuckDBPyRelation | None", style: str) -> None:
    from lake import results

    if result is None:
        return
    if style == "table" and result.columns == ["explain_key", "explain_value"]:
        click.echo("".join(plan for _, plan in result.fetchall()))
        return
    if style == "table":
        numbers = [results.is_number(kind) for kind in result.types]
        print_table(result.columns, results.text_rows(result), numbers)
        return
    for text in results.csv_text(con, result) if style == "csv" else results.json_text(result):
        sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()
