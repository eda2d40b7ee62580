"""How much a sandbox takes from prod, in place of computing it again."""

from enum import Enum, auto

from lake.settings import Lake


class Borrow(Enum):
    NOTHING = auto()
    # Only what a build in the sandbox would give the same rows or the same verdict.
    CURRENT = auto()
    # For --slim: all that has prod's code, even a snapshot or a model that reads the clock.
    UNCHANGED = auto()

    @classmethod
    def for_build(cls, lake: Lake, slim: bool | None) -> "Borrow":
        if lake.is_prod or slim is False:
            return cls.NOTHING
        return cls.UNCHANGED if slim else cls.CURRENT
