"""What dbt last selected and compiled for a `lake build` command, and all that it used to do so.

While none of that has changed, dbt would compile the same SQL again, so the command can run
without it. A plan says nothing about what has been built, so it is kept outside the lake. This
module does not import DuckDB, so that a build with nothing to do ends quickly.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from lake.incremental.profile import Profile

NOTHING_TO_DO = "Everything is up to date."
# The kinds of file that dbt reads.
SUFFIXES = (".sql", ".py", ".yml", ".yaml", ".md", ".csv", ".jinja", ".jinja2", ".j2")
_STORED_VERSION = 1
_PACKAGE = Path(__file__).parents[2]


class NeedsDbt(Exception):
    """The build cannot go without dbt. The message completes "Starting dbt: ..."."""

    def __init__(self, reason: str, *, run_whole: str | None = None) -> None:
        super().__init__(reason)
        self.run_whole = run_whole  # a node whose shortcut has failed, and is not to be tried again


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_digest(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Probe(NamedTuple):
    """A query that Jinja ran while a node compiled, as `dbt_utils.star` and `run_query` do."""

    sql: str
    answer: str  # a digest of its rows


@dataclass(frozen=True)
class PlannedNode:
    node_id: str
    code: str | None  # None if it runs nothing here: an ephemeral model, or a test as in prod
    probes: Sequence[Probe] = ()
    as_in_prod: str | None = None  # its `logic`, if a sandbox takes its result from prod


@dataclass(frozen=True)
class Plan:
    nodes: Sequence[PlannedNode]  # in the order that they run
    # The files and folders that dbt read. `folder/*` stands for only the names in the folder.
    places: Sequence[str]
    env_vars: Sequence[str]
    # For each table that a source could mean, whether it existed.
    sources: Mapping[tuple[str, ...], bool]
    profile: Profile
    tests_left_out: Sequence[str] = ()
    warnings: Sequence[str] = ()
    needs_dbt: str = ""  # why this command must always start dbt, if it must

    @property
    def codes(self) -> dict[str, str]:
        return {node.node_id: node.code for node in self.nodes if node.code}


class PlanFile:
    """Make it before dbt starts, so that it can tell if a file was saved while dbt ran."""

    def __init__(self, root: Path, path: Path, args: Sequence[object]) -> None:
        self._root, self._path, self._args = root, path, args
        self._made_at = time.time_ns()
        self.key = ""  # identifies the plan that was last read or written, and its inputs

    def read(self) -> Plan:
        """Raises NeedsDbt unless dbt would now make the same plan, given the same probe answers."""
        try:
            stored = json.loads(self._path.read_bytes())
            plan = _from_stored(stored) if stored["version"] == _STORED_VERSION else None
        except (OSError, ValueError, KeyError, TypeError):
            plan = None
        if plan is None:
            raise NeedsDbt("it has not compiled this project here before")
        try:
            inputs = self._inputs(plan)
        except OSError as error:
            raise NeedsDbt(f"{error.filename} cannot be read") from None
        for name, value in inputs.items():
            if stored["inputs"].get(name) != value:
                raise NeedsDbt(f"{name} changed")
        if plan.needs_dbt:
            raise NeedsDbt(plan.needs_dbt)
        self.key = digest(stored)
        return plan

    def write(self, plan: Plan) -> None:
        try:
            stored = _to_stored(plan) | {"inputs": self._inputs(plan)}
            paths = [each for place in plan.places for each in _walk(self._root / place)]
            # dbt may have read such a file before it was saved.
            if any(Path(path).stat().st_ctime_ns >= self._made_at for path in paths):
                return
        except OSError:
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_text(json.dumps(stored))
        self.key = digest(stored)

    def _inputs(self, plan: Plan) -> dict[str, str]:
        """Digests, each named as the log should name it. A variable's value may be a secret."""
        names = {*plan.env_vars, *(name for name in os.environ if name.startswith("DBT_"))}
        return {
            "the command's flags": digest(self._args),
            "datalake's version": _digest_of(_PACKAGE, ["."]),
            "the project's files": _digest_of(self._root, plan.places),
            "an environment variable": digest({name: os.environ.get(name) for name in names}),
        }


def _digest_of(root: Path, places: Iterable[str]) -> str:
    found: dict[str, object] = {}
    for place in places:
        if place.endswith("/*"):
            found[place] = sorted(path.name for path in (root / place).parent.glob("*"))
        top = str(root / place)
        for path in _walk(root / place):
            if path == top or path.lower().endswith(SUFFIXES):
                is_file = os.path.isfile(path)  # noqa: PTH113 - pathlib is slow for so many
                found[place + path.removeprefix(top)] = is_file and file_digest(path)
    return digest(found)


def _walk(place: Path) -> Iterator[str]:
    """A file; or a folder, with the folders and dbt files in it. Links are followed."""
    if place.is_file():
        yield str(place)
    for folder, folders, names in os.walk(place, followlinks=True):
        folders[:] = (name for name in folders if name != "__pycache__")
        yield folder
        yield from (f"{folder}{os.sep}{name}" for name in names if name.lower().endswith(SUFFIXES))


def _to_stored(plan: Plan) -> dict[str, Any]:
    """To change these keys, raise `_STORED_VERSION`. An older plan then only makes dbt start."""
    return {
        "version": _STORED_VERSION,
        "nodes": [
            {"id": n.node_id, "code": n.code, "probes": n.probes, "as_in_prod": n.as_in_prod}
            for n in plan.nodes
        ],
        "places": plan.places,
        "env_vars": plan.env_vars,
        "sources": list(plan.sources.items()),
        "settings": plan.profile.settings,
        "extensions": plan.profile.extensions,
        "tests_left_out": plan.tests_left_out,
        "warnings": plan.warnings,
        "needs_dbt": plan.needs_dbt,
    }


def _from_stored(stored: Mapping[str, Any]) -> Plan:
    return Plan(
        nodes=[
            PlannedNode(n["id"], n["code"], [Probe(*each) for each in n["probes"]], n["as_in_prod"])
            for n in stored["nodes"]
        ],
        places=stored["places"],
        env_vars=stored["env_vars"],
        sources={tuple(name): existed for name, existed in stored["sources"]},
        profile=Profile(stored["settings"], stored["extensions"]),
        tests_left_out=stored["tests_left_out"],
        warnings=stored["warnings"],
        needs_dbt=stored["needs_dbt"],
    )
