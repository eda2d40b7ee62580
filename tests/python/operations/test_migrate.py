import pytest
from lake_states import as_member, contents, stored, write

from lake.errors import LakeError
from lake.history import reshape
from lake.upkeep.migrate import embedded_settings, migrate
from support import Project


def test_the_shop_moves_to_an_encrypted_team_lake_and_its_files_stay_known(shop, postgres, s3):
    before = contents(shop)
    del before["_lake.nodes"]
    bucket = s3.new_bucket()
    shop.env |= postgres.new_team_database() | s3.env | {"LAKE_STORAGE": f"s3://{bucket}"}
    developer = as_member(shop, "developer")
    assert "marts.fct_orders" in shop.lake("migrate").stdout
    assert contents(developer) == before
    client = s3.client()
    endings = {
        client.get_object(Bucket=bucket, Key=f"prod/{name}")["Body"].read()[-4:]
        for name in stored(shop) - {"_lake.json"}
    }
    assert endings == {b"PARE"}

    last = shop.snapshot()
    shop.lake("load", "data")
    assert "already has tables" in shop.lake("migrate", ok=False).stderr
    assert shop.snapshot() == last


def test_a_copy_that_differs_is_not_committed(project, postgres, monkeypatch):
    old = Project(project.root, {"LAKE_CATALOG": "duckdb"})
    write(old, "create table a as select 1 as x; create table b as select 2 as x")
    project.env |= postgres.new_database() | {"LAKE_STORAGE": "new"}
    source, checksum = embedded_settings(project.settings, None, None), reshape.checksum

    def lose_a_row(con, table):
        if table == '"datalake"."main"."b"':
            con.execute(f"delete from {table}")
        return checksum(con, table)

    with monkeypatch.context() as patch:
        patch.setattr(reshape, "checksum", lose_a_row)
        with pytest.raises(LakeError, match=r"main\.b differs"):
            migrate(source, project.settings)
    assert contents(project) == {}
    assert migrate(source, project.settings) == {"main.a": 1, "main.b": 1}


def test_the_settings_must_name_the_new_lake(project):
    write(project, "create table a (x int)")
    assert "Point .env at the new lake" in project.lake("migrate", ok=False).stderr
