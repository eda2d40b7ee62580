"""One dbt command on a lake's profile: its write lock, its connection, and its run."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click
from dbt.adapters.duckdb.connections import DuckDBConnectionManager
from dbt.adapters.factory import get_adapter

from lake.dbt import patches
from lake.dbt.after_release import record_early_failure, releasing
from lake.dbt.observer import Observer
from lake.dbt.plugin import Plugin, profile_of
from lake.dbt.reporting import ToDbtLog, as_dbt_errors
from lake.dbt.request import Request
from lake.dbt.run import BUILDS, Run
from lake.dbt.sources import Sources
from lake.dbt.template_cache import TemplateCache
from lake.ducklake.connection import new_database
from lake.ducklake.locks import held_turn, writer_turn
from lake.errors import LakeError
from lake.incremental.link import Link
from lake.incremental.run.borrow import Borrow
from lake.settings import Lake, Settings, load_settings

_WRITERS = (*BUILDS, "clone", "run-operation")
_request: Request | None = None


@contextmanager
def requesting(request: Request) -> Iterator[None]:
    """Applies to the dbt commands that this process runs in the block."""
    global _request
    _request = request
    try:
        yield
    finally:
        _request = None


def refuse_if_requested(profile: Any) -> None:
    """For a profile that is not a lake's. Plain dbt may use one; `lake build` may not."""
    if _request:
        raise LakeError(
            f'The target "{profile.target_name}" of the profile "{profile.profile_name}" does not '
            "use the lake: it has no plugin lake.dbt.plugin. Run `lake init .` to add the lake's "
            "profile, or check DBT_PROFILES_DIR. Nothing was built."
        )


@contextmanager
def take_over(context: click.Context) -> Iterator[None]:
    """Lasts from when dbt has read the profile until its command ends."""
    profile, project, flags = (context.obj[name] for name in ("profile", "project", "flags"))
    with as_dbt_errors():
        settings = load_settings(Path(project.project_root))
        lake = settings.lake_for(profile.target_name)
        _refuse_unsafe(context.command.name, flags, lake)
    # With more, runs fail and can corrupt the lake (duckdb/ducklake#1248, #1404).
    profile.threads = 1
    if not lake.is_prod:
        profile.credentials.schema = lake.name
    log = logging.getLogger("lake")
    if not log.handlers:
        log.addHandler(ToDbtLog())
        log.setLevel(logging.INFO)
    with ExitStack() as stack:
        request = _request
        if request is None and flags.WHICH in _WRITERS:
            request = Request(stack.enter_context(releasing(settings, lake, tidy=False)))
        request = request or Request()
        command = _Command(settings, lake, flags, request)
        stack.enter_context(patches.quick_start())
        stack.enter_context(patches.quick_nodes(TemplateCache(settings.root / "target")))
        stack.enter_context(patches.around_tasks(command.run_task, command.run_node))
        stack.enter_context(patches.reporting_jinja(command.observer))
        try:
            yield
        except Exception as error:
            if flags.WHICH in BUILDS:
                cause = getattr(error, "exception", error)  # dbt wraps it, to set the exit code.
                record_early_failure(settings, lake, request.release, cause)
            raise


class _Command:
    def __init__(self, settings: Settings, lake: Lake, flags: Any, request: Request) -> None:
        self.observer = Observer()
        self._settings, self._lake, self._flags, self._request = settings, lake, flags, request
        self._run: Run | None = None

    def run_node(self, runner: Any, with_dbt: Callable[[], Any]) -> Any:
        return self._run.run_node(runner, with_dbt) if self._run else with_dbt()

    def run_task(self, task: Any, with_dbt: Callable[[], Any]) -> Any:
        request = self._request
        link = self.observer.link = Link(
            self._settings,
            self._lake,
            writable=_writes(task, self._flags),
            profile=profile_of(task.config.credentials),
            at_last_build=bool(self._flags.DEFER) or request.borrow == Borrow.UNCHANGED,
            verify=request.verify,
        )
        with as_dbt_errors(self._settings), self._connected(link, task):
            sources = Sources(link, task)
            if not (link.writable or request.new_run):
                return with_dbt()
            new_run = request.new_run or Run
            self._run = run = new_run(link, task, self._flags, request, self.observer, sources)
            request.release.is_recorded = True
            return run.run_task(with_dbt)

    @contextmanager
    def _connected(self, link: Link, task: Any) -> Iterator[None]:
        with ExitStack() as stack:
            # A Spark build holds the lock itself, for both of its runs.
            if link.writable and not held_turn(link.lake):
                stack.enter_context(writer_turn(link.settings, link.lake, "build"))
            # dbt-duckdb keeps its connection between commands, which would keep the lakes attached.
            DuckDBConnectionManager.close_all_connections()
            stack.callback(DuckDBConnectionManager.close_all_connections)
            Plugin.observer = self.observer
            stack.callback(setattr, Plugin, "observer", None)
            adapter = get_adapter(task.config)
            with adapter.connection_named("master"), patches.connecting_with(new_database):
                adapter.connections.get_thread_connection().handle  # noqa: B018 - it opens lazily
            stack.callback(link.con.close)
            yield


def _writes(task: Any, flags: Any) -> bool:
    """`dbt test` and `dbt source freshness` run the project's hooks, and tests may store rows."""
    if flags.WHICH not in ("test", "freshness"):
        return flags.WHICH in _WRITERS
    nodes = task.manifest.nodes.values()
    stores = any(node.resource_type == flags.WHICH and node.is_relational for node in nodes)
    return stores or any(node.resource_type == "operation" for node in nodes)


def _refuse_unsafe(command: str | None, flags: Any, lake: Lake) -> None:
    if command == "retry":
        raise LakeError(
            "`dbt retry` is not supported: on prod it would leave out the nodes that were rolled "
            "back. Run `lake build`, which repeats only what is not up to date."
        )
    partial = getattr(flags, "EMPTY", False) or getattr(flags, "SAMPLE", None)
    if partial and lake.is_prod and flags.WHICH in _WRITERS:
        raise LakeError("--empty and --sample would publish partial marts. Use --target dev or ci.")
