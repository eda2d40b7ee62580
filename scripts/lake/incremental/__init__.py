"""Works out which nodes are stale, and how little to recompute. Nothing here imports dbt."""
