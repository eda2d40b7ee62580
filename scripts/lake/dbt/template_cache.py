"""Keeps the Python code that Jinja makes from each template, from one dbt command to the next.

dbt translates every model, test and macro again in each command, at about 2 ms each. The code
depends only on the template's text, so what a template renders is not cached.
"""

import marshal
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from types import CodeType

import jinja2

_MOST_UNUSED = 5000


class TemplateCache:
    def __init__(self, folder: Path) -> None:
        self._path = folder / f"jinja-{jinja2.__version__}.{sys.implementation.cache_tag}.cache"
        self._stored: dict[bytes, bytes] = {}
        self._used: dict[bytes, bytes] = {}
        with suppress(OSError, EOFError, ValueError, TypeError):
            self._stored = dict(marshal.loads(self._path.read_bytes()))

    def code(self, text: str, translate: Callable[[], CodeType]) -> CodeType:
        key = sha256(text.encode(errors="surrogatepass")).digest()
        found = self._used.get(key) or self._stored.get(key) or marshal.dumps(translate())
        self._used[key] = found
        code: CodeType = marshal.loads(found)
        return code

    def save(self) -> None:
        if self._used.keys() <= self._stored.keys():
            return
        unused = self._stored if len(self._stored) - len(self._used) < _MOST_UNUSED else {}
        partial = self._path.with_suffix(f".{os.getpid()}")  # Two commands may end at once.
        with suppress(OSError):
            partial.write_bytes(marshal.dumps(unused | self._used))
            partial.replace(self._path)
