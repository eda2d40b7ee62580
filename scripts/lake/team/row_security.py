"""Has PostgreSQL hide from analysts every catalog row of a table that they are not granted.

Without those rows, no client finds the table's columns, statistics, history or file keys.

Each policy looks up an id in `lake_team.readable`. A trigger works that table out again from the
view `_lake.grants`, inside every commit that changes a definition, whichever client makes it.
"""

from lake.ducklake import credentials
from lake.ducklake.commit import Commit, Kind
from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.ducklake.postgres_schema import Client
from lake.settings import Lake, Settings
from lake.sql.quoting import ident, literal
from lake.team.logins import Logins
from lake.team.roles import ANALYST, DEPLOYER, FULL_READERS, ROLES
from lake.team.shared_tables import GRANTS, MARTS

UPGRADE_HINT = "The administrator must run `lake team upgrade` once."

# PostgreSQL expects few rows in tables that it has not sampled, and would join every pair of them.
_PLANNING = "set enable_nestloop = off set jit = off"
# A rebuild gives a table a new id. An earlier one stays readable, for time travel, only if it was
# granted in its own time too, and had no column that the table has since lost.
_REFRESH = f"""
with versions as (
    select table_id as id, schema_id, table_name as name, begin_snapshot, end_snapshot
    from ducklake_table
    union all
    select view_id, schema_id, view_name, begin_snapshot, end_snapshot from ducklake_view
),
relations as (
    select distinct on (id)
        id, schema_id, lower(schema_name) as schema, lower(name) as name,
        int8range(versions.begin_snapshot, versions.end_snapshot) as lifetime,
        versions.end_snapshot is null as is_live
    from versions join ducklake_schema using (schema_id)
    order by id, versions.end_snapshot desc nulls first
),
records as (
    select lifetime, is_live, split_part(sql, '''', 2) as encoded
    from relations join ducklake_view on view_id = id and begin_snapshot = lower(lifetime)
    where schema = '{INTERNAL_SCHEMA}' and name = '{GRANTS}'
),
grants as materialized (
    select lower(entry ->> 'schema') as schema, lower(entry ->> 'name') as name, reader,
        lifetime, is_live
    from records,
        jsonb_array_elements(convert_from(decode(encoded, 'base64'), 'UTF8')::jsonb) as entry,
        jsonb_array_elements_text(entry -> 'readers') as reader
    union all
    select '{INTERNAL_SCHEMA}', 'about', '{ANALYST}', '(,)', true
    union all  -- A lake that was built before releases recorded their grants.
    select schema, name, '{ANALYST}', lifetime, true from relations
    where schema = '{MARTS}' and is_live and not exists (select from records where is_live)
        and exists (select from relations where schema = '{INTERNAL_SCHEMA}' and name = 'nodes')
),
columns as materialized (
    select table_id as id, array_agg(lower(column_name)) as ever,
        array_agg(lower(column_name)) filter (where end_snapshot is null) as present
    from ducklake_column group by table_id
),
allowed as (
    select version.id, version.schema_id,
        case when today.reader = '{ANALYST}' then earlier.reader else today.reader end as reader
    from relations as version
    join grants as today using (schema, name)
    join grants as earlier using (schema, name)
    join relations as live using (schema, name)
    left join columns as had on had.id = version.id
    left join columns as has on has.id = live.id
    where today.is_live and live.is_live and earlier.lifetime && version.lifetime
        and (today.reader = earlier.reader or '{ANALYST}' in (today.reader, earlier.reader))
        and (version.is_live and earlier.is_live or not version.is_live
            and coalesce(had.ever, '{{}}') <@ coalesce(has.present, '{{}}'))
),
wanted as (
    select id, reader from allowed
    union select schema_id, reader from allowed
    union select schema_id, '{ANALYST}' from ducklake_schema where schema_name = 'main'
),
removed as (
    delete from lake_team.readable as kept
    where not exists (select from wanted where id = kept.id and reader = kept.reader)
)
insert into lake_team.readable select * from wanted except select * from lake_team.readable
"""

# A restore inserts every snapshot in one transaction, and needs only one refresh.
_AFTER_COMMIT = """
begin
    if current_setting('lake.rights_are_fresh', true) = 'yes' then
        return null;
    end if;
    perform lake_team.protect_tables();
    if new.schema_version is distinct from (
        select schema_version from ducklake_snapshot
        where snapshot_id < new.snapshot_id order by snapshot_id desc limit 1
    ) then
        perform lake_team.refresh_readable(), set_config('lake.rights_are_fresh', 'yes', true);
    end if;
    return null;
end
"""

# The first writer calls this once DuckLake has made its tables.
_PROTECT_CATALOG = """
begin
    if to_regclass('ducklake_snapshot') is null then
        return;
    end if;
    perform lake_team.protect_tables(), lake_team.refresh_readable();
    if not exists (
        select from pg_trigger where tgrelid = to_regclass('ducklake_snapshot')
            and tgname = 'lake_rights'
    ) then
        create constraint trigger lake_rights after insert on ducklake_snapshot
        initially deferred for each row execute function lake_team.after_commit();
    end if;
end
"""


