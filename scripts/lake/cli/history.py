"""`lake history`, `lake diff` and `lake rollback`."""

import json
from typing import TYPE_CHECKING

import click

from lake import mirror
from lake.cli.app import main, say, target_option
from lake.cli.asking import agreed
from lake.cli.diff_report import print_diff, summary
from lake.cli.terminal import format_option, print_table
from lake.ducklake.commit import Kind
from lake.errors import LakeError
from lake.settings import load_settings
from lake.text import counted

if TYPE_CHECKING:
    from lake.history.log import Entry

_LINES = 20
_NAMED = 3


@main.command()
@click.argument("table", required=False)
@target_option("prod", "Whose history to show.")
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(1),
    help=f"How many snapshots to show.  [default: {_LINES} in a table, all in JSON]",
)
@click.option("--files", is_flag=True, help="Show one line for each file that was loaded.")
@format_option("table", "json")
def history(table: str | None, target: str, limit: int | None, files: bool, style: str) -> None:
    """Show who changed the lake, or one TABLE, when and why. Newest first; times are UTC.

    \b
    Example:
      lake history raw_orders --files
    """
    from lake.history.log import history

    if style == "json":
        entries = history(load_settings(), target, table, limit)
        click.echo(json.dumps([_as_object(entry) for entry in entries], indent=2))
        return
    limit = limit or _LINES
    entries = history(load_settings(), target, table, limit + 1)
    shown, start = entries[:limit], ["snapshot", "time", "author"]
    if files:
        header = [*start, "file", "table", "read", "added", "changed", "unchanged", "rejected"]
        print_table(header, ([*_who(e), *file.values()] for e in shown for file in e.files))
    else:
        rows = ([*_who(entry), _why(entry), _what(entry)] for entry in shown)
        print_table([*start, "message", "changes"], rows)
    if len(entries) > limit:
        say("There are older snapshots. Use --limit to see more.")


def _who(entry: "Entry") -> list[object]:
    return [entry.snapshot.id, f"{entry.snapshot.time:%Y-%m-%d %H:%M:%S}", entry.snapshot.author]


def _why(entry: "Entry") -> str:
    return (entry.snapshot.commit.message or "").partition("\n")[0]


def _what(entry: "Entry") -> str:
    if not entry.files:
        return _some(entry.tables)
    totals = {
        word: sum(file[f"rows_{word}"] or 0 for file in entry.files)
        for word in ("added", "changed", "rejected")
    }
    others = "".join(f", {rows:,} {word}" for word, rows in list(totals.items())[1:] if rows)
    names = _some([file["path"].rpartition("/")[2] for file in entry.files])
    return f"{counted(totals['added'], 'row')} added{others} from {names}"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _as_object(entry: "Entry") -> dict[str, object]:
    snapshot = entry.snapshot
    own = {
        "snapshot_id": snapshot.id,
        "time": snapshot.time.isoformat(),
        "author": snapshot.author,
        "message": snapshot.commit.message,
        "kind": snapshot.kind,
        "tables": entry.tables,
        "files": entry.files,
    }
    hidden = {*own, "places"}
    return own | {k: value for k, value in snapshot.commit.details.items() if k not in hidden}


@main.command()
@click.argument("start", metavar="[FROM]", required=False)
@click.argument("end", metavar="[TO]", required=False)
@target_option("prod", "With dev or ci, compare that sandbox with prod.")
@click.option("--table", "tables", multiple=True, help="Only this table or view. Repeatable.")
@click.option("--key", multiple=True, help="Match rows by this column. Repeatable.")
@click.option(
    "--samples",
    type=click.IntRange(0, 1000),
    default=3,
    show_default=True,
    help="Sample rows for each kind of change.",
)
@format_option("table", "markdown", "json")
def diff(
    start: str | None,
    end: str | None,
    target: str,
    tables: tuple[str, ...],
    key: tuple[str, ...],
    samples: int,
    style: str,
) -> None:
    """Compare columns and rows between two snapshots, or between prod and a sandbox.

    FROM and TO are snapshots or times. TO is by default the present, and FROM the moment before
    the last change.

    \b
    Examples:
      lake diff 41 43 --table fct_orders
      lake diff --target ci --format markdown
    """
    from lake.ducklake.connection import open_lakes
    from lake.history.diff import Options, diff_sandbox, diff_snapshots

    settings = load_settings()
    options = Options(tables, [name.strip() for each in key for name in each.split(",")], samples)
    if target != "prod" and start is None:
        with open_lakes(settings, target) as con:
            print_diff(diff_sandbox(con, settings, target, options), style)
    else:
        print_diff(diff_snapshots(settings, target, start, end, options), style)


@main.command()
@click.argument("snapshot")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@click.option("--message", "-m", help="Why, for the history.")
def rollback(snapshot: str, yes: bool, dry_run: bool, message: str | None) -> None:
    """Return prod, ledger included, to SNAPSHOT (or a time), as one new snapshot.

    \b
    Example:
      lake rollback 41 -m "Monday's export was cut short"
    """
    from lake.history.diff import Options, diff_snapshots
    from lake.history.rollback import rollback, snapshots_from

    settings = load_settings()
    goal, *undone = snapshots_from(settings, snapshot)
    newest = undone[-1] if undone else goal
    preview = diff_snapshots(
        settings, "prod", newest.id, goal.id, Options(samples=0, internal=True)
    )
    if preview.changed:
        say(f"Returning to snapshot {goal}, makes these changes:\n")
        print_table(*summary(preview))
    else:
        say(f"Every table and view is already as in snapshot {goal}.")
    for erasure in (each for each in undone if each.kind == Kind.ERASE):
        say(f"This brings back the rows erased in snapshot {erasure.id}. Erase them again after.")
    if dry_run:
        return
    if not yes and newest.id != goal.id and not agreed("Roll back?"):
        raise LakeError("Not confirmed; add --yes to roll back unasked. Nothing was changed.")
    before, after = rollback(settings, goal.id, seen=None if yes else newest.id, message=message)
    if before == after:
        say("Nothing changed.")
    else:
        say(f"Rolled back as snapshot {after}. To undo that: lake rollback {before}")
        mirror.follow(settings)
