"""The one verdict on prod that `lake status`, the site and the alerts all show.

It is computed from the lake alone, so it is the same on every machine, and needs no dbt.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from lake.ducklake.connection import Connection, attach, new_connection
from lake.ducklake.metadata import current_snapshot
from lake.ducklake.snapshots import snapshots
from lake.ducklake.transactions import reading
from lake.errors import LakeError, NoLakeError, describe, is_expected
from lake.health import deliveries, releases, sources
from lake.health.doubt import BUILD, Cause, Doubt, Severity, when
from lake.health.graph import Graph
from lake.health.jobs import job_doubts
from lake.health.privacy import Redactor
from lake.records import side_files
from lake.records.load_records import missing_files
from lake.records.outline import outline_of, read_outline
from lake.records.run_records import RunRecord, last_published, open_failures
from lake.records.side_files import SHARED_VERDICT, Json
from lake.settings import Settings
from lake.text import counted

DISMISSIBLE = (
    *(Cause.REFUSED, Cause.UNMATCHED, Cause.REJECTS, Cause.SIZE),
    *(Cause.BACKUP, Cause.MAINTAIN, Cause.MIRROR),
)
_DISMISSED = "dismissed"


@dataclass(frozen=True)
class Verdict:
    time: datetime  # UTC
    snapshot: int | None  # None if there is no lake, or it cannot be read
    foreseen: list[Doubt]  # those that hold now, and those that time alone will bring
    is_shared: bool = False  # whether it is the one that a writer stored for analysts
    # What it rests on, for the health page. A shared verdict has none of it.
    published: RunRecord | None = None
    tests: dict[str, str] = field(default_factory=dict)
    freshness: list[sources.Freshness] = field(default_factory=list)
    ledger: deliveries.Ledger = field(default_factory=dict)

    @property
    def doubts(self) -> list[Doubt]:
        """Errors first."""
        holding = (doubt for doubt in self.foreseen if doubt.holds_at(self.time))
        return sorted(holding, key=lambda d: (d.severity, list(Cause).index(d.cause), d.subject))

    @property
    def trusted(self) -> bool:
        return all(doubt.severity != Severity.ERROR for doubt in self.doubts)

    @property
    def headline(self) -> str:
        if not self.trusted:
            return "The data cannot be trusted."
        if self.doubts:
            return f"The data can be trusted, with {counted(len(self.doubts), 'warning')}."
        return "All is well."

    def as_json(self) -> Json:
        return {
            "trusted": self.trusted,
            "summary": self.headline,
            "checked_at": self.time.isoformat(timespec="seconds") + "Z",
            "snapshot": self.snapshot,
            "doubts": [doubt.stored() for doubt in self.doubts],
        }


def verdict(settings: Settings) -> Verdict:
    """Prod's verdict now. A lake that cannot be read is one more doubt, and not an exception."""
    try:
        with new_connection(settings) as con:
            try:
                attach(con, settings, settings.prod)
            except NoLakeError:
                return judge_no_lake(con, settings)
            with reading(con, settings.prod):
                return judge(con, settings)
    except Exception as error:
        if not is_expected(error):
            raise
        text = "The lake cannot be read. " + describe(error, settings).partition("\n")[0]
        doubt = Doubt(Cause.UNREADABLE, "", Severity.ERROR, text, "`lake check` says more.")
        return _without_lake(settings, [doubt])


