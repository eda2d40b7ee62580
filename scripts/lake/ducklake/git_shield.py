"""Keeps `git clean -fdx` from deleting a lake that lies inside a git checkout.

Git deletes ignored files, but it spares any folder that holds a repository of its own. So each of
the lake's folders gets the smallest `.git` that git accepts as one.
"""

from contextlib import suppress
from pathlib import Path

FOLDER = ".git"
# It is bare, so that a git command run inside the lake's folder has no files to act on.
_FILES = {"config": "[core]\n\tbare = true\n", "HEAD": "ref: refs/heads/main\n"}


def protect(folder: Path, project: Path) -> None:
    """Does nothing outside the project and outside any other checkout."""
    shield = folder / FOLDER
    if project not in folder.parents and not any((p / FOLDER).exists() for p in folder.parents):
        return
    with suppress(OSError):  # The lake works without it.
        # `git add` fails on a repository without commits, unless that is ignored.
        ignore = folder.parent / ".gitignore"
        if not ignore.exists():
            ignore.write_text(f"/.gitignore\n/{folder.name}/\n", "utf-8")
        for name in ("objects", "refs"):
            (shield / name).mkdir(parents=True, exist_ok=True)
        for name, text in _FILES.items():
            if not (shield / name).exists():
                (shield / name).write_text(text, "utf-8")
