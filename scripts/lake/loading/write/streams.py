"""Lands large files as they are read, with no checked copy, when no stored row can be affected."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from lake.ducklake.connection import Connection
from lake.loading.check.batches import Batch, NotClean, reading
from lake.loading.check.checked import Checked, Part
from lake.loading.declare.tables import LandingTable, Stamp
from lake.loading.files.workspace import Workspace
from lake.loading.formats.layouts import Delivery, paths_by_position
from lake.settings import Lake
from lake.sql.duplicates import repeated_hashes
from lake.sql.quoting import ident, literal, literals

# If more of the keys than one in so many come again, checking every file first is quicker.
_ROWS_PER_REPEAT = 20
_FEW_REPEATS = 1000


@dataclass
class Streams:
    con: Connection
    workspace: Workspace
    lake: Lake
    table: LandingTable
    deliveries: Sequence[Delivery]
    batches: Sequence[Batch]
    stamp: Stamp

    def land(
        self, insert: Callable[[list[str], str, str], int], new_columns: list[str], undo: ExitStack
    ) -> tuple[Counter[int], Checked]:
        """Returns how many rows of each file are in the table, and the rows still to be merged.

        `new_columns` are the table's, if this load made it. Raises NotClean.
        """
        rows, are_distinct = self._write_directly(new_columns, undo)
        for batch in self.batches:
            names = [f"c{at} as {ident(name)}" for at, name in enumerate(batch.names)]
            with reading():
                added = insert(
                    names, paths_by_position(self.deliveries, "position"), batch.clean_rows()
                )
            rows, are_distinct = rows + added, are_distinct and not added
        counts = (
            Counter({0: rows})
            if len(self.deliveries) == 1
            else self._sizes(self.table.relation(self.lake))
        )
        if any(batch.lost_rows(counts) for batch in self.batches):
            raise NotClean
        may_repeat = self.table.key and self.table.mode != "append" and not are_distinct
        repeated = self._take_back_repeats(rows) if rows and may_repeat else Checked()
        return counts - repeated.rows_read, repeated

    def _sizes(self, rows: str) -> Counter[int]:
        """How many of these rows this load took from each file, by its position."""
        positions = {each.file.path: each.position for each in self.deliveries}
        found = self.con.execute(f"""
            select _file, count(*) from {rows}
            where _load_id = {literal(self.stamp.load_id)} group by all""")
        return Counter({positions[path]: count for path, count in found.fetchall()})

    def _write_directly(self, columns: list[str], undo: ExitStack) -> tuple[int, bool]:
        """Returns how many rows it wrote, and whether their keys surely differ."""
        if not (columns and any(batch.blocks for batch in self.batches)):
            return 0, False
        # Imported only now, so that small loads do not pay for Arrow and numpy.
        from lake.ducklake.arrow_files import ArrowFiles, folder_for
        from lake.loading.formats.csv.blocks import THREADS
        from lake.loading.write.direct import write_plain_rows

        if not (folder := folder_for(self.con, self.lake, self.table.schema, self.table.name)):
            return 0, False
        with ArrowFiles(folder, THREADS, undo) as files:
            written = write_plain_rows(files, self.batches, columns, self.stamp)
            files.add(self.con, self.lake)
        return written

    def _take_back_repeats(self, rows: int) -> Checked:
        """Takes out of the table each row whose key a later file corrects or repeats."""
        con, relation = self.con, self.table.relation(self.lake)
        key, most = ", ".join(map(ident, self.table.key)), rows // _ROWS_PER_REPEAT + _FEW_REPEATS
        if not (hashes := repeated_hashes(con, relation, key, rows, most)):
            return Checked()
        if len(hashes) == most or len(self.deliveries) == 1:
            raise NotClean
        listed = self.workspace.relation({"hash": "ubigint"}, ({"hash": each} for each in hashes))
        is_repeated = f"hash({key}) in (from {listed})"
        con.execute(f"create or replace temp table taken as from {relation} where {is_repeated}")
        twice = f"select 1 from temp.taken group by _file, {key} having count(*) > 1 limit 1"
        if con.execute(twice).fetchall():  # Only the careful check can name the two lines.
            raise NotClean
        con.execute(f"delete from {relation} where {is_repeated}")
        return Checked([*map(_taken_from, self.batches)], self._sizes("temp.taken"))


def _taken_from(batch: Batch) -> Part:
    positions = {each.delivery.file.path: each.delivery.position for each in batch.files}
    places = ", ".join(f"({literals(pair)})" for pair in positions.items())
    columns = ", ".join(f"t.{ident(name)} as c{at}" for at, name in enumerate(batch.names))
    rows = f"""(
        select p.position, {columns}
        from temp.taken t join (values {places}) p(path, position) on t._file = p.path)"""
    return Part(rows, batch.names, tuple(positions.values()))
