"""Puts the dbt project into the wheel, for `lake init`."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class TemplateHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return  # A checkout is its own template.
        root = Path(self.root)
        template = runpy.run_path(str(root / "scripts/lake/project/template.py"))
        for file in template["template_files"](root):
            packaged = f"lake/project/starter/{file.as_posix()}"
            build_data["force_include"][str(root / file)] = packaged
