"""`lake load`, `lake add-source` and `lake erase`."""

import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lake.cli.app import main, say, target_option
from lake.cli.terminal import print_table, printable
from lake.settings import Settings, load_settings
from lake.text import counted

if TYPE_CHECKING:
    from lake.loading import LandingTable, LoadReport

_LISTED = 10
_MODES = {
    "merge": "a file holds new and changed rows, matched by key",
    "replace": "a file is the whole table",
    "append": "a file holds only new rows",
}


@main.command()
@click.argument("paths", nargs=-1, required=True)
@click.option("--source", metavar="NAME", help="Consider only this source's tables.")
@target_option("prod", "Land in this target's lake.")
@click.option(
    "--force",
    is_flag=True,
    help="Land files even if they were loaded before, are out of date, or shrink the table.",
)
@click.option(
    "--dry-run", is_flag=True, help="Check the files and count changes, but land nothing."
)
@click.option(
    "--max-rejects",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Set aside up to N bad rows in _lake.rejects, and land the rest.",
)
@click.option("--spark", metavar="MASTER", help="Read and check the files on this Spark cluster.")
def load(paths: tuple[str, ...], spark: str | None, **options: Any) -> None:
    """Land files in the tables that the source YAML declares, as one transaction.

    PATHS are files, folders, globs or s3:// URLs.

    \b
    Example:
      lake load exports/ --dry-run
    """
    settings = load_settings()
    if spark is None:
        run_load(settings, paths, **options)
        return
    from lake.spark.load import spark_reader

    lake = settings.lake_for(options["target"])
    with spark_reader(settings, lake, spark, dry_run=options["dry_run"]) as reader:
        run_load(settings, paths, reader=reader, **options)


def run_load(settings: Settings, paths: Sequence[str | Path], **options: Any) -> "LoadReport":
    """Loads with progress, and prints the report."""
    from lake import loading
    from lake.health.alerts import alerting

    lake = settings.lake_for(options.get("target", "prod"))
    alerts = nullcontext() if options.get("dry_run") else alerting(settings, lake, after_load=True)
    with alerts, _progress() as progress:
        report = loading.load(settings, paths, progress=progress, **options)
    _print_report(report)
    return report


def _print_report(report: "LoadReport") -> None:
    from lake.loading.report import ALREADY_LOADED
    from lake.loading.select.matching import why_unmatched

    _say_some(report.notices, limit=5 * _LISTED)
    _say_some([f"{path} {why_unmatched(path)}. It was not loaded." for path in report.unmatched])
    skipped = [each for table in report.tables for each in table.skipped.items()]
    _say_some([f"Skipped {path}: {why}." for path, why in skipped if why != ALREADY_LOADED])
    counts = [vars(table.rows) for table in report.tables]
    totals: Counter[str] = Counter()
    for each in counts:
        totals.update(each)
    kinds = ["added", "changed", "unchanged", *(k for k in ("removed", "rejected") if totals[k])]
    print_table(
        ["table", *kinds, "files loaded", "files skipped"],
        [
            [
                str(table.table),
                *(own[kind] for kind in kinds),
                len(table.landed),
                len(table.skipped),
            ]
            for table, own in zip(report.tables, counts, strict=True)
        ],
    )
    if report.dry_run:
        say("That was a dry run. Nothing was loaded.")
    elif report.snapshot is None:
        say(f"Nothing new: skipped {counted(len(skipped), 'file')}, already loaded.")
    else:
        say(f"Committed as snapshot {report.snapshot}.")
        if totals["rejected"]:
            say(f"Set aside {counted(totals['rejected'], 'row')} in _lake.rejects.")


