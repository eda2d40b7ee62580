"""What the fork server imports once, for every command that tests run."""

import gc

import boto3  # noqa: F401
import dbt.adapters.duckdb
import dbt.cli.main
import dbt.task.build  # noqa: F401
import psycopg  # noqa: F401

gc.freeze()
