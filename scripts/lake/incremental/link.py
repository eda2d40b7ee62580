"""The lakes that one run or dbt command works on, and its connection to them."""

import duckdb

from lake.ducklake.commit import Kind, has_kind
from lake.ducklake.connection import Connection, attach, configure
from lake.ducklake.guard import Guard
from lake.ducklake.metadata import current_snapshot, metadata
from lake.errors import NoLakeError
from lake.incremental.profile import Profile
from lake.settings import Lake, Settings
from lake.sql.quoting import ident, literal


class Link:
    """`at_last_build` makes a sandbox read prod as its last build left it, without later loads.

    `verify` asks that each table that is updated in place be compared with a full refresh.
    """

    def __init__(
        self,
        settings: Settings,
        lake: Lake,
        *,
        writable: bool,
        profile: Profile | None = None,
        at_last_build: bool = False,
        verify: bool = False,
    ) -> None:
        self.settings = settings
        self.lake = lake
        self.writable = writable
        self.profile = profile or Profile()
        self.verify = verify
        self.attached: list[Lake] = []
        self.guard: Guard  # for SQL that users wrote
        self._at_last_build = at_last_build

    @property
    def con(self) -> Connection:
        return self.guard.con

    def use(self, con: Connection) -> None:
        self.guard = Guard(con, skip_rollback=True)

    def connect(self, con: Connection) -> None:
        self.use(con)
        configure(con, self.settings)
        self._attach()

    def is_aborted(self) -> bool:
        """Whether an error has ended the open transaction. One in a query's names does not."""
        try:
            self.con.execute("select 1")
        except duckdb.TransactionException:
            return True
        return False

    def reopen_to_write(self) -> None:
        """Attaches afresh, since others may have committed while we waited for the write lock."""
        self.con.execute("use memory")
        for alias in {self.settings.prod.alias, self.lake.alias}:
            self.con.execute(f"detach {alias}")
        self.writable = True
        self._attach()

    def _attach(self) -> None:
        self.attached = []
        if not self.lake.is_prod:
            self._attach_to_read(self.settings.prod)
        if self.writable:
            attach(self.con, self.settings, self.lake, writable=True)
            self.attached.append(self.lake)
        else:
            self._attach_to_read(self.lake)
        # Otherwise `schema.table` would mean a database in memory, which is lost at the end.
        self.con.execute(f"use {self.lake.alias}")
        self._apply_profile()

    def _apply_profile(self) -> None:
        for name in self.profile.extensions:
            self.con.execute(f"load {ident(name)}")
        # Not `set global`: the lake's own history is read on other cursors, and always in UTC.
        for name, value in self.profile.settings.items():
            self.con.execute(f"set {name} = {literal(value)}")

    def _attach_to_read(self, lake: Lake) -> None:
        try:
            attach(self.con, self.settings, lake)
        except NoLakeError:
            # Compiling and documenting need no data, and must not create a lake.
            self.con.execute(f"attach ':memory:' as {lake.alias}")
            return
        self.attached.append(lake)
        if self.writable:
            # A sandbox's build is many transactions, and they must all see the same prod.
            snapshot = self._last_build(lake) if self._at_last_build else None
            snapshot = snapshot or current_snapshot(self.con, lake)
            self.con.execute(f"detach {lake.alias}")
            attach(self.con, self.settings, lake, snapshot=snapshot)

    def _last_build(self, prod: Lake) -> int | None:
        """The snapshot of prod's last build, unless a table has been made or altered since."""
        [(built, reshaped)] = self.con.execute(f"""
            select
                max(snapshot_id) filter ({has_kind(Kind.BUILD)}),
                max(snapshot_id) filter (regexp_matches(changes_made, '(created|altered)_table:'))
            from {metadata(prod, "snapshot_changes")}
        """).fetchall()
        return int(built) if built and built >= (reshaped or 0) else None
