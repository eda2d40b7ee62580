"""`lake maintain`, `check`, `backup`, `restore` and `migrate`."""

import dataclasses
import json
import shlex
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lake import mirror
from lake.cli.app import main, say, target_option
from lake.cli.asking import agreed
from lake.cli.terminal import format_option, print_table, printable
from lake.errors import LakeError
from lake.settings import load_settings
from lake.text import counted

if TYPE_CHECKING:
    from lake.upkeep.check import Finding
    from lake.upkeep.maintain import MaintenanceReport
    from lake.upkeep.restore_target import Target

_NEWER_SHOWN = 10


@main.command()
@click.option(
    "--keep-days",
    type=click.IntRange(0, 36500),
    default=30,
    show_default=True,
    help="Days of history to keep. 0 keeps none, and purges every deleted row from the files.",
)
@click.option(
    "--cleared",
    metavar="NAME",
    multiple=True,
    help="With --keep-days 0: a place that it names, and that holds nothing erased. Repeatable.",
)
@click.option("--dry-run", is_flag=True, help="Only report what would be done.")
@target_option("prod", "Maintain prod, or a sandbox.")
@format_option("table", "json")
def maintain(
    keep_days: int, cleared: tuple[str, ...], dry_run: bool, target: str, style: str
) -> None:
    """Compact small files, expire old history, and delete the files that nothing needs.

    \b
    Example:
      lake maintain --keep-days 14 --dry-run
    """
    from lake.health.alerts import alerting
    from lake.upkeep.maintain import maintain, preview

    if cleared and keep_days:
        raise click.UsageError("--cleared goes with --keep-days 0.")
    settings = load_settings()
    lake = settings.lake_for(target)
    if dry_run:
        report = preview(settings, lake, keep_days)
    else:
        with alerting(settings, lake):
            report = maintain(settings, lake, keep_days, cleared)
            if keep_days == 0 and lake.is_prod:
                report.remains += mirror.purge(settings)
    if style == "json":
        click.echo(json.dumps([dataclasses.asdict(report)]))
    else:
        click.echo("\n".join(_done(report, dry_run)) or "Nothing to do.")
    if report.files_in_use:
        say(f"An open transaction may still need {counted(report.files_in_use, 'old file')}.")
    if spared := report.files_spared:
        say(
            f"Left alone {counted(len(spared), 'DuckLake file')} that no snapshot has, such as "
            f"{printable(spared[0])}: too recent to delete, or outside the folders of this lake's "
            "tables. --format json lists them."
        )
    if report.remains:
        places = "".join(f"  {printable(place)}\n" for place in report.remains)
        raise LakeError(
            f"Deleted values may remain in {counted(len(report.remains), 'place')}:\n{places}"
            "Deal with each, and run this again. If one holds nothing of the erased rows, add "
            "--cleared NAME. The lake itself is sound."
        )


def _done(report: "MaintenanceReport", dry_run: bool) -> Iterator[str]:
    def did(past: str, verb: str, number: int, noun: str) -> str:
        return f"{f'Would {verb}' if dry_run else past} {counted(number, noun)}"

    if report.stages_dropped:
        yield f"{did('Dropped', 'drop', report.stages_dropped, 'table')} left by Spark runs."
    if report.files_compacted:
        into = f" into {report.files_written:,} ({_size(report.bytes_written)})"
        files = did("Compacted", "compact", report.files_compacted, "file")
        yield f"{files}{'' if dry_run else into}."
    if report.snapshots_expired:
        yield f"{did('Expired', 'expire', report.snapshots_expired, 'snapshot')}."
    if report.files_deleted:
        files = did("Deleted", "delete", report.files_deleted, "file")
        yield f"{files} ({_size(report.bytes_deleted)})."
    if not dry_run and report.bytes_deleted > report.bytes_written:
        yield f"Saved {_size(report.bytes_deleted - report.bytes_written)}."


@main.command()
@click.option("--quick", is_flag=True, help="Check that files are present, without reading them.")
@target_option("prod", "Check prod, or a sandbox.")
def check(quick: bool, target: str) -> None:
    """Verify the settings, the connections, and that every file is present and readable.

    \b
    Example:
      lake check
    """
    from lake.upkeep.check import check

    _print_findings(check(target=target, read=not quick))


def _print_findings(findings: Iterable["Finding"]) -> None:
    failures = 0
    for finding in findings:
        failures += not finding.ok
        detail = printable(finding.detail.replace("\n", " "))
        click.echo(f"{'ok' if finding.ok else 'FAILED':8}{finding.subject:15}{detail}")
    if failures:
        raise LakeError(f"{counted(failures, 'check')} failed. No row was changed.")


