"""The PostgreSQL schema of one lake: DuckLake's tables, and ours that says whose turn it is."""

from datetime import UTC, datetime
from typing import Any

import psycopg
from psycopg.errors import (
    DuplicateSchema,
    DuplicateTable,
    InsufficientPrivilege,
    UndefinedTable,
    UniqueViolation,
)

from lake.errors import LOST_TURN, LakeError
from lake.settings import Lake
from lake.sql.quoting import ident, literal

Client = psycopg.Connection[Any]

TURNS = "lake_turns"
HOLDER_PREFIX = "lake writer "
# The columns of DuckLake's tables that hold values from users' rows. A partition's is in its path.
_COLUMNS_WITH_VALUES = {
    "ducklake_file_column_stats": ("min_value", "max_value", "extra_stats"),
    "ducklake_file_variant_stats": ("variant_path", "min_value", "max_value", "extra_stats"),
    "ducklake_table_column_stats": ("min_value", "max_value", "extra_stats"),
    "ducklake_file_partition_value": ("partition_value",),
    "ducklake_data_file": ("path",),
    "ducklake_delete_file": ("path",),
    "ducklake_files_scheduled_for_deletion": ("path",),
}
# The "fence" is a trigger that fails a commit if its writer no longer holds a turn. It locks the
# turn's row, so the next writer cannot take the turn until that commit has ended.
_DEFINITION = f"""
    create schema if not exists {{schema}};
    create table {{schema}}.{TURNS} (
        turn text primary key,
        holder text,
        taken_by text not null default session_user,
        taken_at timestamptz not null default now()
    );
    insert into {{schema}}.{TURNS} (turn) values ('load'), ('build');
    create or replace function {{schema}}.lake_fence() returns trigger language plpgsql as $fence$
    begin
        if starts_with(current_setting('application_name'), '{HOLDER_PREFIX}') then
            perform from {{schema}}.{TURNS}
                where holder = current_setting('application_name') for share;
            if not found then
                raise '{LOST_TURN}';
            end if;
        end if;
        return null;
    end $fence$;
"""
# A writer may create tables, but must not own the schema. An owner could replace the table of turns
# with one that has triggers, and those would run with the rights of an administrator who writes it.
_WRITER_GRANTS = f"""
    grant usage, create on schema {{schema}} to {{role}};
    grant select, update on {{schema}}.{TURNS} to {{role}};
"""


def prepare(client: Client, lake: Lake) -> None:
    """Creates the lake's schema if it is missing. Refuses a role that may not write there."""
    if _may_write(client, lake) is None:
        try:
            _create(client, lake)
        except InsufficientPrivilege:
            raise _refusal(client, lake) from None
        except (UniqueViolation, DuplicateSchema, DuplicateTable):
            pass  # Another writer was quicker.
    require_writer(client, lake)


def require_writer(client: Client, lake: Lake) -> None:
    if _may_write(client, lake) is False:
        raise _refusal(client, lake)


def let_write(client: Client, lake: Lake, role: str) -> None:
    client.execute(_WRITER_GRANTS.format(schema=ident(lake.metadata_schema), role=ident(role)))


def tables(client: Client, lake: Lake) -> dict[str, str]:
    """The owner of each of DuckLake's tables, by the table's quoted name."""
    found = client.execute(
        "select tablename, tableowner from pg_catalog.pg_tables "
        "where schemaname = %s and starts_with(tablename, 'ducklake_')",
        [lake.metadata_schema],
    )
    return {ident(lake.metadata_schema, name): owner for name, owner in found}


def is_fenced(client: Client, lake: Lake) -> bool:
    found = client.execute(
        """
        select from pg_trigger
            join pg_class on tgrelid = pg_class.oid
            join pg_namespace on relnamespace = pg_namespace.oid
        where nspname = %s and tgname = 'lake_fence'
        """,
        [lake.metadata_schema],
    )
    return bool(found.rowcount)


def install_fence(client: Client, lake: Lake) -> None:
    """Adds the trigger that checks each commit's turn, once DuckLake has made its tables."""
    if is_fenced(client, lake) or not tables(client, lake):
        return
    schema = ident(lake.metadata_schema)
    [(owner, is_ours)] = client.execute(
        "select pg_get_userbyid(nspowner), pg_has_role(nspowner, 'usage') "
        "from pg_namespace where nspname = %s",
        [lake.metadata_schema],
    )
    with client.transaction():
        client.execute(f"""
            create or replace trigger lake_fence before insert on {schema}.ducklake_snapshot
            for each statement execute function {schema}.lake_fence()
        """)
        _stop_sampling(client, lake)
        if is_ours:  # Only an owner can vacuum a table, and every deployer must be able to.
            hand_over(client, lake, owner)
        has_analysts_rules = """
            select from pg_proc
            where proname = 'protect_catalog' and pronamespace = to_regnamespace('lake_team')
        """
        if lake.is_prod and client.execute(has_analysts_rules).rowcount:
            # Analysts can read none of DuckLake's tables until this has limited their rows.
            client.execute("select lake_team.protect_catalog()")


