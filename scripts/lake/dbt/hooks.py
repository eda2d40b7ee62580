"""Reaches into dbt-core, to wrap each task, and each node of a task.

dbt's on-run-start and on-run-end hooks cannot do this. Schemas are created before the first, the
second is not called after Ctrl-C, and a project could put its own hooks on the wrong side.
"""

import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click
from dbt.adapters.duckdb.connections import DuckDBConnectionManager
from dbt.adapters.factory import get_adapter
from dbt.flags import get_flags
from dbt.task.base import BaseRunner
from dbt.task.run_operation import RunOperationTask
from dbt.task.runnable import GraphRunnableTask

from lake.dbt import plugin, sources, startup
from lake.dbt.reporting import ToDbtLog, as_dbt_errors
from lake.dbt.run import Run
from lake.ducklake.locks import held_turn, writer_turn
from lake.errors import LakeError
from lake.incremental.link import Link
from lake.settings import Lake, Settings, load_settings

_WRITERS = ("build", "clone", "run", "run-operation", "seed", "snapshot")
_new_run: Callable[[Link, Any, Any], Run] = Run
_run: Run | None = None


def install() -> None:
    """Called once dbt has read the profile, and before it parses the project."""
    _wrap_dbt()
    context = click.get_current_context(silent=True)
    profile = context and context.obj.get("profile")
    if context and profile and _is_ours(profile):
        # With more, runs fail and can corrupt the lake (duckdb/ducklake#1248, #1404).
        profile.threads = 1
        _, lake = _lakes(profile, context.obj["project"].project_root)
        if not lake.is_prod:
            profile.credentials.schema = lake.name


@contextmanager
def running_as(new_run: Callable[[Link, Any, Any], Run]) -> Iterator[None]:
    """For `lake build`, which calls dbt in its own process and asks more of the run."""
    global _new_run
    _new_run = new_run
    try:
        yield
    finally:
        _new_run = Run


@functools.cache
def _wrap_dbt() -> None:
    startup.shorten()
    for owner in (GraphRunnableTask, RunOperationTask):
        owner.run = functools.partialmethod(_run_task, owner.run)
    BaseRunner.run_with_hooks = functools.partialmethod(_run_node, BaseRunner.run_with_hooks)


def _is_ours(profile: Any) -> bool:
    plugins = getattr(profile.credentials, "plugins", None) or []
    return any(each.module == plugin.MODULE for each in plugins)


def _lakes(profile: Any, root: str) -> tuple[Settings, Lake]:
    with as_dbt_errors():
        settings = load_settings(Path(root))
        return settings, settings.lake_for(profile.target_name)


def _run_node(runner: Any, original: Callable[..., Any], manifest: Any) -> Any:
    if _run is None:
        return original(runner, manifest)
    return _run.run_node(runner, lambda: original(runner, manifest))


def _run_task(task: Any, original: Callable[[Any], Any]) -> Any:
    global _run
    if not _is_ours(task.config):
        return original(task)
    flags = get_flags()
    settings, lake = _lakes(task.config, task.config.project_root)
    with as_dbt_errors(settings), ExitStack() as stack:
        _refuse_unsafe(flags, lake)
        link = Link(settings, lake, writable=_writes(task, flags), deferring=bool(flags.DEFER))
        stack.enter_context(_connected(link, task))
        sources.prefer_sandbox(link, task.manifest)
        if isinstance(task, GraphRunnableTask):
            _before_nodes(task, lambda selected: sources.require(link, task.manifest, selected))
        if not link.writable:
            return original(task)
        _run = run = _new_run(link, task, flags)
        error = None
        try:
            return _run_and_finish(task, original, run)
        except BaseException as raised:
            error = raised
            raise
        finally:
            _run = None
            run.close(error)


def _run_and_finish(task: Any, original: Callable[[Any], Any], run: Run) -> Any:
    if isinstance(task, RunOperationTask):
        result = original(task)
        run.finish(task.interpret_results(result))
        return result
    after_run = task.after_run

    # Here, so that dbt does not report success for a run whose commit then fails.
    def finish(adapter: Any, results: Any) -> None:
        after_run(adapter, results)
        run.finish(task.interpret_results(task.node_results))

    task.after_run = finish
    return original(task)


def _before_nodes(task: Any, check: Callable[[Any], None]) -> None:
    execute = task.execute_with_hooks

    def checked(selected: Any) -> Any:
        check(selected)
        return execute(selected)

    if get_flags().WHICH not in ("compile", "generate"):
        task.execute_with_hooks = checked


def _writes(task: Any, flags: Any) -> bool:
    if flags.WHICH != "test":
        return flags.WHICH in _WRITERS
    return any(node.config.get("store_failures") for node in task.manifest.nodes.values())


def _refuse_unsafe(flags: Any, lake: Lake) -> None:
    if click.get_current_context().command.name == "retry":
        raise LakeError(
            "`dbt retry` is not supported: on prod it would leave out the nodes that were rolled "
            "back. Run `lake build`, which repeats only what is not up to date."
        )
    partial = getattr(flags, "EMPTY", False) or getattr(flags, "SAMPLE", None)
    if partial and lake.is_prod and flags.WHICH in _WRITERS:
        raise LakeError("--empty and --sample would publish partial marts. Use --target dev or ci.")


@contextmanager
def _connected(link: Link, task: Any) -> Iterator[None]:
    log = logging.getLogger("lake")
    if not log.handlers:
        log.addHandler(ToDbtLog())
        log.setLevel(logging.INFO)
    with ExitStack() as stack:
        if link.writable and not held_turn(link.lake):  # A Spark build holds it for both its runs.
            stack.enter_context(writer_turn(link.settings, link.lake, "build"))
        # dbt-duckdb keeps its connection between commands, which would keep the lakes attached.
        DuckDBConnectionManager.close_all_connections()
        stack.callback(DuckDBConnectionManager.close_all_connections)
        plugin.Plugin.link = link
        stack.callback(setattr, plugin.Plugin, "link", None)
        adapter = get_adapter(task.config)
        with adapter.connection_named("master"):
            adapter.connections.get_thread_connection().handle  # noqa: B018 - it opens lazily
        yield
