"""The steps of a load that read files. Other machines can take them over."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from lake.connection import Connection
from lake.loading.files import File
from lake.loading.reading.checking import Checked, Part, check
from lake.loading.reading.layouts import Delivery
from lake.loading.tables import LandingTable
from lake.loading.workspace import Workspace
from lake.sql import literal, literals

_THREADS = 8


class Reader:
    """Reads on this machine. A subclass may send the files, tables and deliveries elsewhere."""

    # If not, the lake exists before any step runs, and every file goes through `check`.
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
    ) -> Checked:
        """Runs before the load's transaction begins."""
        return check(con, workspace, table, deliveries, max_rejects)


def packed_columns(table: LandingTable) -> str:
    """The definition of one table that can hold the checked rows of any of `table`'s files."""
    declared = (f"c{at} {column.data_type}" for at, column in enumerate(table.columns))
    return f"position integer, {', '.join(declared)}, undeclared map(varchar, varchar)"


def packed(table: LandingTable, checked: Checked) -> list[str]:
    """Queries for the good rows, in the shape of `packed_columns`."""
    queries = []
    for part in checked.parts:
        places = {name: f"c{at}" for at, name in enumerate(part.columns)}
        declared = [f"{places.pop(each.name, 'null')}::{each.data_type}" for each in table.columns]
        rest = ", ".join(f"{literal(name)}: {place}" for name, place in places.items())
        undeclared = f"map {{{rest}}}" if rest else "null"
        queries.append(f"select position, {', '.join(declared)}, {undeclared} from {part.rows}")
    return queries


def gathered(table: LandingTable, shares: Iterable[Checked], relation: str) -> Checked:
    """One result from those of separate deliveries, whose `packed` rows are all in `relation`."""
    whole = Checked()
    positions: dict[tuple[str, ...], list[int]] = {}
    for share in shares:
        whole.rows_read.update(share.rows_read)
        whole.rejects += share.rejects
        whole.bad_rows += share.bad_rows
        whole.faults += share.faults
        whole.notices += share.notices
        for part in share.parts:
            positions.setdefault(part.columns, []).extend(part.positions)
    places = {column.name: f"c{at}" for at, column in enumerate(table.columns)}
    for names, own in positions.items():
        selects = ", ".join(
            f"{places.get(name, f'undeclared[{literal(name)}]')} as c{at}"
            for at, name in enumerate(names)
        )
        mine = f"position in ({literals([-1, *own])})" if len(positions) > 1 else "true"
        rows = f"(select position, {selects} from {relation} where {mine})"
        whole.parts.append(Part(rows, names, tuple(own)))
    return replace(whole, rejects=sorted(whole.rejects, key=lambda reject: reject.place))
