"""Lands files in the tables that dbt's source YAML declares: exactly, or not at all."""

from lake.loading.declare.declarations import landing_tables
from lake.loading.declare.tables import Column, LandingTable
from lake.loading.load import load
from lake.loading.report import LoadReport

__all__ = ["Column", "LandingTable", "LoadReport", "landing_tables", "load"]
