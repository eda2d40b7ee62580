"""`lake build`: picks the quickest way to run a build, with or without dbt or Spark."""
