"""Finds the nodes of prod that a sandbox can take, and creates the views that show them."""

from lake.ducklake import transactions
from lake.incremental.link import Link
from lake.incremental.run.borrow import Borrow
from lake.incremental.staleness.build_state import BuildState
from lake.incremental.staleness.node_state import NodeState


class Lender:
    """Prod's nodes, as a sandbox's build sees them."""

    def __init__(self, link: Link, borrow: Borrow) -> None:
        self._prod = BuildState(link, link.settings.prod)
        self._borrow = borrow

    def counterpart(self, node_id: str, logic: str) -> NodeState | None:
        """Prod's node, if it can stand in for one with this logic whose inputs are all prod's."""
        state = self._prod.states.get(node_id)
        if state is None or state.logic != logic:
            return None
        if self._borrow == Borrow.UNCHANGED:
            exists = state.relation is None or state.relation in self._prod.changes.existing
            return state if exists else None
        # These hold prod's history, which a build in the sandbox would not give.
        has_history = state.materialized in ("incremental", "snapshot")
        return state if not has_history and self._prod.holds(state) else None


class ViewBatch:
    """Creates many views in one transaction, since a commit costs far more than a view."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._pending: list[str] = []

    def execute(self, sql: str) -> None:
        if not self._pending:
            self._link.con.execute("begin")
        try:
            self._link.con.execute(sql)
        except BaseException:
            if not self._pending:
                transactions.roll_back(self._link.con)
            raise
        self._pending.append(sql)

    def commit(self) -> None:
        con, pending, self._pending = self._link.con, self._pending, []
        if not pending:
            return
        if self._link.is_aborted():  # by a query of another node's Jinja
            con.execute(";\n".join(["rollback", "begin", *pending]))
        con.execute("commit")