def judge(con: Connection, settings: Settings) -> Verdict:
    """The verdict on the snapshot of prod that `con` reads."""
    lake = settings.prod
    snapshot = current_snapshot(con, lake)
    ledger, published = deliveries.read_ledger(con, lake), last_published(con, lake)
    if not (ledger or published) and (shared := _shared(con, settings, snapshot)):
        return shared  # An analyst may not see the tables that the verdict rests on.

    graph, dismissed = Graph(read_outline(con, lake)), _dismissed(settings, con)
    history = [each for each in snapshots(con, lake) if each.id <= snapshot]
    release = releases.inspect_release(con, settings, graph, history)
    freshness = [sources.freshness(con, each) for _, each in sorted(graph.outline.sources.items())]
    doubts = [
        *deliveries.delivery_doubts(missing_files(settings, con), ledger, graph, dismissed),
        *releases.failure_doubts(open_failures(settings, con), graph),
        *releases.release_doubts(release, graph),
        *(doubt for each in freshness for doubt in sources.freshness_doubts(each, graph)),
        *job_doubts(con, settings, history, dismissed),
    ]
    if published is None:
        text = "Nothing has been built in prod yet."
        doubts.append(Doubt(Cause.BEHIND, "", Severity.ERROR, text, BUILD))
    return Verdict(
        side_files.now(),
        snapshot,
        _redacted(settings, doubts),
        published=published,
        tests=release.tests,
        freshness=freshness,
        ledger=ledger,
    )


def judge_no_lake(con: Connection, settings: Settings) -> Verdict:
    missing, graph = missing_files(settings, con), Graph(outline_of({}))
    doubts = list(deliveries.delivery_doubts(missing, {}, graph, _dismissed(settings, con)))
    remedy = "Run `lake run PATH` on your files, or `lake demo` for the example data."
    doubts.append(Doubt(Cause.BEHIND, "", Severity.ERROR, "Nothing has landed yet.", remedy))
    return _without_lake(settings, doubts)


def share_verdict(settings: Settings, found: Verdict | None = None) -> None:
    """Stores the verdict where analysts can read it. From then on, each prod job renews it."""
    found = found or verdict(settings)
    doubts = [doubt.stored() for doubt in found.foreseen]
    form = {"time": found.time, "snapshot": found.snapshot, "doubts": doubts}
    side_files.write(settings, side_files.place(settings, SHARED_VERDICT), form)


def dismiss(settings: Settings, doubt_ids: Iterable[str]) -> None:
    """Accepts these doubts as they stand. The same trouble in a later file raises them again."""
    open_ids = [each.id for each in verdict(settings).doubts if each.cause in DISMISSIBLE]
    for doubt_id in (doubt_ids := list(doubt_ids)):
        if doubt_id not in open_ids:
            choices = f"These can be: {', '.join(open_ids)}." if open_ids else "None can be now."
            raise LakeError(f'There is no doubt "{doubt_id}" that can be dismissed. {choices}')
    if not side_files.is_writer(settings):
        raise LakeError("Only a member who may write prod can dismiss a doubt.")
    times = {**_dismissed(settings, None), **dict.fromkeys(doubt_ids, side_files.now())}
    side_files.write(settings, side_files.place(settings, _DISMISSED), {"times": times})


def _dismissed(settings: Settings, con: Connection | None) -> deliveries.Dismissed:
    form = side_files.read(settings, side_files.place(settings, _DISMISSED), con) or {"times": {}}
    return {doubt_id: datetime.fromisoformat(time) for doubt_id, time in form["times"].items()}


def _shared(con: Connection, settings: Settings, snapshot: int) -> Verdict | None:
    form = side_files.read(settings, side_files.place(settings, SHARED_VERDICT), con)
    if form is None:
        return None
    doubts = [Doubt.from_stored(each) for each in form["doubts"]]
    if form["snapshot"] != snapshot:
        stored_at = when(datetime.fromisoformat(form["time"]))
        text = f"Prod has changed since this verdict was stored for analysts, at {stored_at}."
        remedy = "The next load, build or `lake status --notify` by a writer renews it."
        doubts.append(Doubt(Cause.OUTDATED, "", Severity.WARNING, text, remedy))
    return Verdict(side_files.now(), snapshot, doubts, is_shared=True)


def _without_lake(settings: Settings, doubts: list[Doubt]) -> Verdict:
    return Verdict(side_files.now(), None, _redacted(settings, doubts))


def _redacted(settings: Settings, doubts: list[Doubt]) -> list[Doubt]:
    redact = Redactor(settings)
    return [replace(doubt, text=redact(doubt.text)) for doubt in doubts]
