"""`lake build --watch`: keeps dbt loaded, and builds the sandbox each time that a file is saved."""

import gc
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import watchfiles

from lake.build.command import build
from lake.ducklake.connection import open_lakes, prepare_databases
from lake.errors import LakeError, describe, is_expected
from lake.history.diff import Diff, Options, diff_sandbox
from lake.incremental.run.plan import SUFFIXES
from lake.project import yaml_files
from lake.records.built import built_relations
from lake.settings import Settings

_SELECTORS = ("-s", "--select", "-m", "--models", "--selector")


@dataclass(frozen=True)
class Round:
    saved: Sequence[str]  # the files' names; empty for the first build
    succeeded: bool
    seconds: float


def watch(
    settings: Settings,
    target: str,
    args: Sequence[str],
    on_build: Callable[[Round], None],
    on_diff: Callable[[Diff], None],
    *,
    slim: bool | None = None,
) -> None:
    """Runs until Ctrl-C. dbt prints only failures. `on_diff` compares saved models with prod's."""
    if settings.lake_for(target).is_prod:
        raise LakeError("--watch would publish each save. Use it with --target dev or ci.")
    has_selection = any(arg.partition("=")[0] in _SELECTORS for arg in args)
    unbuilt: set[Path] | None = None  # saved since the last good build; None before there is one
    stop = threading.Event()

    def interrupt(*_: object) -> None:
        stop.set()  # dbt catches the exception, and reports a failed build.
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    for saved in _saves(settings, stop):
        started = time.perf_counter()
        unbuilt = None if unbuilt is None else unbuilt | saved
        models = _models_in(settings, unbuilt)
        # Nothing else can have changed, so dbt need not compile the rest.
        only = [] if has_selection else [f"--select={name}+" for name in models]
        succeeded = False
        with _only_problems_logged(settings):
            succeeded = build(settings, target, [*args, *only, "--quiet"], slim=slim)
        if stop.is_set():
            return
        on_build(Round(sorted(p.name for p in saved), succeeded, time.perf_counter() - started))
        if succeeded:
            unbuilt = set()
            with _only_problems_logged(settings):
                if diff := _diff(settings, target, models):
                    on_diff(diff)
        prepare_databases(settings, 2)  # for the next build, and its diff


def _saves(settings: Settings, stop: threading.Event) -> Iterator[set[Path]]:
    """Nothing, as soon as the files are watched; and then each set of files that were saved."""
    root = settings.root
    made = [root / "target", root / "logs", settings.home, Path(settings.storage)]
    usual = watchfiles.DefaultFilter(ignore_paths=made)
    changes = watchfiles.watch(
        root,
        watch_filter=lambda kind, path: path.lower().endswith(SUFFIXES) and usual(kind, path),
        stop_event=stop,
        step=20,
        rust_timeout=100,
        yield_on_timeout=True,
    )
    for number, found in enumerate(changes):
        if found or number == 0:
            yield {Path(path) for _, path in found}
        elif gc.get_freeze_count():  # A build leaves dbt's objects uncollected, and now is idle.
            gc.unfreeze()
            gc.collect()


def _models_in(settings: Settings, files: set[Path] | None) -> list[str]:
    """The models' names, if all of the files are models' SQL. Otherwise none."""
    try:
        folders = yaml_files.folders(settings.root, "model")
    except (LakeError, TypeError):
        return []  # dbt will say what is wrong with dbt_project.yml.

    def is_model(file: Path) -> bool:
        return file.suffix == ".sql" and file.exists() and any(map(file.is_relative_to, folders))

    return sorted(file.stem for file in files) if files and all(map(is_model, files)) else []


def _diff(settings: Settings, target: str, names: Sequence[str]) -> Diff | None:
    """Of the models with these names, or with no names of all, that are not taken from prod."""
    with open_lakes(settings, target) as con:
        tables = [
            f"{each.relation.schema}.{each.relation.name}"
            for each in built_relations(con, settings.lake_for(target))
            if each.in_project and not each.borrowed and each.node_id.startswith("model.")
            if not names or each.node_id.split(".")[2] in names
        ]
        return diff_sandbox(con, settings, target, Options(tables, samples=0)) if tables else None


@contextmanager
def _only_problems_logged(settings: Settings) -> Iterator[None]:
    """An error ends the block, and the watch goes on."""
    log = logging.getLogger("lake")
    level = log.level
    log.setLevel(logging.WARNING)
    try:
        yield
    except Exception as error:
        if not is_expected(error):
            raise
        log.error(describe(error, settings))
    finally:
        log.setLevel(level)
