"""`lake run`."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from lake.cli.app import main, say
from lake.cli.loading import load as load_command
from lake.cli.status import print_verdict
from lake.cli.terminal import printable
from lake.errors import describe, is_expected
from lake.settings import Settings, load_settings
from lake.text import counted

_OF_LOAD = ("paths", "source", "max_rejects")  # These are just as `lake load` takes them.
_FAILED = "failed; see above"


@main.command(params=[each for each in load_command.params if each.name in _OF_LOAD])
@click.option(
    "--site",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write the site here.  [default: site/, if `lake docs` has written one there]",
)
def run(paths: tuple[str, ...], site: Path | None, **load_options: Any) -> None:
    """Load files, build prod and refresh the site: the job to schedule.

    It exits with 1 if a step fails, or if the data cannot be trusted afterwards.

    \b
    Example:
      lake run exports/
    """
    from lake.health.alerts import alerting
    from lake.health.verdict import verdict
    from lake.site.output import site_files

    settings = load_settings()
    if site is None and site_files(settings.root / "site"):
        site = settings.root / "site"
    summary: dict[str, str] = {}
    failed: list[str] = []

    def step(name: str, action: Callable[[], tuple[bool, str]]) -> None:
        try:
            succeeded, summary[name] = action()
        except Exception as error:
            if not is_expected(error):
                raise
            say(describe(error, settings))
            succeeded, summary[name] = False, _FAILED
        if not succeeded:
            failed.append(name)

    # dbt's log is progress, so standard output holds only the summary.
    with alerting(settings, settings.prod), contextlib.redirect_stdout(sys.stderr):
        step("Load", lambda: _load(settings, paths, load_options))
        step("Build", lambda: (True, "skipped") if failed else _build(settings))
        if site:  # After a failure too, since the site must then say so.
            step("Site", lambda: _site(settings, site.resolve()))
    for name, outcome in summary.items():
        click.echo(f"{name:7}{printable(outcome)}")
    print_verdict(found := verdict(settings))
    if failed or not found.trusted:
        raise click.exceptions.Exit(1)


def _load(settings: Settings, paths: tuple[str, ...], options: dict[str, Any]) -> tuple[bool, str]:
    from lake.loading import load

    report = load(settings, paths, progress=say, **options)
    for notice in report.notices:
        say(printable(notice))
    if report.snapshot is None:
        return True, "nothing new"
    files = sum(len(table.landed) for table in report.tables)
    rows = {
        kind: sum(getattr(table.rows, kind) for table in report.tables)
        for kind in ("added", "changed", "removed", "rejected")
    }
    counts = [f"{counted(number, 'row')} {kind}" for kind, number in rows.items() if number]
    return True, ", ".join([counted(files, "file"), *counts])


def _build(settings: Settings) -> tuple[bool, str]:
    from lake.build.command import build

    return (True, "prod is up to date") if build(settings, "prod") else (False, _FAILED)


def _site(settings: Settings, folder: Path) -> tuple[bool, str]:
    from lake.site.build import build_site

    problems = build_site(settings, folder).problems
    for problem in problems:
        say(problem)
    faults = f", with {counted(len(problems), 'fault')}; see above" if problems else ""
    return not problems, f"written to {folder}{faults}"
