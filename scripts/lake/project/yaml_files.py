"""Every read of the project's YAML. It needs no dbt, which takes seconds to start."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from lake.errors import LakeError

Node = dict[str, Any]

_SAFE_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# What dbt assumes when dbt_project.yml has no `<kind>-paths`.
_DEFAULT_FOLDERS = {
    "model": "models",
    "macro": "macros",
    "seed": "seeds",
    "snapshot": "snapshots",
    "test": "tests",
    "function": "functions",
}


def read_yaml(root: Path, path: Path) -> Node:
    """The mapping in one of the project's files; an empty one if the file holds anything else."""
    try:
        document = yaml.load(path.read_bytes(), _SAFE_LOADER)
    except yaml.YAMLError as error:
        raise LakeError(f"{name_in(root, path)} is not valid YAML: {error}") from None
    return document if isinstance(document, dict) else {}


def name_in(root: Path, path: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def nodes(value: object) -> list[Node]:
    """The mappings in a YAML list, such as a source's `tables`."""
    return [node for node in value if isinstance(node, dict)] if isinstance(value, list) else []


def project_config(root: Path) -> Node:
    return read_yaml(root, root / "dbt_project.yml")


def folders(root: Path, *kinds: str) -> list[Path]:
    """Where the project keeps files of these kinds, such as "model". With none, of every kind."""
    config = project_config(root)
    return [
        root / folder
        for kind in kinds or _DEFAULT_FOLDERS
        for folder in config.get(f"{kind}-paths", [_DEFAULT_FOLDERS[kind]])
    ]


def property_files(root: Path, *kinds: str, containing: str = "") -> Iterator[tuple[str, Node]]:
    """Each YAML file in those folders, with its name. `containing` saves parsing the others."""
    for folder in folders(root, *kinds):
        for path in sorted(folder.rglob("[!.]*.y*ml")):
            if containing.encode() in path.read_bytes():
                yield name_in(root, path), read_yaml(root, path)


def sources(root: Path) -> Iterator[tuple[str, Node]]:
    """Each dbt source, with the file that declares it."""
    for file, document in property_files(root, "model", containing="sources"):
        for source in nodes(document.get("sources")):
            yield file, source


def has_source_on_s3(root: Path) -> bool:
    found = property_files(root, "model", containing="external_location")
    return any("s3://" in str(document.get("sources")) for _, document in found)
