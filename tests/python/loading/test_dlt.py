"""The recipe in docs/loading.md: dlt exports a PostgreSQL table, and `lake load` lands it."""

import re
import runpy
from decimal import Decimal

import pytest

from lake.loading import load
from lake.loading.add_source import add_source
from support import REPOSITORY


@pytest.mark.filterwarnings("ignore")
def test_dlt_exports_land_exactly(project, postgres, monkeypatch, tmp_path):
    env = postgres.new_database()
    url = "postgresql+psycopg://{PGUSER}:{PGPASSWORD}@{PGHOST}:{PGPORT}/{PGDATABASE}".format(**env)
    monkeypatch.setenv("SHOP_DATABASE_URL", url)
    monkeypatch.setenv("DLT_DATA_DIR", str(tmp_path / "dlt"))
    monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "false")
    monkeypatch.chdir(project.root)
    page = (REPOSITORY / "docs/loading.md").read_text()
    script = project.write("extract.py", re.search(r"```python\n(# extract.*?)```", page, re.S)[1])
    paths = ["exports/shop/*/*.parquet"]

    def export(statements):
        with postgres.client(env["PGDATABASE"]) as client:
            client.execute(statements)
        runpy.run_path(str(script))

    export("""
        create table orders (id bigint primary key, total numeric(20, 2), updated_at timestamptz);
        insert into orders values
            (1, 123456789012345678.91, '2026-03-01 10:00+02'), (2, 5, '2026-03-01 11:00+02')""")
    add_source(project.settings, "shop", paths)
    load(project.settings, paths)
    export("update orders set total = 6, updated_at = '2026-03-02 00:00Z' where id = 2")
    assert load(project.settings, paths).tables[0].rows.read == 1
    assert project.rows(
        "select id, total, updated_at::text from landing_shop.orders order by 1"
    ) == [
        (1, Decimal("123456789012345678.91"), "2026-03-01 08:00:00+00"),
        (2, Decimal("6.00"), "2026-03-02 00:00:00+00"),
    ]
