"""Each table's key, as the project's YAML declares it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from lake.errors import LakeError
from lake.history.shapes import Relation
from lake.loading.declare.declarations import landing_tables, model_folders


@dataclass
class DeclaredKeys:
    """Reads the YAML on first use, which a diff with nothing to compare never gets to."""

    root: Path

    def of(self, relation: Relation) -> Sequence[str]:
        """A landing table's `key`, or a model's column with a `unique` test, or nothing."""
        landing = self._landing.get(str(relation).lower())
        return self._models.get(relation.name.lower(), ()) if landing is None else landing

    @cached_property
    def _landing(self) -> dict[str, Sequence[str]]:
        return {f"{t.schema}.{t.name}".lower(): t.key for t in landing_tables(self.root)}

    @cached_property
    def _models(self) -> dict[str, Sequence[str]]:
        folders = [*model_folders(self.root), self.root / "seeds", self.root / "snapshots"]
        keys: dict[str, Sequence[str]] = {}
        for path in sorted(path for folder in folders for path in folder.rglob("[!.]*.y*ml")):
            try:
                keys |= dict(_keys_in(yaml.load(path.read_bytes(), _SAFE_LOADER) or {}))
            except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
                raise LakeError(
                    f"Cannot read the keys in {path.relative_to(self.root)}: {error}\n"
                    "Fix the file (`dbt parse` says more), or give --key."
                ) from None
        return keys


_SAFE_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _keys_in(document: dict[str, Any]) -> Iterator[tuple[str, Sequence[str]]]:
    for section in ("models", "seeds", "snapshots"):
        for node in document.get(section) or []:
            config = node.get("config") or {}
            unique = [
                column["name"]
                for column in node.get("columns") or []
                for test in column.get("data_tests") or column.get("tests") or []
                if test == "unique" or (isinstance(test, dict) and "unique" in test)
            ]
            key = unique[:1] or config.get("unique_key") or []
            yield config.get("alias", node["name"]).lower(), [key] if isinstance(key, str) else key
