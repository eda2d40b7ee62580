"""Which files of this repository make a new project. The wheel's build reads this too."""

from pathlib import Path

WORKFLOWS = (
    ".github/workflows/deploy.yml",
    ".github/workflows/maintain.yml",
    ".github/workflows/pull-request.yml",
    ".github/workflows/site.yml",
)
_EVERY_PROJECT = (
    *WORKFLOWS,
    ".env.example",
    ".gitignore",
    ".sqlfluff",
    "dbt_project.yml",
    "macros/**/*",
    "profiles.yml",
)
_EXAMPLE = ("models/**/*", "reports/**/*", "seeds/**/*", "snapshots/**/*", "tests/data/**/*")


def template_folder() -> Path:
    """The copy inside an installed wheel, or else the checkout itself."""
    package = Path(__file__).parent
    return package / "starter" if (package / "starter").is_dir() else package.parents[2]


def template_files(root: Path, *, example: bool = True) -> list[Path]:
    patterns = _EVERY_PROJECT + _EXAMPLE if example else _EVERY_PROJECT
    found = (file for pattern in patterns for file in root.glob(pattern) if file.is_file())
    return sorted(file.relative_to(root) for file in found)
