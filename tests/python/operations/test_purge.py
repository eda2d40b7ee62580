"""A purge leaves no byte of an erased row anywhere, or it fails and names each place."""

import uuid

import pyarrow.parquet as pq
import pytest
from lake_states import as_member, change, contents, write

from lake.ducklake import credentials
from lake.ducklake.catalogs import base
from lake.history.rollback import rollback
from lake.loading import load
from lake.loading.erase import erase
from lake.upkeep.backup import backup
from lake.upkeep.maintain import maintain
from lake.upkeep.restore import restore

SECRET = "zzz Rumpelstiltskin"
PEOPLE = {
    "name": "people",
    "config": {"meta": {"landing": {"mode": "merge", "key": ["id"]}}},
    "columns": [{"name": "id", "data_type": "integer"}, {"name": "name", "data_type": "varchar"}],
}
SOURCE = {"name": "crm", "database": "datalake", "schema": "landing_crm", "tables": [PEOPLE]}
INCREMENTAL = "{{ config(materialized='incremental', unique_key='id') }} "


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(base, "PATIENCE", 1)


def land(project):
    project.write("models/_sources.yml", {"sources": [SOURCE]})
    load(project.settings, [project.write("people_1.csv", f"id,name\n1,Ann\n2,{SECRET}\n")])


def purge(project, *cleared):
    """The names of the places that remain."""
    report = maintain(project.settings, project.settings.prod, 0, cleared)
    return [place.partition(": ")[0] for place in report.remains]


def copies_of_secret(project, postgres=None, *folders):
    """Every file of the lake and its catalog that holds SECRET, compressed or not."""
    settings = project.settings
    files = [path for each in (settings.home, *folders) for path in each.rglob("*")]
    if settings.catalog == "postgres":
        with postgres.client(project.env["PGDATABASE"]) as client:
            client.execute("checkpoint")
            query = "select oid::text from pg_database where datname = current_database()"
            [(database,)] = client.execute(query)
        files += (postgres.folder / "data/base" / database).iterdir()

    def text(path):
        rows = (
            pq.read_table(path, partitioning=None).to_pylist() if path.suffix == ".parquet" else ""
        )
        return path.read_bytes() + f"{path}{rows}".encode()

    forms = (SECRET.encode(), SECRET.encode().hex().upper().encode())
    return [path for path in files if path.is_file() and any(f in text(path) for f in forms)]


def test_keeping_no_history_leaves_no_byte_of_a_deleted_row(any_catalog, postgres):
    write(
        any_catalog,
        f"""
        create table people as select range as id, 'name ' || range as name from range(500);
        insert into people values (-1, '{SECRET}'); insert into people values (600, null);
        create table mixed as select *, name::blob as bytes from people;
        create table dropped as from people;
        create table named as select name as filename from people;
        create table emptied as select '{SECRET}' as name""",
    )
    write(
        any_catalog,
        f"""delete from people where id = -1; delete from mixed where id = -1; drop table dropped;
        delete from named where filename = '{SECRET}'; delete from emptied""",
    )
    before = contents(any_catalog)
    found = copies_of_secret(any_catalog, postgres)
    assert {path.suffix == ".parquet" for path in found} == {True, False}

    any_catalog.lake("maintain", "--keep-days", 0)
    assert copies_of_secret(any_catalog, postgres) == []
    assert contents(any_catalog) == before
    write(any_catalog, "insert into people values (1000, 'a'); insert into emptied values ('b')")
    assert any_catalog.rows("select id from people where name = 'name 99'") == [(99,)]
    assert any_catalog.rows("from emptied where name = 'b'") == [("b",)]
    assert any_catalog.rows("select id from mixed where bytes = 'name 99'::blob") == [(99,)]


