"""The lakes that one run or dbt command works on, and its connection to them."""

from lake.ducklake.commit import Kind, has_kind
from lake.ducklake.connection import Connection, attach, configure
from lake.ducklake.guard import Guard
from lake.ducklake.metadata import current_snapshot, metadata
from lake.errors import NoLakeError
from lake.settings import Lake, Settings


class Link:
    def __init__(
        self, settings: Settings, lake: Lake, *, writable: bool, deferring: bool = False
    ) -> None:
        self.settings = settings
        self.lake = lake
        self.writable = writable
        self.attached: list[Lake] = []
        self.guard: Guard  # for SQL that users wrote
        # Known once a run has published to prod:
        self.needs_tidying = False
        self.settled_by: str | None = None  # the run's id, if the same command has no more to do
        self._deferring = deferring

    @property
    def con(self) -> Connection:
        return self.guard.con

    def use(self, con: Connection) -> None:
        self.guard = Guard(con, skip_rollback=True)

    def connect(self, con: Connection) -> None:
        self.use(con)
        configure(con, self.settings)
        self._attach()

    def reopen_to_write(self) -> None:
        """Attaches afresh, since the lakes may have moved on while waiting for the turn."""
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

    def _attach_to_read(self, lake: Lake) -> None:
        try:
            attach(self.con, self.settings, lake)
        except NoLakeError:
            # Compiling and documenting need no data, and must not create a lake.
            self.con.execute(f"attach ':memory:' as {lake.alias}")
            return
        self.attached.append(lake)
        if self.writable:
            # A sandbox run is many transactions, and must not half see a load that lands in prod.
            snapshot = self._last_build(lake) if self._deferring else None
            snapshot = snapshot or current_snapshot(self.con, lake)
            self.con.execute(f"detach {lake.alias}")
            attach(self.con, self.settings, lake, snapshot=snapshot)

    def _last_build(self, prod: Lake) -> int | None:
        """Where prod's marts agree with its landing tables, unless a run may need a newer table."""
        [(built, reshaped)] = self.con.execute(f"""
            select
                max(snapshot_id) filter ({has_kind(Kind.BUILD)}),
                max(snapshot_id) filter (regexp_matches(changes_made, '(created|altered)_table:'))
            from {metadata(prod, "snapshot_changes")}
        """).fetchall()
        return int(built) if built and built >= (reshaped or 0) else None
