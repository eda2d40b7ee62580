"""What makes a build follow the change: which nodes are stale, and how little to recompute.

Nothing here imports dbt. `lake.dbt` applies it to dbt's runs.
"""
