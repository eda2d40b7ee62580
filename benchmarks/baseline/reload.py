"""The usual loader: every table is made again from its file, with detected types."""

import re
import sys
from pathlib import Path

import duckdb

schema, folder = sys.argv[1:]
with duckdb.connect(config={"extension_directory": "extensions"}) as con:
    con.execute("attach 'ducklake:sqlite:catalog.sqlite' as lake (data_path 'data/')")
    con.execute(f"create schema if not exists lake.{schema}")
    for file in Path(folder).glob("*.csv"):
        table = re.sub(r"_\d+$", "", file.stem)
        con.execute(
            f"create or replace table lake.{schema}.{table} as from read_csv({[str(file)]})"
        )
