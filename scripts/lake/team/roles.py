"""The kinds of member, and the lakes that each may write."""

from dataclasses import dataclass

ROLES = DEPLOYER, DEVELOPER, ANALYST, CI = ("deployer", "developer", "analyst", "ci")
FULL_READERS = (DEPLOYER, DEVELOPER, CI)  # They read all of prod. An analyst reads what is granted.


@dataclass(frozen=True)
class Member:
    name: str  # their LAKE_USER
    role: str
    login: str  # their PGUSER

    @property
    def writes(self) -> str | None:
        """The name of a lake, in which `*` stands for anything."""
        return {DEPLOYER: "prod", DEVELOPER: f"dev_{self.name}", CI: "ci_*"}.get(self.role)

    def reads(self, readers_by_table: dict[str, list[str]] | None) -> list[str]:
        """The names of prod's tables and views, or `*` for all of them."""
        if self.role in FULL_READERS or readers_by_table is None:
            return ["*"]
        names = {ANALYST, self.name}
        return [table for table, readers in readers_by_table.items() if names & set(readers)]
