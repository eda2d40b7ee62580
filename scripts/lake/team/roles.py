"""The kinds of member, and the lakes that each may write. Every kind reads prod."""

from dataclasses import dataclass

ROLES = DEPLOYER, DEVELOPER, ANALYST, CI = ("deployer", "developer", "analyst", "ci")


@dataclass(frozen=True)
class Member:
    name: str  # their LAKE_USER
    role: str
    login: str  # their PGUSER

    @property
    def writes(self) -> str | None:
        """The name of a lake, in which `*` stands for anything."""
        return {DEPLOYER: "prod", DEVELOPER: f"dev_{self.name}", CI: "ci_*"}.get(self.role)
