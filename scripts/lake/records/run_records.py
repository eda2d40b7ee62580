"""What prod remembers of dbt runs: published ones, failed ones, and the manifest.

A published run is a row of `_lake.runs`, which commits with its data. A failed run commits
nothing, so it is a file in `_runs/`. Its failures also stay in `_health/builds.json` until a later
run shows that they are gone.
"""

import errno
import json
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

from lake.records import side_files
from lake.records.side_files import Json
from lake.records.tables import rows_of, table_name
from lake.settings import Lake, Settings
from lake.sql.quoting import literal, literals

if TYPE_CHECKING:
    from lake.ducklake.connection import Connection

FAILED_RUNS = "_runs"
UP_TO_DATE = "up to date"
BEFORE_ANY_ROW = "(Binder|Catalog|Compilation|Parser) Error"  # so these quote no row's values
_OPEN_FAILURES = "builds"


@dataclass(frozen=True)
class NodeResult:
    node_id: str
    status: str  # dbt's; "no-op" for a node that was up to date
    message: str
    failures: int | None
    seconds: float

    @property
    def failed(self) -> bool:
        return self.status in ("error", "fail")

    def stored(self) -> Json:
        return {
            "node_id": self.node_id,
            "status": self.status,
            "message": self.message,
            "failures": self.failures,
            "seconds": self.seconds,
        }

    @classmethod
    def from_stored(cls, form: Json) -> "NodeResult":
        keys = ("node_id", "status", "message", "failures", "seconds")
        return cls(*(form[key] for key in keys))


@dataclass(frozen=True)
class RunRecord:
    invocation_id: str
    finished_at: datetime  # UTC
    author: str
    git_commit: str | None
    command: str
    results: list[NodeResult]
    error: str | None = None  # why it failed, if no node did

    def stored(self) -> Json:
        """Version 1 of the stored form. A record that names no version has this form too."""
        return {
            "invocation_id": self.invocation_id,
            "finished_at": self.finished_at.isoformat(" "),
            "author": self.author,
            "git_commit": self.git_commit,
            "command": self.command,
            "results": [result.stored() for result in self.results],
            "error": self.error,
        }

    @classmethod
    def from_stored(cls, form: Json) -> "RunRecord":
        return cls(
            invocation_id=form["invocation_id"],
            finished_at=datetime.fromisoformat(form["finished_at"]),
            author=form["author"],
            git_commit=form["git_commit"],
            command=form["command"],
            results=[NodeResult.from_stored(result) for result in form["results"]],
            error=form.get("error"),
        )


def record_published(con: "Connection", lake: Lake, run: RunRecord) -> None:
    """Adds a row to `_lake.runs`, whose form is part of the lake's format version."""
    table = table_name(lake, "runs")
    con.execute(f"""
        create table if not exists {table} (
            invocation_id varchar, finished_at timestamp, author varchar, git_commit varchar,
            command varchar, results varchar
        )
    """)
    results = json.dumps(run.stored()["results"])
    values = run.invocation_id, run.finished_at, run.author, run.git_commit, run.command, results
    con.execute(f"insert into {table} values ({literals(values)})")


def last_published(con: "Connection", lake: Lake) -> RunRecord | None:
    query = "select to_json(run) from {} as run order by finished_at desc limit 1"
    for (text,) in rows_of(con, lake, "runs", query):
        form = json.loads(text)
        return RunRecord.from_stored(form | {"results": json.loads(form["results"])})
    return None


def record_failed(settings: Settings, run: RunRecord, con: "Connection | None" = None) -> None:
    name = f"{FAILED_RUNS}/{run.finished_at:%Y%m%dT%H%M%S}-{run.invocation_id}.json"
    with side_files.best_effort(settings, "the failed run"):
        side_files.write(settings, settings.prod.data_path + name, run.stored(), con)
        if failure := _failure(run):
            earlier = _stored_failures(settings, con) or []
            # This run has the latest word on each node that failed in it.
            again = {result.node_id for result in run.results if result.failed}
            _store_failures(settings, [*_without(earlier, again), failure], con)


