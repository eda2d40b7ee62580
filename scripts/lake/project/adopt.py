"""`lake init` in an existing dbt project: it gains the lake's profile, and no model changes."""

import os
import shutil
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

import yaml

from lake.errors import LakeError
from lake.project.template import WORKFLOWS, template_folder
from lake.project.yaml_files import Node, nodes, project_config, read_yaml

PROFILES = "profiles.yml"
OLD_PROFILES = "profiles.before-lake.yml"
# The old profile is ignored too, since it may hold a password.
_IGNORED = (".lake/", ".env", OLD_PROFILES)
# These say where the old database is, and how to open it. The lake takes its place.
_REPLACED = {"type", "path", "database", "dbname", "schema", "threads", "remote", "is_ducklake"}
_REPLACED |= {"keep_open", "disable_transactions"}


@dataclass
class Adoption:
    done: list[str] = field(default_factory=list)  # a sentence for each change
    to_do: list[str] = field(default_factory=list)  # and for each thing that is left to the user


def is_dbt_project(folder: Path) -> bool:
    return (folder / "dbt_project.yml").is_file()


def adopt(root: Path, *, workflows: bool = False) -> Adoption:
    """Safe to repeat: it does only what has not been done."""
    adoption = Adoption()
    _add_profile(root, adoption)
    _ignore_in_git(root, adoption)
    if workflows:
        _add_workflows(root, adoption)
    chosen = os.environ.get("DBT_PROFILES_DIR")
    if chosen and (root / chosen).resolve() != root.resolve():
        adoption.to_do.append("Unset DBT_PROFILES_DIR, or dbt will not find the lake's profile.")
    return adoption


def missing_workflows(root: Path) -> list[str]:
    return [name for name in WORKFLOWS if not (root / name).exists()]


def _add_profile(root: Path, adoption: Adoption) -> None:
    name, path, template = _profile_name(root), root / PROFILES, template_folder()
    profiles = read_yaml(root, path) if path.is_file() else {}
    [ours] = read_yaml(template, template / PROFILES).values()
    plugins = ours["outputs"]["prod"]["plugins"]
    if plugins[0] in nodes(_old_target(profiles.get(name), "prod").get("plugins")):
        return
    if path.exists() and (root / OLD_PROFILES).exists():
        raise LakeError(f"{OLD_PROFILES} exists already. Move it away. Nothing was written.")

    old = profiles.get(name) or _personal_profile(root, name, adoption)
    outputs = {
        target: _merged(output, _old_target(old, target))
        for target, output in ours["outputs"].items()
    }
    old_prod = _old_target(old, "prod")
    outputs["prod"]["schema"] = old_prod.get("schema", outputs["prod"]["schema"])
    if old_prod.get("type", "duckdb") != "duckdb":
        adoption.to_do.append(
            f"The old profile was for {old_prod['type']}. Models must now be in DuckDB's SQL."
        )
    lines = (template / PROFILES).read_text("utf-8").splitlines(keepends=True)
    comment = "".join(takewhile(lambda line: line.startswith("#"), lines))
    text = yaml.dump(profiles | {name: ours | {"outputs": outputs}}, None, _Dumper, sort_keys=False)
    if path.exists():
        path.rename(root / OLD_PROFILES)
        path.touch((root / OLD_PROFILES).stat().st_mode)  # A private file stays private.
        adoption.done.append(f"Kept the old {PROFILES} as {OLD_PROFILES}.")
    path.write_text(comment + text, "utf-8")
    adoption.done.append(
        f'Wrote the profile "{name}" to {PROFILES}, with targets dev, ci and prod.'
    )


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _profile_name(root: Path) -> str:
    name = project_config(root).get("profile")
    if not isinstance(name, str) or "{{" in name:
        raise LakeError(
            "dbt_project.yml must name its profile in plain text, as in `profile: analytics`. "
            "Nothing was written."
        )
    return name


def _personal_profile(root: Path, name: str, adoption: Adoption) -> Node:
    """The profile in ~/.dbt, without the options: they may be secrets, and ours goes into git."""
    path = Path(os.environ.get("DBT_PROFILES_DIR") or Path.home() / ".dbt", PROFILES)
    profile = read_yaml(root, path).get(name) if path.is_file() else None
    old = _old_target(profile, "prod")
    if old.get("type") == "duckdb" and (options := sorted(old.keys() - _REPLACED)):
        adoption.to_do.append(
            f"{path} sets {', '.join(options)}. Copy what the models need to {PROFILES}, "
            "with env_var() for any secret."
        )
    return {"outputs": {"prod": {key: old[key] for key in ("type", "schema") if key in old}}}


def _old_target(profile: object, target: str) -> Node:
    """The old profile's target of this name, or else its default one."""
    if not (isinstance(profile, dict) and isinstance(outputs := profile.get("outputs"), dict)):
        return {}
    choices = [outputs.get(target), outputs.get(profile.get("target")), *outputs.values()]
    return next(iter(nodes(choices)), {})


def _merged(ours: Node, old: Node) -> Node:
    """Our target, with the old one's settings, extensions, plugins and attached databases."""
    if old.get("type") != "duckdb":
        return dict(ours)
    kept = {key: value for key, value in old.items() if key not in _REPLACED}
    return ours | kept | {key: ours[key] + nodes(kept.get(key)) for key in ("plugins", "attach")}


def _ignore_in_git(root: Path, adoption: Adoption) -> None:
    path = root / ".gitignore"
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    present = {line.strip() for line in lines}
    wanted = (name for name in _IGNORED if name != OLD_PROFILES or (root / name).exists())
    if missing := [name for name in wanted if name.encode() not in present]:
        start = "\n" if lines and not lines[-1].endswith(b"\n") else ""
        with path.open("a", encoding="utf-8") as stream:
            stream.write(start + "".join(f"{name}\n" for name in missing))
        adoption.done.append(f"Added {', '.join(missing)} to .gitignore.")


def _add_workflows(root: Path, adoption: Adoption) -> None:
    missing = missing_workflows(root)
    for name in WORKFLOWS:
        source = template_folder() / name
        if name in missing:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, root / name)
            adoption.done.append(f"Wrote {name}.")
        elif (root / name).read_bytes() != source.read_bytes():
            adoption.to_do.append(f"{name} was left as it is. The lake's own is {source}.")
    if missing and not (root / ".git").exists():
        adoption.to_do.append(
            "GitHub runs only the workflows at the top of a repository. If this project is below "
            "it, move them there and give them a working-directory."
        )
