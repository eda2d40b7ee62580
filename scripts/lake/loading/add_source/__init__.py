"""`lake add-source`: proposes tables for files, and writes their source and staging models."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from lake.ducklake.connection import new_connection
from lake.errors import LakeError
from lake.loading.add_source import source_files
from lake.loading.add_source.file_groups import group_files
from lake.loading.add_source.proposal import Proposal, propose
from lake.loading.declare.options import READING, reading_of
from lake.loading.declare.tables import MODES, LandingTable, plain_name
from lake.loading.faults import ending_with, printable
from lake.loading.files.file import File
from lake.loading.files.search import find_files
from lake.loading.files.workspace import new_workspace
from lake.loading.formats.known import format_names, is_supported
from lake.loading.memory import limit_memory
from lake.loading.select.matching import match_files
from lake.project import yaml_files
from lake.settings import Settings

_UNWRITTEN = "Nothing was written."


@dataclass
class NewSource:
    proposals: list[Proposal]
    written: list[str]  # relative to the project
    passed_over: list[str]  # files of no known format


def add_source(
    settings: Settings,
    name: str,
    paths: Sequence[str | Path],
    *,
    keys: Sequence[str] = (),
    encodings: Sequence[str] = (),
    delimiters: Sequence[str] = (),
    modes: Sequence[str] = (),
    options: Sequence[str] = (),
    ask: Callable[[LandingTable], str] | None = None,
) -> NewSource:
    """Each of `keys`, `encodings`, `delimiters` and `modes` is for all tables, or starts with
    `TABLE=`. Each of `options` is `[TABLE.]SETTING=VALUE`. `ask` chooses a mode that is open."""
    given = {"encoding": [*encodings], "delimiter": [*delimiters]}
    for option in options:
        place, _, value = option.partition("=")
        table_name, _, setting = place.rpartition(".")
        if setting not in READING or not value:
            raise LakeError(f"--set takes [TABLE.]SETTING=VALUE for: {', '.join(READING)}.")
        given.setdefault(setting, []).append(f"{table_name}={value}" if table_name else value)
    folder = _new_folder(settings, name)
    with ending_with(_UNWRITTEN):
        files = find_files(settings, paths)
    usable = [file for file in files if _is_data(file)]
    if not usable:
        raise LakeError(f"There is no data file there. lake reads {format_names()}. {_UNWRITTEN}")

    def blank(table: str) -> LandingTable:
        own: dict[str, object] = {
            setting: value != "false" if setting == "header" else value
            for setting, values in given.items()
            for value in _for_table(values, table)[:1]
        }
        return LandingTable(
            source=name,
            schema=f"landing_{name}",
            name=table,
            mode="append",
            key=(),
            columns=(),
            declared_in="this command's --set",
            **reading_of(own),
        )

    with (
        new_workspace(settings) as workspace,
        new_connection(settings) as con,
        ending_with(_UNWRITTEN),
    ):
        limit_memory(con, settings, 0)
        groups = group_files(con, workspace, usable, blank)
        proposals = [
            propose(con, workspace, table, own, _for_table(keys, table.name))
            for table, own in groups.items()
        ]
    _check_options(proposals, keys, [*keys, *modes, *chain(*given.values())])
    matched, _ = match_files([*groups], usable)
    for table, own in groups.items():
        if strays := set(own).difference(matched.get(table, ())):
            raise LakeError(
                f"The name of {printable(min(file.path for file in strays))} does not tell its "
                f"table from the others. Rename it. {_UNWRITTEN}"
            )
    for each in proposals:
        _settle_mode(each, _for_table(modes, each.table.name), ask)
    written = _write(settings, folder, source_files.files(proposals))
    return NewSource(proposals, written, [file.path for file in files if not _is_data(file)])


def _settle_mode(
    proposal: Proposal, given: Sequence[str], ask: Callable[[LandingTable], str] | None
) -> None:
    table = proposal.table
    mode = given[0] if given else ask(table) if ask and proposal.is_assumed else None
    if mode is None:
        return
    if mode not in MODES:
        raise LakeError(f'There is no mode "{mode}". Use one of: {", ".join(MODES)}. {_UNWRITTEN}')
    if mode == "merge" and not table.key:
        raise LakeError(f"Mode merge needs a key: add --key {table.name}=COLUMN. {_UNWRITTEN}")
    # An append table keeps repeated keys, so a `unique` test on its key would fail.
    proposal.table = replace(table, mode=mode, key=() if mode == "append" else table.key)
    proposal.is_assumed = False


def _new_folder(settings: Settings, name: str) -> Path:
    if not re.fullmatch("[a-z][a-z0-9_]*", name):
        raise LakeError(
            "A source's name has lower-case letters, digits and underscores, such as web_shop."
        )
    folder = yaml_files.folders(settings.root, "model")[0] / "staging" / name
    for file, source in yaml_files.sources(settings.root):
        if name == source.get("name") or f"landing_{name}" == source.get("schema"):
            raise LakeError(f"{file} already uses the name {name}. Choose another. {_UNWRITTEN}")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise LakeError(f"{folder} already exists. Choose another name. {_UNWRITTEN}")
    return folder


def _is_data(file: File) -> bool:
    return is_supported(file) and file.stem.lower() != "readme"


def _split(option: str) -> tuple[str, str]:
    table, _, value = option.partition("=")
    return (plain_name(table), value) if table and value else ("", option)


def _for_table(options: Sequence[str], table: str) -> list[str]:
    """The values given for this table, or else those given for all."""
    pairs = [_split(option) for option in options]
    return [value for own, value in pairs if own == table] or [v for own, v in pairs if not own]


def _check_options(proposals: list[Proposal], keys: Sequence[str], options: Sequence[str]) -> None:
    tables = {each.table.name: {column.name for column in each.table.columns} for each in proposals}
    for table, _ in map(_split, options):
        if table and table not in tables:
            raise LakeError(f"There is no table {table} among {', '.join(tables)}. {_UNWRITTEN}")
    for table, key in map(_split, keys):
        candidates = [tables[table]] if table else tables.values()
        if not any(own.issuperset(map(plain_name, key.split(","))) for own in candidates):
            raise LakeError(f"No file has the key column {printable(key)}. {_UNWRITTEN}")


def _write(settings: Settings, folder: Path, texts: dict[str, str]) -> list[str]:
    for models in yaml_files.folders(settings.root, "model"):
        for path in models.rglob("stg_*"):
            if f"{path.stem}.sql" in texts:
                raise LakeError(f"{path} already exists. Choose another name. {_UNWRITTEN}")
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in texts.items():
        with (folder / file).open("x", encoding="utf-8", newline="\n") as stream:
            stream.write(text)
    return [(folder / file).relative_to(settings.root).as_posix() for file in texts]
