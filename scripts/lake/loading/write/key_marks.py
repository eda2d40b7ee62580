"""`_lake.key_marks`: what a delivery did to a key when the table's rows cannot show it.

A row names the file that last changed it. That is not enough to keep older data out. A newer file
may have repeated the row's values, or deleted the row, or `lake erase` may have. Each of those
leaves a mark: a hash of the key, the delivery, and the row's `order_by` value.
"""

from collections.abc import Sequence

from lake.ducklake.connection import Connection
from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.loading.check.checked import POSITION
from lake.loading.declare.tables import LandingTable
from lake.loading.faults import printable
from lake.loading.select.choice import how_to_overrule
from lake.loading.write.comparison import RANKED, Comparison
from lake.settings import Lake
from lake.sql.quoting import for_bloom_filter, ident, literal
from lake.text import counted

NAME = f"{INTERNAL_SCHEMA}.key_marks"
_COLUMNS = (
    "landing_table varchar, key_hash ubigint, delivery bigint, order_value varchar, erased boolean"
)


def of_table(lake: Lake, table: LandingTable) -> str:
    return f"from {ident(lake.alias)}.{NAME} where landing_table = {_name(table)}"


def marks_for(table: LandingTable, rows: str, delivery: str, *, erased: bool = False) -> str:
    """A query for the marks of `rows`. `delivery` is SQL for each row's delivery number."""
    order = ident(table.order_by) if table.order_by else "null"
    return f"""
        select {_name(table)} as landing_table, {_key_hash(table)} as key_hash,
            {delivery} as delivery, {order}::varchar as order_value, {erased} as erased
        from {rows}"""


def delivered_marks(comparison: Comparison, rows: str) -> str | None:
    """Keeps the marks of incoming `rows`, and returns a query for them if there are any."""
    placed = f"{rows} join {_places(comparison)} using ({POSITION})"
    comparison.keep("marks", marks_for(comparison.table, placed, "_lake_delivery"))
    return "from temp.marks" if comparison.has_rows("temp.marks") else None


def write(con: Connection, lake: Lake, table: LandingTable, marks: str) -> None:
    """A key keeps only its newest mark."""
    relation = f"{ident(lake.alias)}.{NAME}"
    con.execute(f"create table if not exists {relation} ({_COLUMNS})")
    con.execute(f"""
        delete from {relation}
        where landing_table = {_name(table)} and key_hash in (select key_hash from ({marks}))""")
    con.execute(f"insert into {relation} {marks}")


def drop_outdated(comparison: Comparison) -> None:
    """Takes out of the incoming rows those that the table has seen a newer version of."""
    c, table = comparison, comparison.table
    if not c.stored or not (table.order_by or c.choice.has_late_file):
        return
    _keep_rivals(c)
    is_older = "n._lake_rank < r.rank + r.erased::integer"
    if table.order_by:
        order = f"n.{ident(table.order_by)}"
        is_older = f"""case when r.erased then {is_older} or {order} <= r.value
            when {order} <> r.value then {order} < r.value else {is_older} end"""
    before = c.sizes(c.incoming)
    c.keep("newer", f"""
        select {c.names}, {POSITION}
        from (
            select *, {_key_hash(table)} as _lake_hash
            from {c.incoming} join {_places(c)} using ({POSITION})) n
        anti join temp.rivals r on n._lake_hash = r.key_hash and {is_older}""")  # fmt: skip
    c.incoming = "temp.newer"
    after = c.sizes(c.incoming)
    for position, rows in sorted(before.items()):
        if outdated := rows - after.get(position, 0):
            advice = "" if table.order_by else f" {how_to_overrule(c.choice.arrivals[position])}."
            c.notices.append(
                printable(f"{c.path(position)}: passed over {counted(outdated, 'row')} ")
                + f"that newer data has replaced or erased.{advice}"
            )


def _keep_rivals(c: Comparison) -> None:
    """The stored rows and the marks that have an incoming key, each with its delivery's rank."""
    table, key = c.table, ", ".join(map(ident, _key(c.table)))
    c.keep_origins()
    order = ident(table.order_by) if table.order_by else "null"
    rivals = f"""
        select distinct {_key_hash(table)}, _lake_rank, {order}, false
        from {c.stored} semi join ({for_bloom_filter(c.incoming, key)}) using ({key})
        left join temp.origins using (_load_id, _file)"""
    if c.marks:
        value = (
            f"try_cast(order_value as {c.columns[table.order_by]})" if table.order_by else "null"
        )
        # The join leaves out marks from before the table was last dropped.
        rivals += f"""
            union select key_hash, _lake_rank, {value}, erased
            from {c.marks} join temp.origins on delivery = _lake_delivery
            where key_hash in (select {_key_hash(table)} from {c.incoming})"""
    c.keep("rivals", f"from ({rivals}) rivals(key_hash, rank, value, erased)")


def _places(c: Comparison) -> str:
    """A relation with each position's delivery and rank. A forced file outranks all others."""
    boost = len(c.choice.ranks) * c.choice.is_forced
    places = (
        {POSITION: at, "_lake_delivery": a.number, "_lake_rank": c.choice.ranks[a.number] + boost}
        for at, a in enumerate(c.choice.arrivals)
    )
    return c.workspace.relation({POSITION: "integer"} | RANKED, places)


def _key(table: LandingTable) -> Sequence[str]:
    return table.replace_by or table.key


def _key_hash(table: LandingTable) -> str:
    # MD5, because DuckDB's own `hash` may change from one version to the next.
    parts = ", ".join(f"{ident(name)}::varchar" for name in _key(table))
    return f"md5_number_lower(concat_ws(chr(31), {parts}))"


def _name(table: LandingTable) -> str:
    return literal(str(table).lower())