def columns_with_values(lake: Lake) -> dict[str, tuple[str, ...]]:
    """By each table's quoted name."""
    return {ident(lake.metadata_schema, name): each for name, each in _COLUMNS_WITH_VALUES.items()}


def _stop_sampling(client: Client, lake: Lake) -> None:
    """Keeps users' values out of PostgreSQL's own statistics, which few roles can wipe."""
    for table, columns in columns_with_values(lake).items():
        changes = ", ".join(f"alter {column} set statistics 0" for column in columns)
        client.execute(f"alter table {table} {changes}")


def hand_over(client: Client, lake: Lake, role: str) -> None:
    for table, owner in tables(client, lake).items():
        if owner != role:
            client.execute(f"alter table {table} owner to {ident(role)}")


def let_manage_ci_sandboxes(client: Client, role: str) -> None:
    """Lets a role create and drop the schemas of CI sandboxes, and no others."""
    create = (_DEFINITION + _WRITER_GRANTS).format(schema="%1$I", role="%2$I")
    client.execute(f"""
        create schema if not exists lake_team;
        grant usage on schema lake_team to {ident(role)};
    """)
    for name, statements in {"create": create, "drop": "drop schema %1$I cascade"}.items():
        function = f"lake_team.{name}_ci_sandbox(name text)"
        body = f"""
            begin
                if name !~ '^ci_[a-z0-9_]+$' then
                    raise insufficient_privilege;
                end if;
                execute format({literal(statements)}, 'lake_' || name, {literal(role)});
            end
        """
        client.execute(f"""
            create or replace function {function} returns void language plpgsql
                security definer set search_path = pg_catalog, pg_temp as {literal(body)};
            revoke all on function {function} from public;
            grant execute on function {function} to {ident(role)};
        """)


def sandbox_names(client: Client) -> list[str]:
    """A developer's schema stays when their sandbox is dropped, so an empty one is left out."""
    found = client.execute("""
        select substring(nspname from '^lake_(.*)') from pg_namespace
        where nspname ~ '^lake_(dev|ci)_[a-z0-9_]+$' and exists (
            select from pg_class where relnamespace = pg_namespace.oid and relname = case
                when nspname ~ '^lake_ci_' then 'lake_turns' else 'ducklake_metadata' end
        )
    """)
    return [name for (name,) in found]


def last_turn(client: Client, lake: Lake) -> datetime | None:
    """When a writer last began, or None if this role may not know."""
    try:
        [(time,)] = client.execute(
            f"select max(taken_at) from {ident(lake.metadata_schema, TURNS)}"
        )
    except (InsufficientPrivilege, UndefinedTable):
        return None
    return time.astimezone(UTC) if isinstance(time, datetime) else None


def drop(client: Client, lake: Lake) -> None:
    """Drops a sandbox's catalog. A developer keeps the schema, since they cannot create one."""
    if _goes_through_function(client, lake):
        client.execute("select lake_team.drop_ci_sandbox(%s)", [lake.name])
    elif lake.name.startswith("ci_"):
        client.execute(f"drop schema {ident(lake.metadata_schema)} cascade")
    elif names := tables(client, lake):
        client.execute(f"drop table {', '.join(names)} cascade")


def _create(client: Client, lake: Lake) -> None:
    if _goes_through_function(client, lake):
        client.execute("select lake_team.create_ci_sandbox(%s)", [lake.name])
    else:
        client.execute(_DEFINITION.format(schema=ident(lake.metadata_schema)))


def _goes_through_function(client: Client, lake: Lake) -> bool:
    is_set_up = "select from pg_namespace where nspname = 'lake_team'"
    return lake.name.startswith("ci_") and client.execute(is_set_up).fetchone() is not None


def _may_write(client: Client, lake: Lake) -> bool | None:
    """None if the lake has no schema yet."""
    found = client.execute(
        """
        select has_table_privilege(pg_class.oid, 'update')
        from pg_class join pg_namespace on relnamespace = pg_namespace.oid
        where nspname = %s and relname = %s
        """,
        [lake.metadata_schema, TURNS],
    ).fetchone()
    return None if found is None else bool(found[0])


def _refusal(client: Client, lake: Lake) -> LakeError:
    if lake.is_prod:
        remedy = "Only a deployer writes prod. A developer works in a sandbox, with --target dev."
    elif lake.name.startswith("ci_"):
        remedy = "Only a ci member writes CI sandboxes. A developer can run `lake build --slim`."
    else:
        remedy = (
            "A developer writes only their own sandbox: check that LAKE_USER is your name in "
            "`lake team list`. A deployer works with --target prod."
        )
    return LakeError(
        f'The PostgreSQL role "{client.info.user}" may not write {lake.name}. {remedy} '
        "Nothing was changed."
    )
