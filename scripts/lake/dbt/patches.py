"""Every change that we make to dbt's internals. They hold dbt-core at 1.11.

Changes to dbt's classes last for one command on a lake's profile, so other dbt projects in the
same environment, or the same process, get dbt as it is. The other functions here change a task, a
runner or a profile, which dbt makes anew for each command.

dbt's on-run-start and on-run-end hooks could not do this work. Schemas are created before the
first, and the second is not called after Ctrl-C.
"""

import functools
import os
from collections.abc import Callable, Iterator, Set
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any, Protocol

import duckdb
import jinja2
from dbt.adapters.duckdb import environments
from dbt.adapters.duckdb.impl import DuckDBAdapter
from dbt.context.macros import MacroNamespace
from dbt.context.manifest import ManifestContext
from dbt.task.base import BaseRunner
from dbt.task.run import MicrobatchBatchRunner
from dbt.task.run_operation import RunOperationTask
from dbt.task.runnable import GraphRunnableTask
from dbt_common.clients.jinja import CallableMacroGenerator, MacroFuzzEnvironment, get_environment
from dbt_common.context import get_invocation_context
from dbt_common.events import functions as events
from mashumaro.jsonschema import schema

from lake.dbt.template_cache import TemplateCache

Original = Callable[..., Any]


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    own = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if own is None:  # It was inherited.
            delattr(owner, name)
        else:
            setattr(owner, name, own)


