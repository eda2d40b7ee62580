"""`lake build --verify`: compares a refreshed table with its SQL, run whole."""

from lake.errors import LakeError
from lake.incremental.refresh.apply_diff import as_stored
from lake.incremental.refresh.context import Context
from lake.incremental.staleness.node_state import NodeState
from lake.sql.parsing import Relation
from lake.sql.quoting import ident


def verify(context: Context, state: NodeState) -> None:
    """Raises LakeError if the table differs in any value, or in how often a row repeats."""
    table = state.relation
    assert table is not None
    extra, missing = differences(context, table, state.recipe.sql)
    if extra or missing:
        raise LakeError(
            f"{state.recipe.name} differs from a full refresh: it has {extra:,} rows too many, and "
            f"lacks {missing:,}. If its SQL can give different results on the same rows, as with "
            "ties in a window's order or a sum of floats, make it exact. Otherwise this is a fault "
            "in lake: please report it, and build with --full-refresh."
        )


def differences(context: Context, table: Relation, sql: str) -> tuple[int, int]:
    """How many rows only the table has, and how many only the query.

    Values that compare equal count as the same: even a full refresh may store one for the other.
    """
    [(extra, missing)] = context.con.execute(f"""
        select coalesce(sum(greatest(surplus, 0)), 0), coalesce(sum(greatest(-surplus, 0)), 0)
        from (
            select sum(_lake_sign) as surplus
            from (
                select *, 1 as _lake_sign from {table.sql}
                union all select *, -1 from ({as_stored(context, table, sql)})
            )
            group by {", ".join(map(ident, context.columns(table)))}
        )
    """).fetchall()
    return extra, missing
