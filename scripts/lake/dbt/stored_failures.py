"""Keeps the rows of tests with `store_failures` when the rest of a run on prod is rolled back."""

from typing import Any

from lake.dbt.graph import relation_of
from lake.ducklake.commit import Commit, Kind
from lake.ducklake.transactions import transaction
from lake.incremental.link import Link
from lake.sql.parsing import Relation
from lake.sql.quoting import ident, literal


class StoredFailures:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._rows: dict[Relation, Any] = {}  # Arrow tables, which a rollback does not touch

    def copy(self, test: Any) -> None:
        relation = Relation(test.database, test.schema, test.identifier)
        self._rows[relation] = self._link.con.sql(f"from {relation_of(test).sql}").to_arrow_table()

    def commit(self) -> str | None:
        """Call it after the rollback. It says where the rows are, if there are any."""
        link, con = self._link, self._link.con
        failing = [f"{name.schema}.{name.name}" for name, rows in self._rows.items() if len(rows)]
        if not failing:
            return None
        note = Commit(Kind.DBT, "Store the rows that failed the tests of an unpublished run")
        with transaction(con, link.settings, link.lake, note):
            for relation, rows in self._rows.items():
                con.execute(f"create schema if not exists {ident(*relation[:2])}")
                is_view = con.execute(f"""
                    from duckdb_views() where (database_name, schema_name, view_name)
                        = ({", ".join(map(literal, relation))})
                """).fetchall()
                con.execute(f"drop {'view' if is_view else 'table'} if exists {relation.sql}")
                con.register("failing_rows", rows)
                con.execute(f"create table {relation.sql} as from failing_rows")
        return f"The failing rows are stored in {', '.join(failing)}."