def record_success(
    settings: Settings,
    results: Iterable[NodeResult],
    project_node_ids: Collection[str],
    con: "Connection | None" = None,
) -> None:
    """Closes the failures of nodes that this run found sound, or that have left the project."""
    with side_files.best_effort(settings, "the run"):
        earlier = _stored_failures(settings, con)
        if earlier == []:
            return
        failed = {result.node_id for run in earlier or [] for result in run.results}
        sound = {result.node_id for result in results if result.status != "skipped"}
        closed = sound | failed.difference(project_node_ids)
        _store_failures(settings, _without(earlier or [], closed), con)


def has_open_failures(settings: Settings, con: "Connection | None" = None) -> bool:
    with side_files.best_effort(settings, "the run"):
        return bool(_stored_failures(settings, con))
    return False


def open_failures(settings: Settings, con: "Connection") -> list[RunRecord]:
    """Failed runs, oldest first, each with only those of its failures that still stand."""
    stored = _stored_failures(settings, con)
    if stored is not None:
        return stored
    # Release 0.1.0 kept no list. There, a failure stood until the next published run.
    from lake.ducklake.storage import list_files

    folder = f"{settings.prod.data_path}{FAILED_RUNS}/"
    names = [file.name for file in list_files(settings, folder) if file.name.endswith(".json")]
    form = side_files.read(settings, folder + max(names), con) if names else None
    failure = _failure(RunRecord.from_stored(form)) if form else None
    published = last_published(con, settings.prod)
    if failure is None or (published and published.finished_at > failure.finished_at):
        return []
    return [failure]


def without_values(message: str) -> str:
    """An error's text on one line, less the SQL and the quoted values that it shows."""
    text = " ".join(message.split("\nLINE ")[0].split())
    # While a query is being bound, double quotes hold names; once it runs, they can hold values.
    quoted = "'.*'" if re.search(BEFORE_ANY_ROW, text) else r"""(?!(?<=\w)'s )['"].*"""
    kept = re.sub(quoted, "...", text)[:500]
    # A full disk is named after the quoted path of the file.
    causes = (f": {os.strerror(code)}" for code in errno.errorcode)
    return kept + next((c for c in causes if text.endswith(c) and not kept.endswith(c)), "")


def save_manifest(con: "Connection", lake: Lake, code: str, manifest: str) -> None:
    table = table_name(lake, "manifest")
    con.execute(f"create table if not exists {table} (code varchar, manifest blob)")
    con.execute(f"delete from {table}")
    con.execute(f"insert into {table} values ({literal(code)}, encode({literal(manifest)}))")


def saved_manifest(con: "Connection", lake: Lake, column: str = "decode(manifest)") -> str | None:
    """The manifest.json of the code that prod was last wholly built from, or its `code` hash."""
    rows = rows_of(con, lake, "manifest", f"select {column} from {{}}")
    return rows[0][0] if rows else None


def _failure(run: RunRecord) -> RunRecord | None:
    """The run with only its failed nodes. A failed macro is no failed build, and gives None."""
    if run.command == "dbt run-operation":
        return None
    return replace(run, results=[result for result in run.results if result.failed])


def _without(runs: Iterable[RunRecord], node_ids: Collection[str]) -> list[RunRecord]:
    """A run that failed as a whole, as on a parse error, has no nodes, and so is always dropped."""
    kept = (replace(r, results=[n for n in r.results if n.node_id not in node_ids]) for r in runs)
    return [run for run in kept if run.results]


def _stored_failures(settings: Settings, con: "Connection | None") -> list[RunRecord] | None:
    content = side_files.read(settings, side_files.place(settings, _OPEN_FAILURES), con)
    return None if content is None else [RunRecord.from_stored(run) for run in content["runs"]]


def _store_failures(settings: Settings, runs: list[RunRecord], con: "Connection | None") -> None:
    content = {"runs": [run.stored() for run in runs]}
    side_files.write(settings, side_files.place(settings, _OPEN_FAILURES), content, con)
