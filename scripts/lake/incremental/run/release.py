"""How a command that may change prod has ended."""

from dataclasses import dataclass


@dataclass
class Release:
    """It is filled in as the command goes on."""

    succeeded: bool = False
    is_recorded: bool = False  # whether a failure is, or will be, on record for `lake status`
    has_many_small_files: bool = False
    is_idle: bool = False  # whether the same command has nothing to do until the next commit
    run_id: str | None = None  # of the commit that it made to prod, if any
