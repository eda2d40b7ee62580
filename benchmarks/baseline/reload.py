"""The usual loader: every table is made again from all of its files, with detected types."""

import sys
from pathlib import Path

import duckdb

with duckdb.connect(config={"extension_directory": "extensions"}) as con:
    con.execute("attach 'ducklake:sqlite:catalog.sqlite' as lake (data_path 'data/')")
    con.execute("create schema if not exists lake.landing")
    for name in ("customers", "orders", "items", "products", "stores", "supplies", "tweets"):
        files = [str(file) for path in sys.argv[1:] for file in Path(path).glob(f"raw_{name}*.csv")]
        con.execute(f"create or replace table lake.landing.raw_{name} as from read_csv({files})")