def install(logins: Logins, prod: Lake) -> None:
    """Gives each group its rights to read prod's catalog. Repeating it changes nothing."""
    client, schema = logins.client, ident(prod.metadata_schema)
    everybody = logins.groups(*ROLES)
    _limit_table_privileges(logins, prod)
    client.execute(f"""
        create schema if not exists lake_team;
        create table if not exists lake_team.readable (id bigint not null, reader text not null);
        grant usage on schema lake_team, {schema} to {everybody};
        grant select on lake_team.readable to {everybody};
        grant insert, delete on lake_team.readable to {logins.groups(DEPLOYER)}
    """)
    for name, returns, body in (
        ("refresh_readable", "void", f"begin {_REFRESH}; end"),
        ("protect_tables", "void", _protect_tables(logins, prod)),
        ("after_commit", "trigger", _AFTER_COMMIT),
        ("protect_catalog", "void", _PROTECT_CATALOG),
    ):
        client.execute(f"""
            create or replace function lake_team.{name}() returns {returns} language plpgsql
            set search_path = pg_catalog, {schema}, pg_temp {_PLANNING} as {literal(body)}
        """)
    client.execute("select lake_team.protect_catalog()")


def is_installed(settings: Settings) -> bool:
    table = "select from pg_tables where schemaname = 'lake_team' and tablename = 'readable'"
    with credentials.postgres_client(settings) as client:
        return bool(client.execute(table).rowcount)


def readers_by_table(client: Client, prod: Lake) -> dict[str, list[str]]:
    """Who may read each table and view of today, as far as this login can see them."""
    schema = ident(prod.metadata_schema)
    if not client.execute("select from lake_team.readable limit 1").rowcount:
        return {}  # DuckLake's tables may not exist yet.
    found = client.execute(f"""
        select schema_name || '.' || name, array_agg(reader)
        from (
            select table_id, schema_id, table_name, end_snapshot from {schema}.ducklake_table
            union all select view_id, schema_id, view_name, end_snapshot from {schema}.ducklake_view
        ) as relations (id, schema_id, name, ended)
        join {schema}.ducklake_schema using (schema_id) join lake_team.readable using (id)
        where ended is null and schema_name != '{INTERNAL_SCHEMA}'
        group by 1 order by 1
    """)
    return dict(found.fetchall())


def _limit_table_privileges(logins: Logins, prod: Lake) -> None:
    """Analysts get a table only with its policy, so a table that has none yet is closed to them."""
    client, schema = logins.client, ident(prod.metadata_schema)
    analysts, others = logins.groups(ANALYST), logins.groups(*FULL_READERS)
    makers = f"{ident(logins.administrator)}, {logins.groups(DEPLOYER)}"
    defaults = f"alter default privileges for role {makers} in schema {schema}"
    client.execute(f"""
        grant select on all tables in schema {schema} to {others};
        {defaults} grant select on tables to {others};
        {defaults} revoke select on tables from {analysts}
    """)
    unprotected = "select tablename from pg_tables where schemaname = %s and not rowsecurity"
    for (table,) in client.execute(unprotected, [prod.metadata_schema]).fetchall():
        client.execute(f"revoke all on {schema}.{ident(table)} from {analysts}")


def _protect_tables(logins: Logins, prod: Lake) -> str:
    """The function that gives a policy to each of DuckLake's tables that lacks one."""
    readable = f"""(
        select id from lake_team.readable
        where reader = '{ANALYST}' or {literal(logins.login(""))} || reader = current_user
    )"""
    # Other commits name the files that were loaded, or hold SQL that was run by hand.
    starts = (Commit(kind, "").extra_info[:-1] for kind in (Kind.BUILD, Kind.ROLLBACK))
    releases = " or ".join(f"starts_with(commit_extra_info, {literal(each)})" for each in starts)
    by_table = {
        "snapshot": "true",
        "snapshot_changes": releases,
        "metadata": f"not starts_with(key, 'lake_') and (scope is null or scope_id in {readable})",
        "schema": f"schema_id in {readable}",
        "view": f"view_id in {readable}",
        "tag": f"object_id in {readable}",
        "name_mapping": "mapping_id in (select mapping_id from ducklake_column_mapping)",
    }
    cases = " ".join(
        f"when name = 'ducklake_{table}' then {literal(rule)}" for table, rule in by_table.items()
    )
    return f"""
        declare
            next_table text;
            rule text;
        begin
            for next_table, rule in
                select name, case
                    {cases}
                    -- Another client has kept a few rows of the table with this id in the catalog.
                    when name ~ '^ducklake_inlined_(data|delete)_[0-9]'
                        then substring(name from '[0-9]+') || {literal(f" in {readable}")}
                    when exists (
                        select from pg_attribute where attrelid = oid and attname = 'table_id'
                    ) then {literal(f"table_id in {readable}")}
                    else 'false'
                end
                from (
                    select oid, relname as name from pg_class
                    where relnamespace = {literal(ident(prod.metadata_schema))}::regnamespace
                        and relkind = 'r' and starts_with(relname, 'ducklake_')
                        and not relrowsecurity
                ) as tables
            loop
                execute format(
                    'alter table %1$I enable row level security;
                    create policy everybody on %1$I using (true);
                    create policy analysts on %1$I as restrictive to %2$I using (%3$s);
                    grant select on %1$I to %2$I',
                    next_table, {literal(logins.group(ANALYST))}, rule
                );
            end loop;
        end
    """
