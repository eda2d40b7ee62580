"""What the fork server does once, for every command that tests run."""

import gc
from dataclasses import is_dataclass
from pathlib import Path

import boto3  # noqa: F401
import dbt.adapters.duckdb
import dbt.cli.main
import dbt.include
import dbt.task.build
import psycopg  # noqa: F401
from dbt.contracts.graph import model_config, nodes, unparsed
from dbt_common.clients import jinja
from dbt_common.dataclass_schema import dbtClassMixin

import lake.cli
import lake.dbt.command
import lake.incremental.run.without_dbt
import lake.loading.job  # noqa: F401
from lake.dbt import patches

# Fills the caches that dbt would fill again in each run.
with patches.quick_start():
    for folder in dbt.include.__path__:
        for file in Path(folder).rglob("*.sql"):
            blocks = {"macro", "materialization", "test"}
            for block in jinja.extract_toplevel_blocks(file.read_text().strip(), blocks, False):
                jinja.parse(block.full_block)
    for module in (model_config, nodes, unparsed):
        for each in vars(module).values():
            if isinstance(each, type) and issubclass(each, dbtClassMixin) and is_dataclass(each):
                each.json_schema()

gc.freeze()
