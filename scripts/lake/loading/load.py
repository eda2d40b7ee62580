"""`lake load`: one call is one transaction across all its tables."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lake.ducklake.commit import Kind
from lake.ducklake.receipts import Receipt
from lake.loading.declare.declarations import landing_tables, of_source
from lake.loading.declare.tables import LandingTable
from lake.loading.faults import Fault, Refusal, ending_with
from lake.loading.files.file import File
from lake.loading.files.search import find_files
from lake.loading.report import ALREADY_LOADED, LoadReport, TableReport
from lake.loading.select.matching import check_near_misses, match_files, unclaimed, why_unmatched
from lake.records.load_records import Attempt, recording
from lake.settings import Settings

if TYPE_CHECKING:
    from lake.loading.reader import Reader


def load(
    settings: Settings,
    paths: Sequence[str | Path],
    *,
    source: str | None = None,
    target: str = "prod",
    force: bool = False,
    dry_run: bool = False,
    max_rejects: int = 0,
    reader: "Reader | None" = None,
    progress: Callable[[str], None] = lambda step: None,
) -> LoadReport:
    """Lands the files at `paths`, or raises `LakeError` and changes nothing."""
    lake = settings.lake_for(target)
    with (
        recording(settings, paths, enabled=lake.is_prod and not dry_run) as attempt,
        ending_with("Nothing was loaded."),
    ):
        offered, unmatched = _offers(settings, paths, source, attempt)
        report = LoadReport(str(uuid.uuid4()), dry_run, unmatched=[file.path for file in unmatched])
        receipt = Receipt(
            settings, f"load-{lake.name}", [lake], offered, (Kind.BUILD, Kind.MAINTAIN)
        )
        if not force and (skipped := receipt.read()) is not None:
            report.tables = [
                TableReport(t, {}, skipped[str(t)]) for t in offered if str(t) in skipped
            ]
            return report

        # Imported only now: DuckDB takes longer to import than a load with nothing new takes.
        from lake.loading.files.workspace import new_workspace
        from lake.loading.job import Job
        from lake.loading.reader import Reader

        with suppress(OSError):  # Scratch files go there, and otherwise to the system's folder.
            settings.home.mkdir(parents=True, exist_ok=True)
        with new_workspace(settings) as workspace:
            reader = reader or Reader()
            job = Job(
                settings, lake, workspace, reader, offered, report, force, max_rejects, progress
            )
            job.preview() if dry_run else job.run()
        if not (dry_run or force):
            skipped = {
                str(each.table): dict.fromkeys(each.landed, ALREADY_LOADED) | each.skipped
                for each in report.tables
            }
            receipt.write(skipped, report.load_id if report.snapshot else None)
        return report


def _offers(
    settings: Settings, paths: Sequence[str | Path], source: str | None, attempt: Attempt
) -> tuple[dict[LandingTable, list[File]], list[File]]:
    """Each table's files, and the files that are for none of them."""
    declared = landing_tables(settings.root)
    tables = of_source(declared, source)
    attempt.found = files = find_files(settings, paths)
    offered, unmatched = match_files(tables, files)
    attempt.offered = offered
    attempt.unmatched = strays = unclaimed(declared, unmatched)
    check_near_misses(tables, strays)
    if not offered:
        remedy = (
            "A file's name must be its table's, with any dates or numbers, or fit the table's "
            "`files` pattern. Declare new tables with `lake add-source NAME PATH`."
        )
        raise Refusal([Fault(f.path, f"it {why_unmatched(f.path)}.", remedy) for f in unmatched])
    sources = {table.source for table in offered}
    # A source's other tables come too, so that a changed declaration reaches all of them.
    return {t: offered.get(t, []) for t in tables if t.source in sources}, unmatched
