"""Everything that runs inside dbt, for `lake build` and plain `dbt` alike."""
