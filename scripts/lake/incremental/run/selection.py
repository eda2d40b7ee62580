"""Remembers which nodes a command selects, so that `lake build` can see without dbt that all are
up to date. It depends on the project's files alone, so it is safe to keep outside the lake."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lake.errors import LakeError
from lake.project import yaml_files
from lake.settings import Settings

if TYPE_CHECKING:
    from lake.sql.parsing import Relation

NOTHING_TO_DO = "Everything is up to date."
_PACKAGE = Path(__file__).parents[2]
_ENV_VAR = re.compile(r"""env_var\(\s*\\?["'](\w+)""")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def env_vars_in(text: str, env: Mapping[str, str]) -> dict[str, str | None]:
    return {name: env.get(name) for name in _ENV_VAR.findall(text)}


def sandbox_sources(relations: Iterable["Relation"]) -> list["Relation"]:
    """Tables that a developer has landed in their sandbox, which stand in for prod's."""
    return sorted(
        relation
        for relation in relations
        if relation.database == "sandbox" and not relation.schema.startswith(("dev_", "ci_", "_"))
    )


def project_digest(settings: Settings, args: Sequence[str]) -> str:
    """Covers everything that dbt reads to decide what to run, and the code that runs it."""
    root = settings.root
    files = [*root.glob("*.yml"), *root.glob(".dbtignore"), *_PACKAGE.rglob("*.py")]
    for folder in _folders(root):
        files += [file for file in folder.rglob("*") if file.is_file()]
    env: dict[str, str | None] = {k: v for k, v in settings.env.items() if k.startswith("DBT_")}
    hashes = {}
    for file in files:
        content = file.read_bytes()
        hashes[str(file).removeprefix(str(root))] = hashlib.sha256(content).hexdigest()
        if b"env_var" in content:
            env |= env_vars_in(content.decode(errors="replace"), settings.env)
    return digest(hashes, env, args)


@dataclass(frozen=True)
class Plan:
    codes: dict[str, str]  # each selected node's code hash, in the order that they run
    can_replay: bool  # False if a run needs dbt for more than its nodes, such as for hooks


@dataclass(frozen=True)
class PlanFile:
    path: Path
    project: str  # a `project_digest`, taken before dbt reads the files

    def read(self, relations: Iterable["Relation"]) -> Plan | None:
        """The plan, if nothing that decides it has changed since it was written."""
        try:
            saved = json.loads(self.path.read_text())
        except (FileNotFoundError, json.JSONDecodeError):
            return None
        return Plan(**saved["plan"]) if saved["key"] == self._key(relations) else None

    def write(self, relations: Iterable["Relation"], plan: Plan) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps({"key": self._key(relations), "plan": asdict(plan)}))

    def _key(self, relations: Iterable["Relation"]) -> str:
        return digest(self.project, sandbox_sources(relations))


def _folders(root: Path) -> set[Path]:
    try:
        return {*yaml_files.folders(root), root / "dbt_packages"}
    except (LakeError, TypeError):
        return set()  # dbt will say what is wrong with the file.
