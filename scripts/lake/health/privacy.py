"""Keeps this machine's paths and secrets out of the site and the alerts, which others will read."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from lake.settings import Settings

_SECRET_NAME = re.compile(r"PASS|SECRET|TOKEN|CREDENTIAL|LAKE_NOTIFY|(^|_)KEY($|_)", re.IGNORECASE)
# A shorter secret may be an ordinary word, such as `postgres`. Stars in place of that word
# all over the site would show what the secret is.
_UNMISTAKABLE = 12


class Redactor:
    def __init__(self, settings: Settings, read_by_project: Collection[str] = ()) -> None:
        """`read_by_project` names the environment variables that dbt may have put into SQL."""
        places = {
            str(Path.home()): "~",
            settings.storage: "<storage>",
            str(settings.home): "<lake home>",
            str(settings.root): ".",
        }
        secrets = {
            value: "*****"
            for name, value in settings.env.items()
            if _SECRET_NAME.search(name)
            and len(value) >= (1 if name in read_by_project else _UNMISTAKABLE)
        }
        self._stand_ins = {text: new for text, new in places.items() if text != "/"} | secrets
        longest_first = sorted(self._stand_ins, key=len, reverse=True)
        self._pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)")

    def __call__(self, value: Any) -> Any:
        """A copy of text, or of parsed JSON, in which each path and secret is replaced."""
        if isinstance(value, str):
            return self._pattern.sub(lambda found: self._stand_ins[found[0]], value)
        if isinstance(value, dict):
            return {key: self(item) for key, item in value.items()}
        return [self(item) for item in value] if isinstance(value, list) else value