def test_each_table_that_descends_from_erased_rows_is_named_until_it_is_dealt_with(project):
    people = "select id, name from {{ source('crm', 'people') }}"
    models = {
        "staging/stg": people,
        "marts/plain": "from {{ ref('stg') }}",
        "marts/kept": INCREMENTAL + "from {{ ref('plain') }}",
        "marts/after_kept": "from {{ ref('kept') }}",
        "marts/unrelated": INCREMENTAL + "select 1 as id",
        "marts/renamed": INCREMENTAL + "from {{ ref('stg') }}",
    }
    for name, sql in models.items():
        project.write(f"models/{name}.sql", sql)
    config = {"schema": "past", "unique_key": "id", "strategy": "check", "check_cols": "all"}
    snapshot = {"name": "changes", "relation": "ref('stg')", "config": config}
    project.write("models/_snapshots.yml", {"snapshots": [snapshot]})
    land(project)
    project.lake("build", "--target", "prod")
    write(project, "create table budget as select 1 as a")
    change(project, "create table mine as from datalake.marts.plain", "dev")
    assert purge(project) == []

    (project.root / "models/marts/renamed.sql").unlink()
    erase(project.settings, "people", ["2"])
    # This is too soon: it copies the person from a table that has not been built since.
    project.lake("build", "--target", "prod", "--full-refresh", "--select", "kept")
    assert "marts.plain" in purge(project)
    project.lake("build", "--target", "prod")
    told = project.lake("maintain", "--keep-days", 0, ok=False).stderr
    assert "--full-refresh --select kept+" in told and "lake sandbox drop dev_tester" in told
    expected = {"marts.kept", "marts.after_kept", "marts.renamed", "past.changes", "main.budget"}
    assert set(purge(project)) == expected | {"dev_tester"}

    change(project, "drop table marts.renamed; delete from past.changes where id = 2")
    project.lake("sandbox", "drop", "dev_tester")
    project.lake("build", "--target", "prod", "--full-refresh", "--select", "kept+")
    assert purge(project) == ["main.budget"]
    assert purge(project, "main.budget") == purge(project) == []
    assert copies_of_secret(project) == []


def test_what_a_restore_a_rollback_or_a_killed_command_left_goes_or_is_named(project, tmp_path):
    land(project)
    saved = tmp_path / "saved"
    backup(project.settings, saved)
    write(project, "create table later as from landing_crm.people")
    catalog = project.settings.prod.catalog_file
    catalog.write_bytes(b"garbage" + catalog.read_bytes()[7:])
    restore(project.settings, saved, replace=True)
    scratch = project.write(f".lake/spill-killed/{uuid.uuid4().hex}", SECRET)
    before = project.snapshot()
    erase(project.settings, "people", ["2"])
    rollback(project.settings, before)
    backup(project.settings, saved)

    [orphan] = project.settings.home.rglob("later/*.parquet")
    assert purge(project) == ["landing_crm.people", str(orphan), str(scratch.parent)]
    orphan.unlink()
    scratch.unlink()
    erase(project.settings, "people", ["2"])
    assert purge(project) == []
    backup(project.settings, saved)
    assert copies_of_secret(project, None, saved) == []


def test_postgres_keeps_no_dead_row_and_no_sample(project, postgres):
    project.env |= postgres.new_team_database()
    deployer = as_member(project, "deployer")
    land(deployer)
    with credentials.postgres_client(project.settings) as elsewhere:
        elsewhere.execute("""
            alter table lake_prod.ducklake_file_column_stats alter max_value set statistics -1;
            analyze lake_prod.ducklake_file_column_stats
        """)  # As in a lake of release 0.1.0, which let PostgreSQL take samples.
        elsewhere.execute("begin isolation level repeatable read; select 1")
        erase(deployer.settings, "people", ["2"])
        [place] = purge(deployer)
        assert "PostgreSQL database" in place and copies_of_secret(project, postgres)
    [place] = purge(deployer)
    assert "role that owns the database" in place and copies_of_secret(project, postgres)
    assert purge(project) == []
    assert copies_of_secret(project, postgres) == []


def test_a_bucket_keeps_no_old_version_and_no_unfinished_upload(team, s3):
    bucket, client = team.settings.storage.split("/")[2], s3.client()
    client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    land(team)
    # moto dates every upload 2010, so this one is old enough to be given up.
    client.create_multipart_upload(Bucket=bucket, Key="lake/prod/main/t/ducklake-1.parquet")
    erase(team.settings, "people", ["2"])
    assert purge(team) == [f"s3://{bucket}/lake/"]
    assert "Uploads" not in client.list_multipart_uploads(Bucket=bucket)
    for old in client.list_object_versions(Bucket=bucket)["Versions"]:
        if not old["IsLatest"]:
            client.delete_object(Bucket=bucket, Key=old["Key"], VersionId=old["VersionId"])
    assert purge(team) == []
