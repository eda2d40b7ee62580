"""Random changes, rollbacks and maintenance, against a record of what each snapshot held."""

import os
import random
from collections import Counter

import pytest
from lake_states import write

from lake.ducklake import tears
from lake.ducklake.catalog_copy import Tables
from lake.history.diff import Options, diff_snapshots
from lake.history.rollback import rollback
from lake.upkeep import compaction
from lake.upkeep.maintain import maintain

SEEDS = int(os.environ.get("PROPERTY_SEEDS", "1"))
ROWS = "select id, name, price from t"


def random_change(choose):
    low, step = choose.randrange(-50, 300), choose.randrange(2, 9)
    name = choose.choice(["null", "'n' || range", "'same'"])
    return choose.choice(
        [
            f"insert into t by name select range as id, {name} as name, range / 4 as price "
            f"from range({low}, {low + step * 5})",
            "insert into t from t order by id limit 2",
            f"insert into t (id) values ({low})",
            f"delete from t where id % {step * 2} = 1",
            f"delete from t where id between {low} and {low + 60}",
            f"update t set name = 'u{low}', price = price - {step} where id % {step} = 0",
            f"alter table t add c{low + 50}_{step} int default {step}",
            choose.choice(
                ["alter table t set partitioned by (name)", "alter table t set sorted by (id)"]
            ),
            f"comment on column t.id is 'Step {step}'",
            "create or replace table t as from t where id % 7 != 0",
        ]
    )


def check_history(project, held, choose):
    settings = project.settings
    with project.attached() as con:
        kept = [id_ for (id_,) in con.execute("select snapshot_id from snapshots()").fetchall()]
        for snapshot in held.keys() & kept:
            assert (
                Counter(con.sql(f"{ROWS} at (version => {snapshot})").fetchall()) == held[snapshot]
            )
        assert tears.examine(con, Tables.of(settings.prod)) == tears.Tears(False, [])
        rows = held[max(held)]
        # These are answered with the help of the catalog's statistics.
        for position, column in enumerate(("id", "name", "price")):
            values = [row[position] for row in rows.elements() if row[position] is not None]
            ends = (min(values, default=None), max(values, default=None))
            assert con.sql(f"select min({column}), max({column}) from t").fetchone() == ends
            for end in ends if values else ():
                found = con.sql(f"select count(*) from t where {column} = '{end}'").fetchone()
                assert found == (values.count(end),)
    start = choose.choice(sorted(held.keys() & kept))
    [table] = diff_snapshots(settings, "prod", start, None, Options(["t"])).tables
    if table.rows and not (table.columns_added or table.columns_removed):
        assert table.rows.added - table.rows.removed == rows.total() - held[start].total()
    if rows != held[start]:
        assert table.rows.added >= (rows - held[start]).total()
        assert table.rows.removed >= (held[start] - rows).total()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_sequence_of_operations_alters_a_kept_snapshot(project, seed, monkeypatch):
    choose, settings = random.Random(seed), project.settings
    monkeypatch.setattr(compaction, "SMALL_FILE", [900, 16_000_000][seed % 2])
    held = {write(project, "create table t (id bigint, name text, price decimal(9, 2))"): Counter()}
    for _ in range(3):
        for _ in range(3):
            write(project, random_change(choose))
            held[project.snapshot()] = Counter(project.rows(ROWS))
        if choose.random() < 0.4:
            goal = choose.choice(sorted(held))
            held[rollback(settings, goal)[1]] = held[goal]
        keep_days, rows = choose.choice([0, 30, 30]), held[max(held)]
        maintain(settings, settings.prod, keep_days)
        held = (held if keep_days else {}) | {project.snapshot(): rows}
        check_history(project, held, choose)
