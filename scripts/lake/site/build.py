"""Builds the site."""

import shutil
from pathlib import Path

from lake.building.build import run_dbt
from lake.errors import LakeError
from lake.settings import PROD, Settings


def build_site(settings: Settings, out: Path) -> None:
    folder = settings.root / "target" / PROD
    options = ["--target", PROD, "--target-path", str(folder), "--static", "--quiet"]
    if not run_dbt(settings, "docs", "generate", *options):
        raise LakeError("dbt could not document the project; see above. No site was written.")
    out.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(folder / "static_index.html", out / "index.html")
