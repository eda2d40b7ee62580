"""Returns a lake to an earlier state, as one new snapshot."""

from lake.ducklake.commit import Commit, Kind
from lake.ducklake.connection import Connection, new_connection, open_lakes
from lake.ducklake.inventory import LakeFile, lake_files
from lake.ducklake.locks import writer_turn
from lake.ducklake.metadata import current_snapshot
from lake.ducklake.snapshots import DISTRUST_STATISTICS, Moment, Snapshot, resolve, snapshots
from lake.ducklake.transactions import transaction
from lake.errors import LakeError
from lake.history import deltas, reshape
from lake.history.compare import alike, count_rows, unmatched
from lake.history.deltas import Version
from lake.history.shapes import columns_of, shape_at
from lake.query.edit import attach_existing
from lake.settings import Lake, Settings
from lake.sql.quoting import ident, literals


def snapshots_from(settings: Settings, moment: Moment) -> list[Snapshot]:
    """The snapshot that a rollback to `moment` would return to, then those that it would undo."""
    with open_lakes(settings) as con:
        kept = snapshots(con, settings.prod)
    return kept[kept.index(resolve(kept, moment)) :]


def rollback(
    settings: Settings, moment: Moment, *, seen: int | None = None, message: str | None = None
) -> tuple[int, int]:
    """Returns the snapshots before and after, which are equal if there was nothing to undo.

    `seen` is the newest snapshot that the user knew of when they agreed.
    """
    lake = settings.prod
    with writer_turn(settings, lake), new_connection(settings) as con:
        attach_existing(con, settings, lake)
        kept = snapshots(con, lake)
        then, now = resolve(kept, moment).id, kept[-1].id
        if seen is not None and any(
            each.id > seen and not (each.is_hidden or each.is_compaction) for each in kept
        ):
            raise LakeError(
                f"The lake changed after snapshot {seen}, while you were deciding. "
                "Run the command again to see what it would undo now. Nothing was changed."
            )
        con.execute(f"{DISTRUST_STATISTICS}; use {lake.alias}")
        text = f"Roll back to snapshot {then}" + (f": {message}" if message else "")
        with transaction(con, settings, lake, Commit(Kind.ROLLBACK, text, {"to_snapshot": then})):
            _restore(con, lake, now, then)
        return now, current_snapshot(con, lake)


def _restore(con: Connection, lake: Lake, now: int, then: int) -> None:
    # Everything is read first, because time travel misreads a table that the open transaction has
    # dropped and made again. Temporary tables are not part of the commit.
    present, past = shape_at(con, lake, now), shape_at(con, lake, then)
    files = lake_files(con, lake)
    remade = reshape.missing(present, past)
    columns, statements, expected = {}, [], {}
    for number, (name, relation) in enumerate(past.relations.items()):
        if relation.is_view:
            continue
        old, staged = Version(relation, lake.alias, then), f"_lake_back_{number}"
        if relation in remade:
            columns[name] = columns_of(con, old.sql)
            con.execute(f"create temp table {staged} as from {old.sql}")
        else:
            new = Version(present.relations[name], lake.alias, now)
            if (delete := _stage_difference(con, files, old, new, staged)) is None:
                continue
            statements += delete
        if count_rows(con, staged):
            statements.append(f"insert into {relation.sql(lake.alias)} from temp.main.{staged}")
        expected[name] = reshape.checksum(con, old.sql)

    reshape.reshape(con, lake.alias, present, past, columns)
    for statement in statements:
        con.execute(statement)
    for name, checksum in expected.items():
        if reshape.checksum(con, ident(lake.alias, *name)) != checksum:
            raise LakeError(
                f"{'.'.join(name)} did not come out as snapshot {then} has it. "
                "Run `lake check`. Nothing was changed."
            )


def _stage_difference(
    con: Connection, files: list[LakeFile], old: Version, new: Version, staged: str
) -> list[str] | None:
    """Puts the rows to bring back in `staged`, and returns the statements that delete the others.

    Returns None if the two versions have the same rows.
    """
    paths = deltas.unshared_files(files, old, new)
    if paths == []:
        return None
    names = [ident(column.name) for column in columns_of(con, old.sql)]
    table = new.relation.sql(new.alias)
    if by_place := paths is not None and deltas.has_places(old.relation):
        lost, gained = deltas.unshared_rows(con, old, new, paths or [])
    else:
        lost, gained = f"(from {old.sql})", f"(from {new.sql})"
    differing = f"{staged}_differing"
    con.execute(f"create temp table {differing} as {unmatched(lost, gained, ', '.join(names))}")
    if not count_rows(con, differing):
        return None

    def among_differing(source: str) -> str:
        return f"{source} as t semi join {differing} as d on {alike('t', 'd', names)}"

    con.execute(
        f"create temp table {staged} as select {', '.join(names)} from {among_differing(lost)}"
    )
    if not by_place:
        match = alike("t", "d", names)
        return [f"delete from {table} as t where exists (from {differing} as d where {match})"]
    con.execute(f"""
        create temp table {staged}_gone as
        select _lake_file::varchar as _lake_file, _lake_row from {among_differing(gained)}
    """)
    holders = con.execute(f"select distinct _lake_file from {staged}_gone").fetchall()
    delete = f"""
        delete from {table} where filename in ({literals(path for (path,) in holders)})
            and (filename, file_row_number) in (select {deltas.PLACE} from {staged}_gone)
    """
    return [delete] if holders else []
