"""Lands files in the tables that dbt's source YAML declares: exactly, or not at all."""

from lake.loading.declarations import landing_tables
from lake.loading.load import load
from lake.loading.report import Report
from lake.loading.tables import Column, LandingTable

__all__ = ["Column", "LandingTable", "Report", "landing_tables", "load"]