@main.command()
@click.argument("folder", metavar="DIR")
def backup(folder: str) -> None:
    """Copy prod's catalog, files and history to DIR. A repeat copies only new files.

    \b
    Example:
      lake backup /mnt/backups/lake
    """
    from lake.health.alerts import alerting
    from lake.upkeep.backup import backup

    settings, place = load_settings(), _local(folder)
    with alerting(settings, settings.prod):
        done = backup(settings, place)
    click.echo(
        f"Backed up snapshot {done.snapshot} and its history to {folder}: copied "
        f"{done.files_copied:,} of {counted(done.files, 'file')} ({_size(done.bytes_copied)})."
    )


@main.command()
@click.argument("folder", metavar="DIR")
@click.option(
    "--into",
    metavar="FOLDER",
    help="Rehearse: restore to a new folder and check the result. Prod is not touched.",
)
@click.option("--replace", is_flag=True, help="Overwrite the lake that is there.")
@click.option("--previous", is_flag=True, help="Use the state before the latest one in DIR.")
@click.option("--yes", "-y", is_flag=True, help="With --replace, do not ask first.")
def restore(folder: str, into: str | None, replace: bool, previous: bool, yes: bool) -> None:
    """Make prod what the backup in DIR holds, history included.

    \b
    Examples:
      lake restore /mnt/backups/lake --into /tmp/drill
      lake restore /mnt/backups/lake --replace
    """
    from lake.upkeep.check import check_lake
    from lake.upkeep.restore import rehearsal_settings, rehearsal_variables, restore

    if into is not None and replace:
        raise click.UsageError("--into needs a new folder, so it does not go with --replace.")
    settings = load_settings()
    if into is not None:
        settings = rehearsal_settings(settings, _local(into))
    # Somebody who names a new LAKE_HOME expects a new lake, and must confirm even from a script.
    is_new_home = "LAKE_HOME" in settings.env and not settings.home.exists()

    def confirm(target: "Target") -> None:
        say("\n".join(_overwritten(target)))
        may_be_mistaken = is_new_home and (target.is_working or target.loses_work)
        must_ask = may_be_mistaken or (target.loses_work and sys.stdin.isatty())
        if must_ask and not yes and not agreed("Overwrite this lake?"):
            raise LakeError(
                "Not confirmed. Add --yes to overwrite it unasked, or rehearse with --into FOLDER. "
                "Nothing was changed."
            )

    done = restore(
        settings,
        _local(folder),
        replace=replace,
        previous=previous,
        confirm=confirm,
        accept_torn=into is not None,
    )
    click.echo(
        f"Restored snapshot {done.snapshot} and its history: "
        f"{counted(done.files, 'file')} ({_size(done.bytes_copied)})."
    )
    mirror.follow(settings)  # A rehearsal's settings name no mirror.
    if into is not None:
        variables = rehearsal_variables(settings.home).items()
        names = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables)
        say(f"To query the copy: {names} lake sql")
        _print_findings(check_lake(settings, settings.prod))


def _overwritten(target: "Target") -> Iterator[str]:
    yield f"This replaces the lake in {target.catalog}, whose files are in {target.data_path}."
    if target.is_another_lake:
        yield "It is not the lake that the backup was made from."
    if newer := target.newer_snapshots:
        yield f"It has {counted(len(newer), 'snapshot')} that the backup lacks. The newest:"
        for each in newer[-_NEWER_SHOWN:]:
            yield printable(f"  {each}, by {each.author}: {each.commit.message}")
    if target.newer_files:
        yield f"It has {counted(target.newer_files, 'file')} that the backup lacks."
    if not target.loses_work:
        yield "Nothing was found there that is newer than the backup."


@main.command()
@click.option(
    "--from",
    "home",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The embedded lake's LAKE_HOME.  [default: this project's]",
)
@click.option("--from-storage", help="The embedded lake's LAKE_STORAGE, if it had one.")
def migrate(home: Path | None, from_storage: str | None) -> None:
    """Copy an embedded lake into the team lake that .env now names, and verify each table.

    \b
    Example:
      lake migrate && lake build --target prod
    """
    from lake.upkeep.migrate import embedded_settings, migrate

    settings = load_settings()
    old = embedded_settings(settings, home, from_storage)
    print_table(["table", "rows verified"], migrate(old, settings).items())
    say(f"The lake in {old.home} is unchanged, and keeps the history up to now.")
    mirror.follow(settings)


def _local(folder: str) -> Path:
    if "://" in folder:
        raise click.UsageError("Give a folder on this machine, such as a mounted disk.")
    return Path(folder)


def _size(size: int) -> str:
    from rich.filesize import decimal

    return decimal(size)
