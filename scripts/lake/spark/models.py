"""Turns a model's proven split into a job for the executors."""

from collections.abc import Mapping

from lake.ducklake.connection import Connection
from lake.ducklake.metadata import current_snapshot
from lake.errors import LakeError
from lake.incremental.refresh.context import Context
from lake.incremental.refresh.split import Split
from lake.spark import shuffle
from lake.spark.cluster import Cluster
from lake.sql.parsing import Relation, relations_read

# An input that executors cannot see is computed on the driver, and sent to each of them.
MOST_ROWS_SENT = 1_000_000


def fill(
    cluster: Cluster,
    context: Context,
    outside: Connection,
    split: Split,
    into: Relation,
    staged: Mapping[Relation, Relation],
) -> list[shuffle.TaskCost]:
    """Runs a model into a hidden table, on its inputs as the driver's open transaction has them.

    `outside` sees what is committed. `staged` has the hidden tables of models that came before.
    """

    def stored(relation: Relation) -> Relation | None:
        return staged.get(relation) or (
            relation if context.changes.is_committed(relation) else None
        )

    keyed = {
        leaf: shuffle.Keyed(Relation("memory", "main", f"part_{number}"), table, leaf[1])
        for number, leaf in enumerate(dict.fromkeys(split.leaves))
        if (table := stored(leaf[0])) and not context.hides_row_places(leaf[0])
    }
    parts = shuffle.count_parts(cluster, outside, [each.table for each in keyed.values()])

    def cut(relation: Relation, key: str) -> str:
        if (relation, key) in keyed:
            return f"from {keyed[relation, key].name.sql}"
        return f"from {relation.sql} where {shuffle.in_part(key, parts)} = getvariable('lake_part')"

    query = split.render(cut)
    others = {
        read: Relation("memory", f"input_{number}", read.name)
        for number, read in enumerate(_lake_inputs(context, query))
    }
    query = context.inspector.redirected(query, others)
    tables = {name: table for read, name in others.items() if (table := stored(read))}
    sent = {name: _sent(context, read) for read, name in others.items() if name not in tables}
    job = shuffle.Job(
        query=query,
        into=into,
        snapshot=current_snapshot(outside, context.link.lake),
        keyed=list(keyed.values()),
        parts=parts,
        shapes={
            each.name: shuffle.packed(outside, f"from {each.table.sql} limit 0")
            for each in keyed.values()
        },
        tables=tables,
        small=cluster.context.broadcast(sent),
    )
    return shuffle.run(cluster, outside, job)


def _lake_inputs(context: Context, query: str) -> list[Relation]:
    reads = relations_read(context.inspector.parse(query) or {})
    return [read for read in reads if read.database != "memory"]


def _sent(context: Context, relation: Relation) -> bytes:
    rows = f"from {relation.sql} limit {MOST_ROWS_SENT + 1}"
    if context.con.execute(f"select count(*) from ({rows})").fetchall()[0][0] > MOST_ROWS_SENT:
        raise LakeError(
            f"{relation.name} has over {MOST_ROWS_SENT:,} rows, which the driver would have to "
            "send to every executor. Make it a table with a split_by of its own."
        )
    return shuffle.packed(context.con, rows)
