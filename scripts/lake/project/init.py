"""`lake init`: a new project from the installed package."""

import shutil
from pathlib import Path

from lake.errors import LakeError
from lake.project.template import template_files, template_folder


def init(folder: Path, *, empty: bool = False) -> list[Path]:
    """Copies the dbt project into `folder`, with the jaffle example unless `empty`."""
    template = template_folder()
    files = template_files(template, example=not empty)
    if taken := [file for file in files if (folder / file).exists()]:
        raise LakeError(
            f"{folder / taken[0]} exists already. Choose an empty folder. Nothing was written."
        )
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(template / file, folder / file)
    for layer in ("staging", "intermediate", "marts"):
        (folder / "models" / layer).mkdir(parents=True, exist_ok=True)
    return files
