"""Each table's key, as the project's YAML declares it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lake.errors import LakeError
from lake.history.shapes import Relation
from lake.loading.declare.declarations import landing_tables
from lake.project import yaml_files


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
        keys: dict[str, Sequence[str]] = {}
        for file, document in yaml_files.property_files(self.root, "model", "seed", "snapshot"):
            try:
                keys |= dict(_keys_in(document))
            except (AttributeError, KeyError, TypeError) as error:
                raise LakeError(
                    f"Cannot read the keys in {file}: {error}\n"
                    "Fix the file (`dbt parse` says more), or give --key."
                ) from None
        return keys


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
