"""The part of profiles.yml that a run needs, with dbt or without it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Profile:
    settings: Mapping[str, str] = field(default_factory=dict)  # DuckDB's, such as TimeZone
    extensions: Sequence[str] = ()
