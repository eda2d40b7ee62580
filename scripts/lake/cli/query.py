"""`lake sql`."""

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from lake import mirror
from lake.cli.app import main, say, target_option
from lake.cli.terminal import format_option, print_table
from lake.errors import LakeError, describe
from lake.settings import Settings, load_settings

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation


@main.command()
@click.argument("query", required=False)
@target_option("prod", "Use prod, or a sandbox with prod beside it.")
@click.option("--at", metavar="SNAPSHOT|TIME", help="Read the lake as it was then. Times are UTC.")
@format_option("table", "csv", "json")
@click.option("--write", is_flag=True, help="Allow changes, and commit them all as one snapshot.")
@click.option("--message", "-m", help="With --write, the commit message.")
@click.option("--ui", is_flag=True, help="Start DuckDB's web UI on the lake.")
@click.option("--port", type=click.IntRange(1, 65535), default=4213, help="The web UI's port.")
@click.option("--attach", is_flag=True, help="Print SQL that attaches the lake in another client.")
def sql(
    query: str | None,
    target: str,
    at: str | None,
    style: str,
    write: bool,
    message: str | None,
    ui: bool,
    port: int,
    attach: bool,
) -> None:
    """Run QUERY on the lake, read-only unless you add --write.

    With no QUERY, open DuckDB's shell. With - as QUERY, read it from standard input.

    \b
    Examples:
      lake sql "from marts.fct_store_days limit 5"
      lake sql --at "2026-03-02 06:00" --format csv "from marts.dim_stores"
      lake sql --write -m "Merge two accounts" - < fix.sql
    """
    if (ui or attach) and (query is not None or write or ui == attach):
        raise click.UsageError("--ui and --attach each go alone, with no QUERY and no --write.")
    if write and at:
        raise click.UsageError("The past cannot be changed. To return to it, use `lake rollback`.")
    if message and not write:
        raise click.UsageError("--message goes with --write.")
    if query is None and (write or style != "table"):
        if sys.stdin.isatty():
            raise click.UsageError("Give a QUERY: the shell only reads, and has its own formats.")
        query = "-"
    settings = load_settings()
    if query is None:
        _open_client(settings, target, at, port if ui else None, attach)
        return
    text = _read_standard_input() if query == "-" else query
    if not text.strip():
        raise click.UsageError('The query is empty. Try: lake sql "show all tables"')
    if write:
        _write(settings, target, text, message, style)
        return

    from lake.query import output
    from lake.query.connect import reader

    with reader(settings, target, at) as con:
        _print_result(con, output.query(con, text), style)


def _read_standard_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise LakeError("The query is not UTF-8 text. Save it again as UTF-8.") from None


def _write(settings: Settings, target: str, text: str, message: str | None, style: str) -> None:
    import duckdb

    from lake.query.edit import Edit

    with Edit(settings, settings.lake_for(target), message) as change:
        try:
            result = change.sql(text)
            # A reader that has seen enough, such as `head`, must not undo the change.
            with suppress(BrokenPipeError):
                _print_result(change.connection, result, style)
        except duckdb.Error as error:
            raise LakeError(f"{describe(error, settings)}\nNothing was changed.") from None
    say(f"Committed snapshot {change.snapshot}." if change.snapshot else "Nothing changed.")
    if change.snapshot and target == "prod":
        mirror.follow(settings)


def _open_client(
    settings: Settings, target: str, at: str | None, ui_port: int | None, attach: bool
) -> None:
    from lake.query import clients
    from lake.query.connect import reader

    if attach:
        click.echo(clients.attach_script(settings, target, at), nl=False)
    elif ui_port is None:
        sys.exit(clients.run_shell(settings, target, at))
    else:
        with reader(settings, target, at) as con, suppress(KeyboardInterrupt):
            address = clients.start_ui(con, ui_port)
            say(f"DuckDB's UI is at {address} and loads its pages from the internet. Ctrl-C stops.")
            if sys.stdout.isatty():
                click.launch(address)
            while True:
                time.sleep(3600)


def _print_result(con: "DuckDBPyConnection", result: "DuckDBPyRelation | None", style: str) -> None:
    from lake.query import output

    if result is None:
        return
    if style == "table" and result.columns == ["explain_key", "explain_value"]:
        click.echo("".join(plan for _, plan in result.fetchall()))
    elif style == "table":
        numbers = [output.is_number(kind) for kind in result.types]
        print_table(result.columns, output.text_rows(result), numbers)
    else:
        for text in output.csv_text(con, result) if style == "csv" else output.json_text(result):
            sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
