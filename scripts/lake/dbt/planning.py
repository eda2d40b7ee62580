"""Turns what was observed during a `lake build` into the plan that lets the next one skip dbt."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import dbt.adapters.duckdb.__version__
import dbt.version

from lake.dbt.nodes import Nodes
from lake.dbt.observer import BUILT_IN
from lake.incremental.run.plan import PlannedNode

_PROJECT_FILES = (
    *("dbt_project.yml", "packages.yml", "dependencies.yml", "package-lock.yml"),
    *("selectors.yml", "catalogs.yml", "vars.yml", "profiles.yml", ".dbtignore"),
)
# With these, what a command selects or builds depends on more than the project.
_FLAGS = ("STATE", "DEFER", "EMPTY", "SAMPLE", "FULL_REFRESH", "STORE_FAILURES", "WRITE_JSON")
_SECRET = re.compile("key|secret|token|password|credential|connection", re.IGNORECASE)


def places_read(config: Any, flags: Any) -> list[str]:
    """The files and folders from which dbt read the project, its packages and its profile."""
    places = [Path(flags.PROFILES_DIR, "profiles.yml"), Path(config.packages_install_path, "*")]
    places += [Path(dbt.version.__file__), Path(dbt.adapters.duckdb.__version__.__file__)]
    for project in _projects(config):
        names = (*_PROJECT_FILES, *project.all_source_paths, *project.docs_paths)
        places += [Path(project.project_root, name) for name in names]
    # Relative where possible, so that the plan is still of use in a copy of the project.
    root = f"{config.project_root}{os.sep}"
    return sorted({Path(str(place).removeprefix(root)).as_posix() for place in places})


def env_vars_read(task: Any) -> set[str]:
    """Those that dbt read before it compiled, or in the parse that it has cached."""
    projects = (name for each in _projects(task.config) for name in each.project_env_vars)
    return {*projects, *task.config.profile_env_vars, *task.manifest.env_vars}


def planned_nodes(nodes: Nodes, borrowed: Mapping[str, str | None]) -> list[PlannedNode]:
    """`borrowed` has what a sandbox took from prod: for a model its view's code, or else None."""
    planned = []
    for node_id, compiled in nodes.compiled.items():
        code, logic = compiled.code or (None, None)
        as_in_prod = logic if node_id in borrowed else None
        probes = list(dict.fromkeys(compiled.usage.probes))
        planned.append(PlannedNode(node_id, borrowed.get(node_id, code), probes, as_in_prod))
    return planned


def why_dbt_is_needed(task: Any, flags: Any, nodes: Nodes) -> str:
    """What keeps this command from ever running without dbt, if anything does."""
    profile, options = task.config.credentials, flags.WARN_ERROR_OPTIONS
    kinds = {result.node.resource_type for result in task.node_results}
    reasons = {
        **{
            f"the command has --{name.lower().replace('_', '-')}": getattr(flags, name, None)
            for name in _FLAGS
        },
        "warnings count as errors": flags.WARN_ERROR or options.includes("LogTestResult"),
        "the project has on-run-start or on-run-end hooks": "operation" in kinds,
        "the project has functions": "function" in kinds,
        "the profile attaches another database": profile.path != ":memory:"
        or any(each.alias not in ("datalake", "sandbox") for each in profile.attach or []),
        "the profile has other plugins": len(profile.plugins) > 1 or profile.filesystems,
        "the profile has config_options": profile.config_options,
        "the profile has secrets": profile.secrets or any(map(_SECRET.search, profile.settings)),
        **{
            f"the Jinja of {each.node.name} {each.usage.moving}": each.usage.moving
            for each in nodes.compiled.values()
        },
    }
    return next((reason for reason, applies in reasons.items() if applies), "")


def _projects(config: Any) -> Iterator[Any]:
    return (each for name, each in config.load_dependencies().items() if name not in BUILT_IN)