def _wrapped(owner: Any, name: str, wrapper: Callable[..., Any]) -> Any:
    """Replaces a class's method. The wrapper gets the original, and then the method's arguments."""
    original = getattr(owner, name)
    return _replaced(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


_serialize_default = schema._default
_parse = functools.cache(functools.partial(jinja2.Environment.parse, get_environment()))


def _default(kind: Any, value: Any, config: Any) -> Any:
    is_plain = value is None or type(value) in (bool, int, str)
    return value if is_plain else _serialize_default(kind, value, config)


@contextmanager
def quick_start() -> Iterator[None]:
    """Spares dbt a second of work that it repeats in every run. What it parses stays the same."""
    with (
        # mashumaro compiles a class to serialize each default in a schema, even None.
        _replaced(schema, "_default", _default),
        # dbt parses each macro twice, and only reads the tree. Compiling makes a tree of its own.
        _replaced(MacroFuzzEnvironment, "parse", staticmethod(_parse)),
    ):
        yield


@contextmanager
def quick_nodes(templates: TemplateCache) -> Iterator[None]:
    """Spares dbt work that it repeats for every node. What it compiles and logs stays the same."""

    def translate(original: Original, environment: Any, source: Any, *args: Any) -> Any:
        if args or not isinstance(source, str):
            return original(environment, source, *args)
        kind = type(environment).__name__, environment.undefined is jinja2.Undefined
        return templates.code(f"{kind}{source}", lambda: original(environment, source))

    def with_macros(original: Original, context: Any) -> Any:
        if not isinstance(context.namespace, MacroNamespace):
            return original(context)
        names = super(ManifestContext, context).to_dict()
        for macros in reversed(list(context.namespace._search_order())):
            names.update(macros)
        return names

    secrets = events.env_secrets()
    with (
        _wrapped(MacroFuzzEnvironment, "compile", translate),
        # dbt looks up each of some 500 macros by name, to put them all in a node's context.
        _wrapped(ManifestContext, "to_dict", with_macros),
        # dbt searches the whole environment for secrets to hide, twice for each line of its log.
        _replaced(events, "env_secrets", lambda: secrets),
    ):
        try:
            yield
        finally:
            templates.save()


@contextmanager
def around_tasks(
    run_task: Callable[[Any, Original], Any], run_node: Callable[[Any, Original], Any]
) -> Iterator[None]:
    """Calls `run_task(task, with_dbt)` for each task, `run_node(runner, with_dbt)` for nodes."""

    def task(original: Original, task: Any) -> Any:
        return run_task(task, lambda: original(task))

    def node(original: Original, runner: Any, manifest: Any) -> Any:
        if isinstance(runner, MicrobatchBatchRunner):  # A batch runs inside its model's node.
            return original(runner, manifest)
        return run_node(runner, lambda: original(runner, manifest))

    def warn(original: Original, adapter: Any, message: str) -> None:
        if not message.startswith("Grants for relations"):  # `lake.team` applies them.
            original(adapter, message)

    with (
        _wrapped(GraphRunnableTask, "run", task),
        _wrapped(RunOperationTask, "run", task),
        _wrapped(BaseRunner, "run_with_hooks", node),
        _wrapped(DuckDBAdapter, "warn_once", warn),
    ):
        yield


@contextmanager
def connecting_with(new_database: Callable[[], Any]) -> Iterator[None]:
    """Gives dbt-duckdb that database, unless the profile asks for a file or for options."""

    def connect(path: str = ":memory:", **options: Any) -> Any:
        is_plain = path == ":memory:" and not any(options.values())
        return new_database() if is_plain else duckdb.connect(path, **options)

    with _replaced(environments, "duckdb", SimpleNamespace(connect=connect)):
        yield


class JinjaListener(Protocol):
    env_vars: set[str]

    def saw_macro(self, macro: Any) -> None: ...
    def saw_name(self, name: str) -> None: ...
    def saw_lookup(self, *parts: str | None) -> None: ...


@contextmanager
def reporting_jinja(listener: JinjaListener) -> Iterator[None]:
    """Tells the listener what templates use as they render. They render as they would have."""

    class Context(jinja2.runtime.Context):
        def resolve_or_missing(self, key: str) -> Any:
            listener.saw_name(key)
            return super().resolve_or_missing(key)

    class Environ(dict[str, str]):
        def __contains__(self, name: Any) -> bool:  # Each env_var() asks this first.
            listener.env_vars.add(name)
            return super().__contains__(name.upper() if os.name == "nt" else name)

        def __missing__(self, name: str) -> str:  # Windows ignores case.
            return os.environ[name]

    def attribute(original: Original, environment: Any, owner: Any, name: str) -> Any:
        listener.saw_name(f".{name}")
        return original(environment, owner, name)

    def macro(original: Original, generator: Any, *args: Any, **kwargs: Any) -> Any:
        listener.saw_macro(generator.macro)
        return original(generator, *args, **kwargs)

    def lookup(
        original: Original, adapter: Any, database: Any, schema: Any, identifier: Any
    ) -> Any:
        listener.saw_lookup(database, schema, identifier)
        return original(adapter, database, schema, identifier)

    filters = jinja2.filters.FILTERS
    choose = filters["random"]

    @functools.wraps(choose)
    def random(*args: Any) -> Any:
        listener.saw_name("random")
        return choose(*args)

    invocation = get_invocation_context()
    with ExitStack() as stack:
        stack.enter_context(_replaced(invocation, "_env", Environ(invocation.env)))
        stack.enter_context(_replaced(MacroFuzzEnvironment, "context_class", Context))
        stack.enter_context(_wrapped(MacroFuzzEnvironment, "getattr", attribute))
        stack.enter_context(_wrapped(CallableMacroGenerator, "get_macro", macro))
        stack.enter_context(_wrapped(DuckDBAdapter, "get_relation", lookup))
        filters["random"] = random
        stack.callback(filters.__setitem__, "random", choose)
        yield


def withhold_secrets(credentials: Any) -> list[str]:
    """Keeps dbt-duckdb from creating the profile's secrets, and returns the SQL that would."""
    credentials.secrets_sql = list
    return list(type(credentials).secrets_sql(credentials))


def around(task: Any, step: str, wrapper: Callable[..., Any]) -> None:
    """Wraps one step of a task. The wrapper gets the original, and then the step's arguments.

    `before_run` creates the schemas and runs the on-run-start hooks. `after_run` runs the
    on-run-end hooks, before dbt reports how the command went.
    """
    setattr(task, step, functools.partial(wrapper, getattr(task, step)))


def extend_selection(task: Any, extend: Callable[[Set[str]], Set[str]]) -> None:
    def selector(original: Original, *args: Any, **kwargs: Any) -> Any:
        made = original(*args, **kwargs)
        around(made, "get_selected", lambda select, *a, **k: extend(select(*a, **k)))
        return made

    around(task, "get_node_selector", selector)


def show_only_loaded_seeds(task: Any) -> None:
    """`dbt seed --show` would fail on a result that has no rows, such as a test's."""
    if hasattr(task, "show_tables"):
        around(task, "show_tables", lambda show, all_: show([r for r in all_ if r.agate_table]))


def intercept(
    runner: Any,
    compile_node: Callable[[Any, Original], Any],
    pass_over: Callable[[Any], Any],
    execute: Callable[[Any, Original], Any],
) -> None:
    """Takes over a node's steps. If `pass_over` gives a result, dbt logs nothing for the node."""
    log_start, log_end = runner.before_execute, runner.after_execute
    passed_over = []

    def compile_(original: Original, manifest: Any) -> Any:
        if runner.node.resource_type != "unit_test":
            return compile_node(runner.node, lambda: original(manifest))
        compile_node(runner.node, lambda: _compile_unit_test(runner, manifest))
        return runner.node

    def execute_(original: Original, node: Any, manifest: Any) -> Any:
        if result := pass_over(node):
            passed_over.append(node)
            return result
        log_start()
        return execute(node, lambda: original(node, manifest))

    around(runner, "compile", compile_)
    around(runner, "execute", execute_)
    runner.before_execute = lambda: None
    runner.after_execute = lambda result: passed_over or log_end(result)


def _compile_unit_test(runner: Any, manifest: Any) -> Any:
    """dbt compiles a unit test only as it runs it. This does so sooner, and dbt then reuses it."""
    own = runner.build_unit_test_manifest_from_test(runner.node, manifest)
    compiled = runner.compiler.compile_node(own.nodes[runner.node.unique_id], own, {})
    runner.build_unit_test_manifest_from_test = lambda *_: own
    runner.compiler.compile_node = lambda *_: compiled
    return compiled
