# The usual recipe, for comparison: views in staging, four marts rebuilt as tables, and key tests.
name: baseline
version: "1.0.0"
profile: baseline
flags:
  send_anonymous_usage_stats: false
models:
  baseline:
    staging: {+materialized: view}
    marts: {+materialized: table}
