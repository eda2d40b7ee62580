"""Finds the environment variables that a text names."""

import re
from collections.abc import Mapping

_ENV_VAR = re.compile(r"""env_var\(\s*\\?["'](\w+)""")


def env_vars_in(text: str, env: Mapping[str, str]) -> dict[str, str | None]:
    return {name: env.get(name) for name in _ENV_VAR.findall(text)}
