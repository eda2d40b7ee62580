"""The steps of a load that read files. Spark replaces them with its own."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from lake.ducklake.connection import Connection
from lake.loading.check.checked import PACKING, POSITION, UNDECLARED, Checked, Part
from lake.loading.check.rows import check
from lake.loading.declare.tables import PROVENANCE, LandingTable, Stamp
from lake.loading.files.file import File
from lake.loading.files.workspace import Workspace
from lake.loading.formats.layouts import Delivery, paths_by_position
from lake.sql.quoting import ident, literal, literals

_THREADS = 8


class Reader:
    """Reads on this machine. A subclass may send the files, tables and deliveries elsewhere."""

    # A reader that is not local needs the lake to exist first, and checks every file itself.
    is_local = True

    def digests(self, workspace: Workspace, files: Sequence[File]) -> list[tuple[str, int]]:
        with ThreadPoolExecutor(_THREADS) as pool:
            return list(pool.map(workspace.digest, files))

    def check(
        self,
        con: Connection,
        workspace: Workspace,
        table: LandingTable,
        deliveries: Sequence[Delivery],
        max_rejects: int,
        stamp: Stamp,
    ) -> Checked:
        """Runs before the load's transaction. Only a subclass needs `stamp`, for `packed`."""
        return check(con, workspace, table, deliveries, max_rejects)


def packed_columns(table: LandingTable) -> str:
    """The columns of a table that can hold any file's checked rows, undeclared columns too."""
    columns = {column.name: column.data_type for column in table.columns} | PROVENANCE | PACKING
    return ", ".join(f"{ident(name)} {data_type}" for name, data_type in columns.items())


def packed(
    table: LandingTable, deliveries: Sequence[Delivery], checked: Checked, stamp: Stamp
) -> list[str]:
    """Queries for the good rows, in the shape of `packed_columns`."""
    provenance = stamp.selects(paths_by_position(deliveries, "position"))
    queries = []
    for part in checked.parts:
        places = {name: f"c{at}" for at, name in enumerate(part.columns)}
        declared = [f"{places.pop(each.name, 'null')}::{each.data_type}" for each in table.columns]
        rest = ", ".join(f"{literal(name)}: {place}" for name, place in places.items())
        selects = [*declared, provenance, "position", f"map {{{rest}}}" if rest else "null"]
        queries.append(f"select {', '.join(selects)} from {part.rows}")
    return queries


def gathered(table: LandingTable, shares: Iterable[Checked], relation: str) -> Checked:
    """Combines the results of separate checks, whose `packed` rows are all in `relation`.

    That must be a table in the landing table's schema: a first load may rename it into place.
    """
    whole = Checked(packed_table=relation)
    positions: dict[tuple[str, ...], list[int]] = {}
    for share in shares:
        whole.rows_read.update(share.rows_read)
        whole.rejects += share.rejects
        whole.bad_rows += share.bad_rows
        whole.faults += share.faults
        whole.notices += share.notices
        whole.currencies |= share.currencies
        for part in share.parts:
            positions.setdefault(part.columns, []).extend(part.positions)
    places = {column.name: ident(column.name) for column in table.columns}
    for names, own in positions.items():
        selects = ", ".join(
            f"{places.get(name, f'{UNDECLARED}[{literal(name)}]')} as c{at}"
            for at, name in enumerate(names)
        )
        mine = f"{POSITION} in ({literals([-1, *own])})" if len(positions) > 1 else "true"
        rows = f"(select {POSITION} as position, {selects} from {relation} where {mine})"
        whole.parts.append(Part(rows, names, tuple(own)))
    return replace(whole, rejects=sorted(whole.rejects, key=lambda reject: reject.place))
