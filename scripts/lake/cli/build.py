"""`lake build`."""

import contextlib
import sys
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from lake.cli.app import main, target_option
from lake.cli.terminal import print_table
from lake.settings import Settings, load_settings

if TYPE_CHECKING:
    from lake.build.watch import Round
    from lake.history.diff import Diff


@main.command(context_settings={"ignore_unknown_options": True})
@target_option("dev", "Where to build: your sandbox, a CI sandbox, or prod.")
@click.option(
    "--slim/--no-slim",
    default=None,
    help="Take from prod all that has prod's code, and make marts tables; or take nothing from "
    "prod.  [default: --slim for ci]",
)
@click.option("--dry-run", is_flag=True, help="Show what would run and why, and change nothing.")
@click.option(
    "--verify", is_flag=True, help="Compare each table updated in place with a full refresh."
)
@click.option("--watch", is_flag=True, help="Build the sandbox again whenever a file is saved.")
@click.option("--spark", metavar="MASTER", help="Build the large models on this Spark cluster.")
@click.argument("dbt_flags", nargs=-1, type=click.UNPROCESSED)
def build(
    target: str,
    slim: bool | None,
    dry_run: bool,
    verify: bool,
    watch: bool,
    spark: str | None,
    dbt_flags: tuple[str, ...],
) -> None:
    """Build and test whatever has changed. Other flags go to `dbt build`.

    \b
    Example:
      lake build --select fct_orders+
      lake build --target prod
    """
    if watch and (dry_run or verify or spark):
        raise click.UsageError("--watch cannot be used with --dry-run, --verify or --spark.")
    settings, slim = load_settings(), True if slim is None and target == "ci" else slim
    if dry_run:
        _print_steps(settings, target, dbt_flags, slim)
    elif watch:
        from lake.build.watch import watch as watch_files

        with contextlib.suppress(KeyboardInterrupt):
            watch_files(settings, target, dbt_flags, _print_round, _print_diff, slim=slim)
    else:
        run_build(settings, target, dbt_flags, slim=slim, verify=verify, spark=spark)


def run_build(
    settings: Settings, target: str, dbt_flags: Sequence[str] = (), **options: Any
) -> None:
    from lake.build.command import build

    with contextlib.redirect_stdout(sys.stderr):  # dbt's log is progress, not a result.
        succeeded = build(settings, target, dbt_flags, **options)
    if not succeeded:
        raise click.exceptions.Exit(1)


def _print_steps(settings: Settings, target: str, flags: Sequence[str], slim: bool | None) -> None:
    from lake.build.command import planned_steps
    from lake.incremental.step import Method

    with contextlib.redirect_stdout(sys.stderr):
        steps = planned_steps(settings, target, flags, slim=slim)
    if steps is None:
        raise click.exceptions.Exit(1)
    idle = (Method.SKIP, Method.AS_IN_PROD)
    if rows := [(name, s.method.value, s.reason) for name, s in steps if s.method not in idle]:
        print_table(["node", "method", "reason"], rows)
    counts = Counter(step.method for _, step in steps)
    others = "".join(f", {counts[method]} {method}" for method in idle if counts[method])
    click.echo(f"{len(rows)} would run{others}. Nothing was changed.", err=True)


def _print_round(built: "Round") -> None:
    verdict = "Built and tested" if built.succeeded else "Failed"
    saved = f"{', '.join(built.saved)}: " if built.saved else ""
    click.echo(f"{saved}{verdict} in {built.seconds:.1f} s. Watching; Ctrl-C stops.")


def _print_diff(diff: "Diff") -> None:
    from lake.cli.diff_report import summary

    if diff.changed:
        print_table(*summary(diff))
    else:
        click.echo("The rows are the same as prod's.")
