name: datalake
version: "1.0.0"
profile: datalake
require-dbt-version: [">=1.11.0", "<1.12.0"]

test-paths: [tests/data]
asset-paths: [models/assets]
clean-targets: [target, logs]

flags:
  send_anonymous_usage_stats: false

models:
  datalake:
    +persist_docs: {relation: true, columns: true}
    staging:
      +schema: staging
      +materialized: view
      +docs: {node_color: "#9c5a1e"}  # bronze
    intermediate:
      +schema: intermediate
      +materialized: view
      +docs: {node_color: "#6b7780"}  # silver
    marts:
      +schema: marts
      # Views in dev, where they are quick to make. `lake build --slim` makes tables, as in prod.
      +materialized: "{{ 'view' if target.name == 'dev' and not env_var('LAKE_SLIM', '') else 'table' }}"
      +docs: {node_color: "#a67c00"}  # gold

seeds:
  +schema: seeds
  +persist_docs: {relation: true, columns: true}

snapshots:
  +schema: snapshots
  +persist_docs: {relation: true, columns: true}