@main.command("add-source")
@click.argument("name")
@click.argument("paths", nargs=-1, required=True)
@click.option(
    "--key",
    "keys",
    multiple=True,
    metavar="[TABLE=]COLUMN",
    help="The key of the tables that have it; with commas, a compound key. Repeatable.",
)
@click.option(
    "--encoding",
    "encodings",
    multiple=True,
    metavar="[TABLE=]NAME",
    help="For files that are not UTF-8. Repeatable.",
)
@click.option(
    "--delimiter",
    "delimiters",
    multiple=True,
    metavar="[TABLE=]CHAR",
    help="If it is not a comma, semicolon, tab or bar. Repeatable.",
)
@click.option(
    "--mode",
    "modes",
    multiple=True,
    metavar="[TABLE=]MODE",
    help="merge, replace or append, in place of the proposed mode. Repeatable.",
)
@click.option(
    "--set",
    "options",
    multiple=True,
    metavar="[TABLE.]SETTING=VALUE",
    help="How to read the files: sheet, header, quote, escape or extra_rows. Repeatable.",
)
def add_source(name: str, paths: tuple[str, ...], **options: Any) -> None:
    """Read files, and write a source and staging models for them in models/staging/NAME.

    \b
    Example:
      lake add-source crm exports/ --key contacts=email
    """
    from lake.loading import add_source
    from lake.loading.formats.known import format_names

    say("Reading the files")
    ask = _ask_mode if sys.stdin.isatty() and sys.stderr.isatty() else None
    source = add_source.add_source(load_settings(), name, paths, ask=ask, **options)
    left_out = f"is not a data file that lake reads ({format_names()}), and was left out."
    _say_some([f"{path} {left_out}" for path in source.passed_over])
    _say_some([notice for each in source.proposals for notice in each.notices])
    print_table(
        ["table", "mode", "key", "files", "rows", "columns"],
        [
            (t.name, t.mode, ", ".join(t.key), each.files, each.found.rows, len(t.columns))
            for each in source.proposals
            for t in [each.table]
        ],
    )
    for each in source.proposals:
        for column, value in each.found.doubts.items():
            say(
                printable(f"{each.table.name}.{column} stays text, because {value} is ambiguous ")
                + "or does not fit. To type it, set data_type, "
                "and date_format or decimal_separator."
            )
        if each.is_assumed:
            table = each.table
            say(
                printable(f"{table.name}: the files leave the mode open, so {table.mode} is ")
                + f"assumed ({_MODES[table.mode]}). Choose with --mode, or in the YAML."
            )
    say(f"Wrote {counted(len(source.written), 'file')}. Review {source.written[0]}, then run:")
    say(printable(f"  lake load {shlex.join(paths)} --source {name} && lake build"))


@main.command()
@click.argument("table")
@click.argument("keys", nargs=-1)
@click.option(
    "--from",
    "files",
    multiple=True,
    metavar="FILE",
    help="A file with the key's columns, in any format that `lake load` reads.",
)
@target_option("prod", "Erase in this target's lake.")
@click.option("--dry-run", is_flag=True, help="Count the rows, but erase nothing.")
def erase(table: str, keys: tuple[str, ...], **options: Any) -> None:
    """Remove the rows with these KEYS from a merge table, as one snapshot.

    Put commas between the parts of a compound key.

    \b
    Example:
      lake erase raw_customers --from requests.csv
    """
    from lake.loading import erase

    erased = erase.erase(load_settings(), table, keys, **options)
    verb = "Would erase" if options["dry_run"] else "Erased"
    click.echo(f"{verb} {counted(erased.rows, 'row')} from {erased.table}.")
    if erased.not_found:
        say(f"{counted(erased.not_found, 'key')} matched no row.")
    if erased.snapshot is not None:
        say(
            f"Committed as snapshot {erased.snapshot}. The next build carries it to the marts. "
            "Earlier snapshots hold the rows until `lake maintain` expires them."
        )


def _ask_mode(table: "LandingTable") -> str:
    modes = [mode for mode in _MODES if table.key or mode != "merge"]
    say(printable(f"What will each new file of {table.name} be?"))
    for mode in modes:
        say(f"  {mode:8} {_MODES[mode]}")
    return str(click.prompt("Mode", table.mode, type=click.Choice(modes), err=True))


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """Says each step. A terminal also gets a spinner, but only once there is work to wait for."""
    spinner = None

    def step(text: str) -> None:
        nonlocal spinner
        if not sys.stderr.isatty():
            say(text)
            return
        from rich.console import Console
        from rich.text import Text

        if spinner is None:
            spinner = Console(stderr=True).status("")
            spinner.start()
        spinner.update(Text(text))

    try:
        yield step
    finally:
        if spinner:
            spinner.stop()


def _say_some(messages: Sequence[str], limit: int = _LISTED) -> None:
    for message in messages[:limit]:
        say(printable(message))
    if len(messages) > limit:
        say(f"... and {len(messages) - limit:,} more.")
