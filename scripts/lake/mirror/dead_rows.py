"""Removes deleted rows from the mirror's files, and from the samples that its planner keeps."""

from lake.ducklake.postgres_wiping import rewrite
from lake.mirror import state
from lake.mirror.table import MirrorTable
from lake.settings import Settings
from lake.team import mirror_server

PATIENCE = 10.0  # seconds


def remove_dead_rows(settings: Settings) -> list[str]:
    """Returns each place where deleted values may remain, with its remedy."""
    places, is_sampled = [], False
    still_open = "Close the transactions that are open on its server."
    with mirror_server.connect(settings) as client:
        for schema, name in state.made_tables(client):
            table = MirrorTable(client, schema, name)
            if not rewrite(client, table.sql, PATIENCE):
                places.append(f"The mirror's table {table} may hold deleted rows. {still_open}")
            samples = "select from pg_stats where schemaname = %s and tablename = %s"
            if not client.execute(samples, [schema, name]).rowcount:
                continue
            is_sampled = True
            client.execute(f"analyze {table.sql}")
            # ANALYZE leaves the old samples of a table that has no rows.
            if not client.execute(f"select from {table.sql} limit 1").rowcount:
                places.append(
                    f"The mirror's server has samples of the former rows of {table}. "
                    "Drop that table there; the mirror makes it again."
                )
        [(is_owner,)] = client.execute(
            "select pg_has_role(datdba, 'usage') "
            "from pg_database where datname = current_database()"
        )
        place = "In the mirror, PostgreSQL's table pg_statistic may hold samples of deleted rows."
        if is_owner and not rewrite(client, "pg_catalog.pg_statistic", PATIENCE):
            places.append(f"{place} {still_open}")
        elif is_sampled and not is_owner:
            places.append(
                f"{place} Run this command again with the login of the database's owner in "
                "LAKE_MIRROR."
            )
    return places
